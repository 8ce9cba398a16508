"""Labelled windows from the steering loop itself, whose slip guard and curves the one-sided plant lacks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from railloop.assembly import Run
from railloop.config_file import load_config
from railloop.models.steering.adhesion import LEVELS, PROBE_DEMAND, PROBE_TICKS, Level
from railloop.models.vehicle import Vehicle
from railloop.runtime.core.listeners import Listener
from railloop.runtime.monitors.adhesion.features import RADIUS_M, WHEEL_LOAD_N
from railloop.runtime.monitors.adhesion.probe import COLUMNS, periods, probe_paused
from railloop.training.adhesion.examples import WINDOWS_PER_RUN, Examples, joined
from railloop.training.adhesion.plants import TICK_S

_SECTION_M = 30.0  # longer than a run


class _Ticks(Listener):
    def __init__(self, columns: Sequence[str]) -> None:
        self._places = [columns.index(name) for name in COLUMNS]
        self.rows: list[list[float]] = []

    def tick(self, row: Sequence[float]) -> None:
        self.rows.append([row[place] for place in self._places])


def steer(runs_per_level: int, random: Generator) -> Examples:
    """Levels too low for the full probe get more runs, as the probe often pauses there."""
    counts = [runs_per_level * (3 if level.friction < PROBE_DEMAND else 1) for level in LEVELS]
    return joined([_run(level, random) for level, count in enumerate(counts) for _ in range(count)])


def _run(level: int, random: Generator) -> Examples:
    run = Run(load_config("steering-scale", _changes(LEVELS[level], random)), fast=True)
    run.execute(listeners=[ticks := _Ticks(run.ticker.columns)])
    cut = periods(np.array(ticks.rows), RADIUS_M, WHEEL_LOAD_N)
    found = [window for rows, window in cut if not probe_paused(rows)]
    windows = np.reshape(found, (-1, PROBE_TICKS, 3))
    return Examples(windows, windows[..., 2], np.full(len(windows), level))


def _changes(level: Level, random: Generator) -> dict[str, Any]:
    speed_m_per_s = min(random.uniform(1.0, 2.5), 2.0)
    radius_m = max(random.uniform(12, 15), 1 / (random.uniform(0.01, 0.4) * level.friction))  # mostly grips
    curve = {"length_m": _SECTION_M, "radius_m": radius_m, "turn": str(random.choice(["left", "right"]))}
    straight = {"length_m": random.uniform(1, 6) * speed_m_per_s}
    return {
        "probe": True,
        "seed": int(random.integers(2**31)),
        "duration_s": (WINDOWS_PER_RUN * PROBE_TICKS + 1) * TICK_S,
        "policy": str(random.choice(["steering-scale", "lqg"])),
        "speed_m_per_s": speed_m_per_s,
        "simulation.start_speed_m_per_s": speed_m_per_s if random.random() < 0.7 else 0.9,
        "simulation.start_offset_m": random.uniform(-1e-3, 1e-3) * random.random(),
        "track.sections": [section | {"adhesion": level.name} for section in (straight, curve)],
        "plant.delay_ticks": int(random.choice([0, 1, 1, 2, 2, 3])),
        "plant.body_mass_kg": Vehicle().body_mass_kg * random.uniform(0.95, 1.05),
        "monitors.adhesion.enabled": False,
        "monitors.wear.enabled": False,
    }
