"""Algorithm 1: explore, and fill a local buffer. It needs no torch, so a worker starts quickly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from railloop.loops.steering.config import SteeringConfig
from railloop.models.kernel import Floats
from railloop.training.dense import Layers, forward
from railloop.training.steering.env import Values
from railloop.training.steering.learning.settings import Learning
from railloop.training.steering.learning.task import Task

_VALUE_RANGE = 10.0  # a stop is worth minus this, and a perfect run nothing


class Transitions(NamedTuple):
    """The value of `actions` at `views` is `returns`, plus `discounts` times the value at `later_views`."""

    views: Values
    actions: Values
    returns: Values
    discounts: Values
    later_views: Values


@dataclass(frozen=True)
class Rollout:
    """What an actor sends at once, with the errors that give its priorities."""

    transitions: Transitions
    errors: Values
    episodes: int
    completed_episodes: int


def n_step_returns(
    rewards: Floats, stopped: bool, steps: int, discount: float
) -> tuple[Values, Values, NDArray[np.intp]]:
    """For each tick of an unbroken stretch, return its return, its discount and the tick to go on from."""
    ticks = np.arange(len(rewards))
    later = np.minimum(ticks + steps, len(rewards))
    # Counted from a perfect tick's reward of 1, good values lie near zero, where a network starts.
    returns = np.convolve(rewards - 1, discount ** np.arange(steps)[::-1])[steps - 1 :] * (1 - discount)
    discounts, at_stop = discount ** (later - ticks), stopped & (later == len(rewards))
    returns = _VALUE_RANGE * (returns - at_stop * discounts)
    return returns.astype(np.float32), (discounts * ~at_stop).astype(np.float32), later


class Actor:
    """Drives episodes under the policy, with exploration noise."""

    def __init__(self, configs: Sequence[SteeringConfig], learning: Learning, seed: Sequence[int]) -> None:
        self._task, self._learning = Task(configs, learning), learning
        self._random = np.random.default_rng(seed)
        self._start_episode()

    def collect(self, policy: Layers, critic: Layers) -> Rollout:
        stretches, room, episodes, completed = [], self._learning.local_size, 0, 0
        while room:
            stretch, stopped, ended = self._drive(policy, room)
            stretches.append(stretch)
            room -= len(stretch.views)
            episodes, completed = episodes + (stopped or ended), completed + ended
            if stopped or ended:
                self._start_episode()
        batch = Transitions(
            *(np.concatenate(part, dtype=np.float32) for part in zip(*stretches, strict=True))
        )
        later_actions = forward(policy, batch.later_views[:, : len(self._features)])
        wanted = batch.returns + batch.discounts * self._value(critic, batch.later_views, later_actions)
        return Rollout(batch, wanted - self._value(critic, batch.views, batch.actions), episodes, completed)

    def _value(self, critic: Layers, views: Values, actions: Values) -> Values:
        split = self._learning.action_layer
        return forward(critic[split:], np.hstack([forward(critic[:split], views), actions]))[:, 0]

    def _start_episode(self) -> None:
        self._features, _ = self._task.reset(seed=int(self._random.integers(2**32)))
        self._noise = np.zeros(2)
        self._rms = self._learning.noise / self._learning.noise_spread ** self._random.random()

    def _drive(self, policy: Layers, max_ticks: int) -> tuple[Transitions, bool, bool]:
        task, learning, kept = self._task, self._learning, 1 - self._learning.noise_pull
        views, actions, rewards = [task.critic_view()], [], []
        for kick in self._random.normal(0, self._rms * (1 - kept**2) ** 0.5, (max_ticks, 2)):
            self._noise = kept * self._noise + kick
            action = np.minimum(np.maximum(forward(policy, self._features) + self._noise, -1), 1)
            self._features, reward, stopped, ended, _ = task.step(action)
            views.append(task.critic_view())
            actions.append(action)
            rewards.append(reward)
            if stopped or ended:
                break
        returns, discounts, later = n_step_returns(
            np.array(rewards), stopped, learning.return_steps, learning.discount
        )
        seen = np.array(views)
        return Transitions(seen[:-1], np.array(actions), returns, discounts, seen[later]), stopped, ended
