"""What the paced benchmarks share."""

import math
from collections.abc import Sequence

import numpy as np

from railloop.models.kernel import Floats

Comparison = dict[str, float]
Ticks = dict[str, Floats]  # columns, named as in a log

_MAX_TURN_S = 4.0  # short turns spread the machine's changes of speed over all sides


def turns_of(seconds: float) -> list[float]:
    turns = math.ceil(seconds / _MAX_TURN_S)
    return [seconds / turns] * turns


def compare(ours: float, baseline: float) -> Comparison:
    return {
        "railloop_us": round(ours, 2),
        "baseline_us": round(baseline, 2),
        "ratio": round(baseline / ours, 2),
    }


def compare_turns(name: str, column: str, *sides: Sequence[Ticks]) -> dict[str, Comparison]:
    """Compare a column's median and its 99th percentile, over all turns of railloop and of a baseline."""
    values = [np.concatenate([turn[column] for turn in side]) for side in sides]
    return {
        f"{name}_p{percent}": compare(*(float(np.percentile(side, percent)) for side in values))
        for percent in (50, 99)
    }
