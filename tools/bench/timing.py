"""What the benchmarks share."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from railloop.assembly import Run
from railloop.models.kernel import Floats
from railloop.runtime.core.listeners import Listener

_ROUNDS = 3  # taking turns spreads the machine's moods over both sides


class Tap(Listener):
    """A listener that calls a function after each tick."""

    def __init__(self, on_tick: Callable[[Sequence[float]], None]) -> None:
        self._on_tick = on_tick

    def tick(self, row: Sequence[float]) -> None:
        self._on_tick(row)


def logged(run: Run, taps: Sequence[Listener] = ()) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        return run.execute(Path(folder, "bench.mcap"), taps)


def tapped(
    run: Run, columns: Sequence[str], clocks: Sequence[Callable[[], float]] = ()
) -> tuple[Floats, dict[str, Any]]:
    """Return these columns and the clocks' readings for each tick of a logged run, and its summary."""
    rows, picked = [], list(map(run.ticker.columns.index, columns))
    tap = Tap(lambda row: rows.append([*(row[index] for index in picked), *(clock() for clock in clocks)]))
    summary = logged(run, [tap])
    return np.array(rows), summary


def rounds_of(seconds: float, longest_s: float) -> list[float]:
    rounds = max(_ROUNDS, int(np.ceil(seconds / longest_s)))
    return [seconds / rounds] * rounds


def compare(ours: float, baseline: float) -> dict[str, float]:
    return {
        "railloop_us": round(ours, 2),
        "baseline_us": round(baseline, 2),
        "ratio": round(baseline / ours, 2),
    }
