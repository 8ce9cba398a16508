"""What is timed in each tick, and its percentiles over a run. docs/formats.md defines each timing."""

from collections.abc import Callable, Sequence
from math import inf, nan
from operator import itemgetter

import numpy as np

TIMINGS = ("latency_us", "wake_error_us", "sample_age_us", "busy_us")

_BINS_PER_E_FOLD = 100  # so each bin is 1% wide
_MIN_US = 0.01
_BINS = 2600  # up to half an hour
_BATCH_VALUES = 1024


def oldest_stamp(columns: Sequence[str], outputs: Sequence[str]) -> Callable[[Sequence[float]], float]:
    """Return a function from these columns' values to the oldest time stamp, or NaN if there is none.

    The stamps of `outputs` do not count: they confirm the last command, and are no samples.
    """
    # A stamp's name may lack its channel's unit.
    skipped = {f"{name.removesuffix(unit)}_at_s" for name in outputs for unit in ("", "_m")}
    indices = [index for index, name in enumerate(columns) if name.endswith("_at_s") and name not in skipped]
    stamps_of = itemgetter(*indices, indices[0]) if indices else lambda _: (nan,)

    def oldest_s(values: Sequence[float]) -> float:
        stamps_s: Sequence[float] = stamps_of(values)
        if (stamp_s := min(stamps_s)) > -inf:
            return stamp_s
        return min((each for each in stamps_s if each > -inf), default=nan)  # one has never answered

    return oldest_s


class Timings:
    """Histograms of an endless stream of ticks, in fixed memory. They are filled in batches, for speed."""

    def __init__(self, names: Sequence[str] = TIMINGS) -> None:
        self._names = names
        self._counts = np.zeros((len(names), _BINS), np.int64)
        self._max_us = np.zeros(len(names))
        self._pending: list[float] = []

    def add(self, values_us: Sequence[float]) -> None:
        """Take a value for each name, of one tick or of several in turn. NaN is left out."""
        self._pending += values_us
        if len(self._pending) >= _BATCH_VALUES:
            self._count_pending()

    def summary(self) -> dict[str, dict[str, float]]:
        self._count_pending()
        totals = self._counts.cumsum(axis=1)
        figures = {}
        for name, total, max_us in zip(self._names, totals, self._max_us.tolist(), strict=True):
            bins = total.searchsorted((0.5 * total[-1], 0.99 * total[-1]))
            p50, p99 = np.minimum(_MIN_US * np.exp(bins / _BINS_PER_E_FOLD), max_us).tolist()
            figures[name] = {"p50": round(p50, 2), "p99": round(p99, 2), "max": round(max_us, 2)}
        return figures

    def _count_pending(self) -> None:
        table_us = np.array(self._pending).reshape(-1, len(self._names))
        self._pending.clear()
        ticks, columns = np.nonzero(np.isfinite(table_us))
        values_us = table_us[ticks, columns]
        bins = np.log(np.maximum(values_us / _MIN_US, 1.0)) * _BINS_PER_E_FOLD
        np.add.at(self._counts, (columns, np.minimum(bins.round(), _BINS - 1).astype(int)), 1)
        np.maximum.at(self._max_us, columns, values_us)
