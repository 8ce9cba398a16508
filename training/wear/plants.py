"""Simulated wear: service lives of changing duty, and gauged runs of constant duty."""

from dataclasses import dataclass

import numpy as np

from railloop.models.wear import (
    MASSES_KG,
    RADII_M,
    Floats,
    Wheel,
    paper_scaled_increment_m,
    physical_increment_m,
)
from railloop.policies.wear import predictor_inputs

STAGES = 1120  # in a service life
PLANTS = ("paper", "physical")

_READINGS_M = 2e6 * np.arange(1, 111)
_RUN_SPREAD = 0.15  # of the logarithm of a run's hidden rate
_GAUGE_NOISE_M = 1e-4
_BY_SURFACE = [0, 0, 1]  # tread wear and flange height are one loss of metal


def draw_duty(random: np.random.Generator, shape: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Return masses and curvatures. Half of the track is straight."""
    curved = random.random(shape) < 0.5
    return random.uniform(*MASSES_KG, shape), curved / random.uniform(*RADII_M, shape)


@dataclass(frozen=True)
class Lives:
    """The wear increments of some service lives, each `[stage, life, dimension]`."""

    expected_m: Floats
    true_m: Floats


@dataclass(frozen=True)
class Plant:
    """How simulated wheels wear: the law, an error in its rate, and the scatter between stages."""

    name: str = "paper"
    rate_error: float = 0.0
    scatter: float = 0.05

    def draw(self, wheel: Wheel, random: np.random.Generator, lives: int, stages: int = STAGES) -> Lives:
        physical = self.name == "physical"
        increment_m = physical_increment_m if physical else paper_scaled_increment_m
        expected_m = increment_m(wheel, *draw_duty(random, (stages, lives)))
        noise = random.standard_normal(expected_m.shape)[..., _BY_SURFACE if physical else slice(None)]
        return Lives(expected_m, expected_m * (1 + self.rate_error) * (1 + self.scatter * noise))


def draw_runs(wheel: Wheel, random: np.random.Generator, runs: int) -> tuple[Floats, Floats]:
    """Return the predictor's inputs and the gauged losses on the physical plant, a row for each reading."""
    duty = draw_duty(random, (runs, 1))
    rates = random.lognormal(-(_RUN_SPREAD**2) / 2, _RUN_SPREAD, (runs, 1, 2))[..., _BY_SURFACE]
    losses_m = np.concatenate(rates * physical_increment_m(wheel, *duty, _READINGS_M))
    gauged_m = random.normal(losses_m, _GAUGE_NOISE_M)
    return np.concatenate(predictor_inputs(*duty, _READINGS_M)), gauged_m
