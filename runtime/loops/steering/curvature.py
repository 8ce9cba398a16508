"""The track's curvature at a wheelset whose place is known only roughly."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple


class Curvature(NamedTuple):
    """The true value is within `spread_per_m` of `middle_per_m`."""

    middle_per_m: float
    spread_per_m: float


class CurvatureMap:
    """The curvature along a track. A piece is its start, curvature and slope; the end pieces never end."""

    def __init__(self, pieces: Sequence[Sequence[float]], lap_m: float | None = None) -> None:
        self._lap_m = lap_m  # of a closed track, whose pieces cover a spare lap on each side
        self._places_m: list[float] = []
        self._values_per_m: list[float] = []
        for (from_m, value, slope), (to_m, _, _) in pairwise([*pieces, pieces[-1]]):
            self._places_m += from_m, to_m
            self._values_per_m += value, value + slope * (to_m - from_m)
        # Most of a track has constant curvature. These are those stretches, by the index of their end.
        self._constant = {
            index: Curvature(value, 0.0)
            for index, (before, value) in enumerate(pairwise(self._values_per_m), 1)
            if value == before
        }

    def near(self, at_m: float, reach_m: float) -> Curvature:
        if self._lap_m:
            at_m %= self._lap_m
        ahead = bisect_right(self._places_m, at_m - reach_m)
        if ahead in self._constant and at_m + reach_m < self._places_m[ahead]:
            return self._constant[ahead]
        first, first_value = self._look_up(at_m - reach_m)
        last, last_value = self._look_up(at_m + reach_m)
        values = [first_value, *self._values_per_m[first:last], last_value]
        low = min(values)
        high = max(values)
        return Curvature((high + low) / 2, (high - low) / 2)

    def _look_up(self, at_m: float) -> tuple[int, float]:
        """Return the index of the next place, and the curvature."""
        places_m = self._places_m
        values = self._values_per_m
        index = bisect_right(places_m, at_m)
        if not 0 < index < len(places_m):
            return index, values[-1 if index else 0]
        share = (at_m - places_m[index - 1]) / (places_m[index] - places_m[index - 1])
        return index, values[index - 1] + share * (values[index] - values[index - 1])
