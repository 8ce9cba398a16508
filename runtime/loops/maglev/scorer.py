"""Scores a run's ticks against the reference that the loop followed."""

from collections.abc import Sequence
from math import isfinite, nan
from operator import itemgetter

from railloop.models.maglev.score import Score
from railloop.runtime.core.listeners import BatchListener, Summary

_TRUE = ("true_position_m", "true_force_n", "true_coupler_force_n")
_MEASURED = ("status_position_m", "measured_force_n")  # no sensor gives a coupler's force


class Scorer(BatchListener):
    """Fills in a `Score`, from the plant's truth or from the measurements."""

    def __init__(self, columns: Sequence[str], score: Score, *, truth: bool) -> None:
        names = ("time_s", "status_reference_m", "status_stops_made", *(_TRUE if truth else _MEASURED))
        self._pick = itemgetter(*map(columns.index, names))
        self._score = score
        self.begin("")

    def begin(self, label: str) -> None:
        self._score.clear()
        self._departed_s = nan
        self._stops_made = 0.0

    def tick(self, row: Sequence[float]) -> None:
        time_s, reference_m, stops_made, position_m, *forces_n = self._pick(row)
        self._score.add_forces(*forces_n)
        if isfinite(error_m := position_m - reference_m):
            if not isfinite(self._departed_s):
                self._departed_s = time_s
            self._score.add_error(time_s - self._departed_s, error_m)
            if stops_made > self._stops_made:
                self._score.add_stop(error_m)
            self._stops_made = stops_made

    def end(self, summary: Summary) -> None:
        summary["metrics"] = self._score.metrics()
