"""Thins a stream of ticks to a fixed number of buckets. Each keeps its extremes, so no spike is lost."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Buckets(NamedTuple):
    """Ranges of ticks, one in each row. `first` and `last` hold a tick's number and its position."""

    first: NDArray[np.float64]
    last: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    total: NDArray[np.float64]
    present: NDArray[np.int64]  # how many values there were
    broken: NDArray[np.bool_]  # a value or a tick was missing
    marks: NDArray[np.int64]  # bits that were set on any tick

    def merged(self, starts: NDArray[np.intp]) -> "Buckets":
        joins: tuple[Any, ...] = (np.fmin, np.fmax, np.add, np.add, np.logical_or, np.bitwise_or)
        rest = (join.reduceat(values, starts) for join, values in zip(joins, self[2:], strict=True))
        return Buckets(self.first[starts], self.last[np.append(starts[1:], 0) - 1], *rest)


class Envelope:
    """The lowest and highest values in buckets of ticks. Above `limit` buckets, their width doubles."""

    def __init__(self, limit: int) -> None:
        self.width = 1  # in ticks
        self._limit, self._reach = limit, limit // 16
        self._parts: list[Buckets] = []
        self._rows, self._latest = 0, np.nan
        self._whole_around: list[float] = []

    def keep_whole_around(self, tick: float) -> None:
        """Keep every tick near this one. Call it before adding that tick, and at most three times."""
        self._whole_around.append(tick)

    def add(self, places: NDArray[np.float64], values: NDArray[np.float64], marks: NDArray[np.int64]) -> None:
        before = np.append(self._latest, places[:-1, 0])
        gaps, self._latest = np.flatnonzero(places[:, 0] - before > 1), places[-1, 0]
        # An empty row marks the ticks that are missing.
        places = np.insert(places, gaps, np.column_stack([before[gaps] + 1, places[gaps, 1]]), axis=0)
        values, marks = np.insert(values, gaps, np.nan, axis=0), np.insert(marks, gaps, 0)
        values[broken := ~np.isfinite(values)] = np.nan
        total, present = np.where(broken, 0.0, values), (~broken).astype(np.int64)
        self._parts.append(Buckets(places, places, values, values, total, present, broken, marks))
        self._rows += len(marks)
        if self._rows > 4 * self._limit:
            self._thin([*self._whole_around, self._latest])  # the next ticks may bring a fault

    def finish(self) -> Buckets:
        return self._thin(self._whole_around)

    def _thin(self, whole_around: list[float]) -> Buckets:
        buckets = Buckets(*map(np.concatenate, zip(*self._parts, strict=True)))
        ticks = buckets.first[:, 0]
        whole = (abs(ticks[:, None] - whole_around) <= self._reach).any(axis=1)
        while True:
            cells = np.where(whole, -1 - ticks, ticks // self.width)
            if len(starts := np.flatnonzero(np.diff(cells, prepend=np.nan) != 0)) <= self._limit:
                break
            self.width *= 2
        self._parts, self._rows = [buckets.merged(starts)], len(starts)
        return self._parts[0]
