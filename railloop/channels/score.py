"""Metrics that are statistics of a log's columns."""

from collections.abc import Mapping, Sequence
from math import inf, isfinite, sqrt
from typing import Literal, NamedTuple

from railloop.runtime.core.listeners import BatchListener, Summary
from railloop.runtime.core.loop import State

Statistic = Literal["mean", "std", "rms", "min", "max", "peak"]


class Metric(NamedTuple):
    """A statistic of one column, over the ticks in which the loop ran."""

    label: str  # with its unit, after a comma
    column: str  # with real devices, measured_NAME stands in for true_NAME
    statistic: Statistic


class _Accumulator:
    """Welford's running mean and variance, which need no memory of the samples."""

    def __init__(self) -> None:
        self.count, self.mean, self.squares, self.low, self.high = 0, 0.0, 0.0, inf, -inf

    def add(self, value: float) -> None:
        self.count += 1
        deviation = value - self.mean
        self.mean += deviation / self.count
        self.squares += deviation * (value - self.mean)
        self.low, self.high = min(self.low, value), max(self.high, value)

    def result(self, statistic: Statistic) -> float:
        variance = self.squares / self.count
        return {
            "mean": self.mean,
            "std": sqrt(variance),
            "rms": sqrt(variance + self.mean * self.mean),
            "min": self.low,
            "max": self.high,
            "peak": max(abs(self.low), abs(self.high)),
        }[statistic]


class Scorer(BatchListener):
    """Puts the metrics in a run's summary. One is None if no tick was scored, or one held no number."""

    def __init__(
        self, columns: Sequence[str], metrics: Mapping[str, Metric], after_s: float, *, real: bool
    ) -> None:
        self._metrics, self._after_s, self._state_index = metrics, after_s, columns.index("state")
        self._indices = {}
        for name, (_, column, _) in metrics.items():
            if real and column.startswith("true_"):
                column = column.replace("true_", "measured_", 1)
            if column in columns:
                self._indices[name] = columns.index(column)
        self.begin("")

    def begin(self, label: str) -> None:
        self._from_s = inf
        self._sums = {name: _Accumulator() for name in self._metrics}

    def tick(self, row: Sequence[float]) -> None:
        if State.STANDBY < row[self._state_index] < State.STOPPING:
            self._from_s = min(self._from_s, row[0] + self._after_s)
            for name, index in self._indices.items():
                if row[0] >= self._from_s:
                    self._sums[name].add(row[index])

    def end(self, summary: Summary) -> None:
        summary["metrics"] = {
            name: sums.result(self._metrics[name].statistic) if sums.count and isfinite(sums.mean) else None
            for name, sums in self._sums.items()
        }
