"""Fits the predictor to gauged runs, and learns the advisor by DQN."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import gymnasium
import numpy as np

from railloop.models.wear import Wheel
from railloop.policies.monitor_network import columns, monitor_content
from railloop.policies.wear import DQN, PREDICTOR, dqn_inputs
from railloop.policies.writer import dense_model
from railloop.training.dqn import DqnSettings, Values, learn
from railloop.training.supervised import Hyperparameters
from railloop.training.wear.plants import Plant, draw_runs
from railloop.training.wear.scores import TRAINING, TRAINING_RUNS

LEARNING = DqnSettings(
    steps=300_000,
    replay_size=300_000,
    discount=0.97,
    target_rate=1.0,
    target_every=100,
    rate=2e-3,
    updates_per_step=0.125,
    exploration_odds=[0.92, 0.08],
)
_TRAINING = Hyperparameters(widths=(10, 5), epochs=40)
_FITS = 3  # layers this narrow sometimes lose too many units to the ReLU
_SHARE_OFFSET, _SHARE_SCALE = 0.75, 0.25  # the choice is made near a share of 1
_DEFECT_COST = 10.0  # in reprofilings
_EPISODE_STAGES = 100


def train_predictor(seed: int, origin: Mapping[str, Any]) -> bytes:
    random = np.random.default_rng([seed, TRAINING])
    runs = draw_runs(Wheel(), random, TRAINING_RUNS)
    fits = (_TRAINING.regress(*runs, int(start)) for start in random.integers(2**32, size=_FITS))
    fit = min(fits, key=lambda each: each.loss)
    return monitor_content(
        dense_model(fit.layers),
        PREDICTOR.task,
        columns(PREDICTOR.inputs, fit.input_offsets, fit.input_scales),
        columns(PREDICTOR.outputs, fit.output_offsets, fit.output_scales),
        {**origin, "plant": "physical", "runs": TRAINING_RUNS}
        | {"training": asdict(_TRAINING) | {"widths": list(_TRAINING.widths)}, "wheel": Wheel().model_dump()},
    )


def train_advisor(
    learning: DqnSettings, seed: int, origin: Mapping[str, Any], on_progress: Callable[[int], None]
) -> bytes:
    for step, layers in learn(ReprofilingEnv(), learning, seed, every=1000):  # noqa: B007
        on_progress(step)
    return monitor_content(
        dense_model(layers),
        DQN.task,
        columns(DQN.inputs, _SHARE_OFFSET, _SHARE_SCALE),
        columns(DQN.outputs, 0.0, 1.0),
        {**origin, "plant": "paper", "defect_cost": _DEFECT_COST, "training": learning.model_dump()},
    )


class ReprofilingEnv(gymnasium.Env[Values, Any]):
    """One wheel's life. Action 1 reprofiles. It observes expected losses, and is rewarded on true ones."""

    def __init__(self) -> None:
        self.action_space = gymnasium.spaces.Discrete(2)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (len(DQN.inputs),))
        self._wheel = Wheel()
        self._room_m = self._wheel.room_m

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Values, dict[str, Any]]:
        super().reset(seed=seed)
        life = Plant().draw(self._wheel, self.np_random, 1, _EPISODE_STAGES + 1)
        # On the paper's plant the dimensions keep one proportion, and a real wheel's need not.
        rates = self.np_random.uniform(0.0, 1.3, 3) if self.np_random.random() < 0.5 else 1.0
        self._expected_m, self._actual_m = life.expected_m[:, 0] * rates, life.true_m[:, 0] * rates
        self._stage, (self._worn_m, self._true_m) = 0, np.zeros((2, 3))
        return self._observe(), {}

    def step(self, action: int) -> tuple[Values, float, bool, bool, dict[str, Any]]:
        self._worn_m = self._worn_m * (1 - action) + self._expected_m[self._stage]
        self._true_m = self._true_m * (1 - action) + self._actual_m[self._stage]
        self._stage += 1
        cost = action + _DEFECT_COST * np.count_nonzero(self._true_m > self._room_m)
        return self._observe(), -float(cost), False, self._stage == _EPISODE_STAGES, {}

    def _observe(self) -> Values:
        shares = dqn_inputs(self._worn_m, self._expected_m[self._stage], self._room_m)
        return ((shares - _SHARE_OFFSET) / _SHARE_SCALE).astype(np.float32)
