"""Learns the mode selector by DQN, and keeps the network that does best on validation lifts."""

from collections.abc import Callable, Mapping, Sequence
from math import copysign, log1p
from pathlib import Path
from typing import Any, SupportsFloat

import numpy as np
from gymnasium.wrappers import TransformReward
from pydantic import Field

from railloop.hal.errors import InputError
from railloop.loops.hydraulic.config import HydraulicConfig
from railloop.models.hydraulic.cylinder import MODES, Lift
from railloop.policies.writer import dense_model, write_policy
from railloop.training.dense import Layers
from railloop.training.dqn import DqnSettings, best_action, learn
from railloop.training.hydraulic.env import HydraulicEnv, random_lift
from railloop.training.hydraulic.optimum import Outcome, optimum
from railloop.training.steering.learning.settings import tuned

Score = dict[str, float]

_VALIDATION_SEED = 2**40  # apart from the seeds that results are reported on
_CHECKED_SHARES = (0.8, 0.9, 1.0)  # of the steps; before these the learning rate is too high to win


class Training(DqnSettings):
    """The keys that `--tune` changes."""

    noise_share: float = Field(0.004, ge=0, le=0.05, description="as simulation.noise_share")
    relative: bool = Field(True, description="the reward counts from the least loss of any permitted mode")
    refusal_cost: float = Field(1.5, ge=0, description="of asking for a mode that rule 2 refuses")
    compress: bool = Field(
        True, description="a large loss counts by its logarithm, so close calls get learnt"
    )
    validation_lifts: int = Field(60, ge=1, le=10_000, description="on which a network is chosen")


_PRESETS: dict[str, dict[str, Any]] = {
    "default": {
        "widths": [70, 35],
        "steps": 20_000,
        "discount": 0.7,
        "batch": 256,
        "masked": False,
        "rate": 3e-3,
        "updates_per_step": 3.0,
        "last_exploration": 0.15,
        "exploration_share": 0.5,
    },
    # Table 3, for 18,000 lifts of 13 decisions. Exploration falls by 7.5e-6 of itself in each.
    "paper": {
        "widths": [70, 35],
        "steps": 234_000,
        "discount": 0.99,
        "return_steps": 4,
        "double": False,
        "target_rate": 2e-3,
        "rate": 7.5e-4,
        "anneal": False,
        "replay_size": 40_000,
        "first_exploration": 0.99,
        "last_exploration": 0.15,
        "exploration_share": 1.075,
        "noise_share": 0.002,
        "relative": False,
        "compress": False,
        "refusal_cost": 0.0,
    },
}


def training_for(preset: str, changes: Mapping[str, Any]) -> Training:
    training = tuned(Training, _PRESETS, preset, changes)
    if len(training.exploration_odds or MODES) != len(MODES):
        raise InputError(f"--tune exploration_odds: give one for each of the {len(MODES)} modes.")
    return training


def train(
    config: HydraulicConfig,
    training: Training,
    out: Path,
    *,
    seed: int,
    command: str,
    replace: bool,
    on_progress: Callable[[int, Score | None], None],
) -> Score:
    """Write the policy file, and return its score on the validation lifts."""
    options = training.model_dump(include={"noise_share", "relative", "refusal_cost"})
    env, validation = HydraulicEnv(config, **options), Validation(HydraulicEnv(config, **options), training)
    learning_env = TransformReward(env, _compressed) if training.compress else env
    checks = [share * training.steps for share in _CHECKED_SHARES]
    checked: list[tuple[Score, Layers]] = []
    for step, layers in learn(learning_env, training, seed, every=max(training.steps // 200, 1)):
        score = None
        if step >= checks[len(checked)]:
            checked.append((score := validation.score(layers) | {"step": step}, layers))
        on_progress(step, score)
    kept, layers = min(checked, key=lambda each: (each[0]["unfinished"], each[0]["loss_kj"]))
    made_by = {"method": "DQN", "command": command, "seed": seed, "training": training.model_dump()}
    made_by["validation"] = kept
    weights, bias, activation = layers[0]  # the file's inputs lack the environment's factor 2 and offset -1
    write_policy(
        out,
        dense_model([(2 * weights, bias - weights.sum(axis=0), activation), *layers[1:]]),
        subject=config.subject,
        input_scales=env.input_scales,
        output_scales=1.0,
        made_by=made_by,
        replace=replace,
    )
    return kept


def _compressed(reward: SupportsFloat) -> float:
    return copysign(log1p(abs(float(reward))), reward)


class Validation:
    """Scores every network on the same lifts, with the same noise."""

    def __init__(self, env: HydraulicEnv, training: Training) -> None:
        random, self._env = np.random.default_rng(_VALIDATION_SEED), env
        self.lifts = [random_lift(env.config, random) for _ in range(training.validation_lifts)]
        self._optima = [optimum(env.config.plant, lift) for lift in self.lifts]

    def score(self, layers: Layers) -> Score:
        outcomes, finished = zip(
            *(self._lift(layers, lift, seed) for seed, lift in enumerate(self.lifts)), strict=True
        )
        best = {f"optimum_{name}": value for name, value in _totals(self._optima).items()}
        return {"lifts": len(outcomes), "unfinished": finished.count(False)} | _totals(outcomes) | best

    def _lift(self, layers: Layers, lift: Lift, seed: int) -> tuple[Outcome, bool]:
        observation, info = self._env.reset(seed=_VALIDATION_SEED + seed, options={"lift": lift})
        modes: list[int] = []
        while "metrics" not in info:
            observation, *_, info = self._env.step(best_action(layers, observation, info["action_mask"]))
            modes.append(info["mode"])
        return Outcome(self._env.episode.loss_j, modes), not info["stop"]


def _totals(outcomes: Sequence[Outcome]) -> Score:
    return {
        "loss_kj": sum(outcome.loss_j for outcome in outcomes) / 1e3,
        "switches": sum(outcome.switches for outcome in outcomes),
        "returns": sum(outcome.returns for outcome in outcomes),
    }
