"""Ape-X DDPG: actors and an evaluator in workers, around a learner in this process."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from railloop.hal.errors import DeviceError
from railloop.loops.steering.config import SteeringConfig
from railloop.training.cluster import Worker, WorkerLost
from railloop.training.dense import Layers
from railloop.training.steering.learning.actor import Actor
from railloop.training.steering.learning.learner import Learner
from railloop.training.steering.learning.record import Record, Row
from railloop.training.steering.learning.settings import Learning
from railloop.training.steering.learning.task import evaluate

_UPDATES_BETWEEN_POLLS = 10
_FIRST_TRANSITIONS = 5000  # also after a resume, when the replay is empty
_MAX_DEFAULT_ACTORS = 10
_MAX_LOSSES_IN_A_ROW = 5  # for each actor


class ApeX:
    """One training run. `save` is called after each evaluation, and `kind` comes from `cluster.connect`."""

    def __init__(
        self,
        configs: Sequence[SteeringConfig],
        learning: Learning,
        learner: Learner,
        record: Record,
        seed: int,
        save: Callable[[], None],
        kind: type[Worker],
    ) -> None:
        self._configs, self._learning, self._learner, self._record = configs, learning, learner, record
        self._seed, self._save, self._losses = seed, save, 0
        self.actors = learning.actors or min(max(len(kind.cores()) - 1, 1), _MAX_DEFAULT_ACTORS)
        self._kind, self._threads = kind, ThreadPoolExecutor(self.actors + 1)  # they wait for the workers
        self._workers: list[Worker] = []
        self._busy: dict[Future[Any], Worker] = {}
        self._evaluating: tuple[Future[Any], Row, Layers] | None = None
        self._evaluated_at = learner.updates
        self._first_transitions = min(_FIRST_TRANSITIONS, learning.replay_size)

    def run(self) -> None:
        try:
            self._idle = [self._new_actor() for _ in range(self.actors)]
            self._evaluator = self._new_worker(partial(list, self._configs))  # it keeps the configs
            self._learn()
        finally:
            for worker in self._workers:
                worker.kill()
            self._threads.shutdown()

    def _learn(self) -> None:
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
            actor.kill()
        self._finish_evaluation(wait_s=None)
        if learner.updates > self._evaluated_at:
            self._start_evaluation()
            self._finish_evaluation(wait_s=None)

    def _new_worker(self, make: Callable[[], Any]) -> Worker:
        self._workers.append(self._kind(make, len(self._workers) + 1))
        return self._workers[-1]

    def _new_actor(self) -> Worker:
        seed = (self._seed, self._record.counts["steps"], len(self._workers) + 1)
        return self._new_worker(partial(Actor, self._configs, self._learning, seed))

    def _send_actors(self) -> None:
        learner, learning = self._learner, self._learning
        allowed = self._first_transitions + learning.steps_per_update * learner.updates
        while self._idle and (
            len(learner.replay) < self._first_transitions
            or self._record.counts["steps"] + learning.local_size * len(self._busy) < allowed
        ):
            actor, networks = self._idle.pop(0), (learner.policy.layers(), learner.critic.layers())
            self._busy[self._threads.submit(actor.call, Actor.collect, *networks)] = actor

    def _gather(self, wait_s: float) -> None:
        counts = self._record.counts
        for answer in wait(self._busy, wait_s).done:
            actor = self._busy.pop(answer)
            try:
                harvest = answer.result()
            except WorkerLost as error:
                self._count_loss(error)
                counts["lost_actors"] += 1
                self._idle.append(self._new_actor())
                continue
            self._losses = 0
            self._idle.append(actor)
            self._learner.remember(harvest)
            counts["steps"] += len(harvest.errors)
            counts["episodes"] += harvest.episodes
            counts["completed_episodes"] += harvest.completed_episodes

    def _count_loss(self, error: WorkerLost) -> None:
        self._losses += 1
        if self._losses > _MAX_LOSSES_IN_A_ROW * self.actors:
            raise DeviceError(f"The actors keep dying: {error}")

    def _start_evaluation(self) -> None:
        policy, self._evaluated_at = self._learner.policy.layers(), self._learner.updates
        self._evaluate(self._record.now(), policy)

    def _evaluate(self, moment: Row, policy: Layers) -> None:
        answer = self._threads.submit(self._evaluator.call, evaluate, self._learning, policy)
        self._evaluating = answer, moment, policy

    def _finish_evaluation(self, wait_s: float | None) -> None:
        while self._evaluating and wait([self._evaluating[0]], wait_s).done:
            (answer, moment, policy), self._evaluating = self._evaluating, None
            try:
                self._record.add(moment, answer.result(), policy)
                self._save()
            except WorkerLost as error:
                self._count_loss(error)
                self._evaluator = self._new_worker(partial(list, self._configs))
                self._evaluate(moment, policy)
