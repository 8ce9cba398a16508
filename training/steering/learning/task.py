"""The steering environment as every learner here sees it, and the score of a policy on it."""

from collections.abc import Sequence
from math import log1p
from statistics import median
from typing import Any

import gymnasium
import numpy as np

from railloop.loops.steering.config import SteeringConfig
from railloop.runtime.loops.steering.observer import SPEED
from railloop.runtime.loops.steering.policy_watchdog import PolicyWatchdog
from railloop.training.dense import Layers, forward
from railloop.training.envs.reward import Tick, paper_reward
from railloop.training.steering.env import EPISODE_S, SteeringEnv, Values
from railloop.training.steering.learning.settings import Learning

INPUTS = SPEED + 1
_MEMORY_S = (0.03, 0.15, 0.8)
_REMEMBERED = (0, 1, 2, 6, 7, 8)  # an average of a rate would tell nothing more
_SLOW_SPEEDS = (0.02, 0.1, 0.35, 0.65)  # of a config's: every run ends by slowing to rest
_Y_UNIT_M = {"scale": 1e-4, "full": 1e-3}  # about the offset of a well-steered wheelset
_RAIL_WEIGHT = 0.25  # the flange is on the rail, whatever the datum
_WORST_LOG_COST = 10.0  # about that of the 1:5 vehicle at the flange
_EVALUATION_SEED = 2**40  # apart from the seeds that results are reported on
_METRICS = ("straight_max_y_mm", "curve_max_y_mm", "rear_max_y_mm", "peak_torque_nm")


def precise_reward(tick: Tick) -> float:
    """A quadratic cost under a logarithm, so halving a small error pays as well as halving a large one."""
    y_unit_m, limit_nm, cost = _Y_UNIT_M[tick.vehicle.size], tick.vehicle.torque_limit_nm, 0.0
    for axle, weight in ((0, 1.0), (1, 0.3)):
        torque, last = tick.torque_nm[axle] / limit_nm, tick.last_torque_nm[axle] / limit_nm
        tracking = (tick.y_m[axle] / y_unit_m) ** 2 + (tick.yaw_rad[axle] / 2e-3) ** 2
        cost += _RAIL_WEIGHT * (tick.rail_y_m[axle] / y_unit_m) ** 2
        cost += weight * (tracking + (torque / 0.3) ** 2) + ((torque - last) / 0.15) ** 2
    return max(1 - log1p(cost) / _WORST_LOG_COST, 0.0)


def memory_matrix(memory: bool, tick_s: float) -> Values:
    """The features are the inputs, then the averages. Times this, they give the next tick's averages."""
    shares = np.repeat(1 - np.exp(-tick_s / np.array(_MEMORY_S)), len(_REMEMBERED))
    fresh = np.tile(np.eye(INPUTS)[:, _REMEMBERED], len(_MEMORY_S)) * shares
    return (
        np.vstack([fresh, np.diag(1 - shares)], dtype=np.float32) if memory else np.zeros((INPUTS, 0), "f4")
    )


class Task(gymnasium.Wrapper[Values, Values, Values, Values]):
    """Adds the running averages and the slower episodes."""

    def __init__(self, configs: Sequence[SteeringConfig], learning: Learning) -> None:
        slower = [
            config.model_copy(update={"speed_m_per_s": share * config.speed_m_per_s})
            for config in configs
            for share in _SLOW_SPEEDS
        ]
        reward = paper_reward if learning.reward == "paper" else precise_reward
        self.steering = SteeringEnv([*configs, *slower], reward=reward, randomise=learning.randomise)
        super().__init__(self.steering)
        self._learning, self._given = learning, len(configs)
        self._memory = memory_matrix(learning.memory, configs[0].tick_s)
        self.observation_space = gymnasium.spaces.Box(-1e4, 1e4, self._memory.shape[:1], np.float32)
        y_m, yaw, spin, y_rate, yaw_rate = self.steering.input_scales[:5]
        body = (y_m, y_rate, yaw, yaw_rate)
        self._plant_scales = np.array([*(*body, spin) * 2, *body, *(2e-3, 2e-3)])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Values, dict[str, Any]]:
        if seed is not None:
            self.steering.reset(seed=seed)
        random, count = self.steering.np_random, len(self.steering.configs)
        among = (self._given, count) if random.random() < self._learning.slow_share else (0, self._given)
        inputs, info = self.steering.reset(options=options or {"config": int(random.integers(*among))})
        self._features: Values = np.zeros(len(self._memory), np.float32)
        self._recent = [0.0] * 4
        return self._observe(inputs), info

    def step(self, action: Values) -> tuple[Values, float, bool, bool, dict[str, Any]]:
        inputs, reward, stopped, ended, info = self.steering.step(action)
        (front_nm, rear_nm), limit_nm = (
            self.steering.episode.applied_nm,
            self.steering.vehicle.torque_limit_nm,
        )
        self._recent = [front_nm / limit_nm, rear_nm / limit_nm, *self._recent[:2]]
        return self._observe(inputs), reward, stopped, ended, info

    def critic_view(self) -> Values:
        """Return the features, and then what only a simulator knows. A mirror negates all but the speed."""
        if not self._learning.critic_sees_plant:
            return self._features
        state = self.steering.episode.plant.state
        truth = np.array([*state.lateral, *state.rail_y_m]) / self._plant_scales
        return np.concatenate((self._features, truth, self._recent), dtype=np.float32)

    def _observe(self, inputs: Values) -> Values:
        self._features = np.concatenate((inputs, self._features @ self._memory))
        return self._features


def evaluate(
    configs: Sequence[SteeringConfig], learning: Learning, layers: Layers
) -> dict[str, float | None]:
    """Drive fixed episodes with no exploration. Every second one has a randomised plant, if training does.

    The score is the mean reward of a tick, and the ticks that a stop cuts off earn nothing.
    An episode is not completed if the supervisor would have found the policy oscillating.
    """
    task, scores, finished = Task(configs, learning), [], []
    for index, config in enumerate(configs):
        length_s = min(config.duration_s or EPISODE_S, config.track.length_m / config.speed_m_per_s)
        for seed in range(learning.evaluation_seeds):
            task.steering.randomise = learning.randomise * (seed % 2)
            features, info = task.reset(seed=_EVALUATION_SEED + seed, options={"config": index})
            rewards, watchdog, oscillates = [], PolicyWatchdog(config.limits), False
            while "stop" not in info:
                action = forward(layers, features)
                oscillates |= bool(watchdog.oscillation((action * task.steering.output_scales).tolist()))
                features, reward, _, _, info = task.step(action)
                rewards.append(reward)
            scores.append(sum(rewards) / max(len(rewards), length_s / config.tick_s if info["stop"] else 0))
            if not (info["stop"] or oscillates):
                finished.append(info["metrics"])
    medians = {key: [row[key] for row in finished if row[key] is not None] for key in _METRICS}
    return {"score": float(np.mean(scores)), "completed_share": len(finished) / len(scores)} | {
        key: median(values) if values else None for key, values in medians.items()
    }
