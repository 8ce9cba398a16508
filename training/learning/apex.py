"""Ape-X DDPG: actors and an evaluator on Ray, around a learner in this process."""

from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray.exceptions import ObjectLostError, RayActorError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from railloop.hal.errors import DeviceError
from railloop.loops.steering.config import SteeringConfig
from railloop.training.learning.actor import Actor
from railloop.training.learning.learner import Learner
from railloop.training.learning.record import Record, Row
from railloop.training.learning.settings import Learning
from railloop.training.learning.task import Layers, evaluate

_UPDATES_BETWEEN_POLLS = 10
_FIRST_TRANSITIONS = 5000  # also after a resume, when the replay is empty
_MOST_DEFAULT_ACTORS = 10
_MOST_LOSSES_IN_A_ROW = 5  # for each actor


def _cores() -> list[str]:
    """Return the node of each core in the cluster, taking the nodes in turn."""
    known = ray.nodes()  # type: ignore[no-untyped-call]
    nodes = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in known if node["Alive"]}
    turns = sorted((turn, node) for node, count in nodes.items() for turn in range(count))
    return [node for _, node in turns] or list(nodes)


class ApeX:
    """Use it inside `cluster.connect`. `save` is called after each evaluation."""

    def __init__(
        self,
        configs: Sequence[SteeringConfig],
        learning: Learning,
        learner: Learner,
        record: Record,
        seed: int,
        save: Callable[[], None],
    ) -> None:
        self._configs, self._learning, self._learner, self._record = configs, learning, learner, record
        self._seed, self._save, self._born, self._losses = seed, save, 0, 0
        self.actors = learning.actors or min(max(len(_cores()) - 1, 1), _MOST_DEFAULT_ACTORS)
        self._idle = [self._new_actor() for _ in range(self.actors)]
        self._busy: dict[Any, Any] = {}
        self._evaluate = ray.remote(max_retries=-1, num_cpus=0)(evaluate)
        self._evaluating: tuple[Any, Row, Layers] | None = None
        self._evaluated_at = learner.updates
        self._first_transitions = min(_FIRST_TRANSITIONS, learning.replay_size)

    def run(self) -> None:
        record, learner = self._record, self._learner
        if not record.curve:
            self._start_evaluation()
        while record.budget_share < 1:
            self._send_actors()
            ready = len(learner.replay) >= self._first_transitions
            self._gather(wait_s=0.0 if ready else 0.2)
            for _ in range(_UPDATES_BETWEEN_POLLS * ready):
                learner.update(record.budget_share)
            record.counts["updates"] = learner.updates
            self._finish_evaluation(wait_s=0.0)
            if not self._evaluating and learner.updates >= self._evaluated_at + self._learning.evaluate_every:
                self._start_evaluation()
            record.on_progress(record)
        for actor in [*self._idle, *self._busy.values()]:
            ray.kill(actor)
        self._finish_evaluation(wait_s=None)
        if learner.updates > self._evaluated_at:
            self._start_evaluation()
            self._finish_evaluation(wait_s=None)

    def _new_actor(self) -> Any:
        self._born += 1
        seed = (self._seed, self._record.counts["steps"], self._born)
        # No CPU is reserved, so that any number of actors starts. Ray would then put them all on one node.
        cores = _cores()
        place = NodeAffinitySchedulingStrategy(cores[self._born % len(cores)], soft=True)
        remote = ray.remote(Actor).options(num_cpus=0, scheduling_strategy=place)
        return remote.remote(self._configs, self._learning, seed)

    def _send_actors(self) -> None:
        learner, learning = self._learner, self._learning
        allowed = self._first_transitions + learning.steps_per_update * learner.updates
        while self._idle and (
            len(learner.replay) < self._first_transitions
            or self._record.counts["steps"] + learning.local_size * len(self._busy) < allowed
        ):
            actor = self._idle.pop(0)
            self._busy[actor.collect.remote(learner.policy.layers(), learner.critic.layers())] = actor

    def _gather(self, wait_s: float) -> None:
        if not self._busy:
            return
        counts = self._record.counts
        for answer in ray.wait(list(self._busy), num_returns=len(self._busy), timeout=wait_s)[0]:
            actor = self._busy.pop(answer)
            try:
                harvest = ray.get(answer)
            except (RayActorError, ObjectLostError, ray.exceptions.OutOfMemoryError) as error:
                self._replace_lost_actor(error)
                continue
            self._losses = 0
            self._idle.append(actor)
            self._learner.remember(harvest)
            counts["steps"] += len(harvest.errors)
            counts["episodes"] += harvest.episodes
            counts["completed_episodes"] += harvest.completed_episodes

    def _replace_lost_actor(self, error: Exception) -> None:
        self._losses += 1
        self._record.counts["lost_actors"] += 1
        if self._losses > _MOST_LOSSES_IN_A_ROW * self.actors:
            cause = str(error).strip().splitlines()[-1]
            raise DeviceError(f"The actors keep dying: {cause}. Install this railloop on every node.")
        self._idle.append(self._new_actor())

    def _start_evaluation(self) -> None:
        policy, self._evaluated_at = self._learner.policy.layers(), self._learner.updates
        answer = self._evaluate.remote(self._configs, self._learning, policy)
        self._evaluating = answer, self._record.now(), policy

    def _finish_evaluation(self, wait_s: float | None) -> None:
        if self._evaluating and ray.wait([self._evaluating[0]], timeout=wait_s)[0]:
            (answer, moment, policy), self._evaluating = self._evaluating, None
            self._record.add(moment, ray.get(answer), policy)
            self._save()
