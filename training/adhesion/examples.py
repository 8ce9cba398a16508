"""Labelled windows from simulated runs. Speed and demand are drawn without regard to the level."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from railloop.models.kernel import Floats
from railloop.models.steering.adhesion import LEVELS, PROBE_DEMAND
from railloop.runtime.monitors.adhesion.features import (
    INPUTS,
    RADIUS_M,
    WHEEL_LOAD_N,
    cut_windows,
    probe_channels,
)
from railloop.training.adhesion.plants import TICK_S, run_axle, run_vehicle

EQUAL_SLOPE_SHARE = 0.35
WINDOWS_PER_RUN = 12


class Examples(NamedTuple):
    """Windows, with the true adhesion level of each."""

    windows: Floats
    torques: Floats  # of each window, for the baseline that sees nothing else
    levels: NDArray[np.int64]


def joined(parts: list[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def simulate(
    plant: str, runs_per_level: int, random: Generator, *, equal_slope: bool = False, varied: bool = False
) -> Examples:
    """`varied` widens the ranges beyond the scored ones, to cover real vehicles and their files."""
    run, parts = {"vehicle": _vehicle_run, "axle": _axle_run}[plant], []
    for number, level in enumerate(LEVELS):
        for _ in range(runs_per_level):
            friction = level.friction * random.uniform(0.95, 1.05)
            slope_share = (EQUAL_SLOPE_SHARE if equal_slope else level.slope_share) * random.uniform(0.9, 1.1)
            demand = PROBE_DEMAND * random.uniform(0.9, 1.1)
            windows, torques = run(friction, slope_share, demand, random, varied)
            parts.append(Examples(windows, torques, np.full(len(windows), number)))
    return joined(parts)


def _vehicle_run(
    friction: float, slope_share: float, demand: float, random: Generator, varied: bool
) -> tuple[Floats, Floats]:
    length = INPUTS["vehicle"].samples
    if varied and random.random() < 0.5:  # as when the probe lowers its amplitude
        demand *= math.exp(random.uniform(math.log(0.09), math.log(1.3)))
    speed_m_per_s = random.uniform(*((0.9, 3.0) if varied else (1.5, 2.5)))
    radii_m = RADIUS_M * random.uniform(0.999, 1.001, 2)
    draws = random.standard_normal(((WINDOWS_PER_RUN + 1) * length, 2, 2))
    draws *= random.random() if varied else 1
    run = run_vehicle(friction, slope_share, demand, speed_m_per_s, radii_m, draws)
    angles_rad, spins, torques_nm = run.transpose(2, 0, 1)
    jitter_s = random.uniform(0, 2e-5) if varied else 1e-5
    angles_rad = angles_rad + spins * random.normal(0, jitter_s, spins.shape)
    angles_rad = _quantised(angles_rad + 1e-4 * np.sin(angles_rad + random.uniform(0, math.tau, 2)), 50_000)
    start = length  # one period to settle
    if varied:
        start = int(random.integers(2, length))
        torques_nm = np.roll(torques_nm, random.integers(-1, 2), axis=0)
        torques_nm += random.normal(0, random.uniform(0, 0.05), torques_nm.shape)
    speeds = np.diff(angles_rad, axis=0, prepend=np.nan) / TICK_S
    windows = cut_windows(probe_channels(speeds, torques_nm, RADIUS_M, WHEEL_LOAD_N)[start:], length)
    return windows, windows[..., 2]


def _axle_run(
    friction: float, slope_share: float, demand: float, random: Generator, varied: bool
) -> tuple[Floats, Floats]:
    length, settling = INPUTS["axle"].samples, 2
    draws = random.standard_normal((WINDOWS_PER_RUN + settling) * length)
    samples = run_axle(friction, slope_share, demand, random.uniform(18, 22), draws)
    run = cut_windows(samples, length)[settling:]
    return -np.diff(_quantised(run[..., :2], 2**20)), run[..., 2]


def _quantised(angles_rad: Floats, counts_per_turn: int) -> Floats:
    count_rad = math.tau / counts_per_turn
    return np.round(angles_rad / count_rad) * count_rad
