"""One wheel's readings and reprofilings, in the order in which they happened."""

from collections.abc import Sequence
from itertools import pairwise
from math import inf
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from railloop.calibration.wear.depot import Depot
from railloop.calibration.wear.gauge_file import Entry, Readings
from railloop.models.wear import DIMENSIONS

_AS_NEW = 0.1  # of the room
_FALSE_ALARMS = 0.002  # the chance that gauge noise alone gets a file refused
_UNGAUGED = (None,) * 3
_MAX_M_PER_DAY = 5e6  # twice what the busiest high-speed trains run


class Step(NamedTuple):
    """A wheel's wear at one distance."""

    at_m: float
    loss_m: Sequence[float | None]
    starts_life: bool  # with nothing gauged, from new


class History(NamedTuple):
    """One wheel's steps, in order of distance."""

    name: str
    steps: list[Step]
    last: Entry
    m_per_day: float
    pace_assumed: bool  # it has dates, and no distances to set beside them
    counts_from_zero: bool


def histories(readings: Readings, depot: Depot) -> list[History]:
    """Return each wheel's history. Raise ValueError if its entries contradict each other."""
    pairs = 3 * sum(len(each) ** 2 for each in readings.wheels.values()) / 2
    noise_m = 2**0.5 * depot.gauge_noise_mm * 1e-3
    sorter = _Sorter(
        depot, -NormalDist().inv_cdf(_FALSE_ALARMS / pairs) * noise_m, readings.since_reprofiling
    )
    return [sorter.history(name, readings.wheels[name]) for name in sorted(readings.wheels)]


def _refuse_leaps(name: str, placed: Sequence[tuple[float | None, Entry]]) -> None:
    """Refuse an impossible distance. An extra digit would look like very slow wear."""
    known = [(at_m, entry) for at_m, entry in placed if at_m is not None]
    for (from_m, earlier), (to_m, entry) in pairwise(known):
        days = (entry.day or 0) - (earlier.day or 0)
        if days and to_m - from_m > _MAX_M_PER_DAY * (days + 1):
            raise ValueError(
                f"{entry.place}: {name} cannot have run {(to_m - from_m) / 1e3:,.0f} km in the {days} days "
                f"since {earlier.place}. Correct the distance, its unit or the date."
            )


class _Sorter:
    def __init__(self, depot: Depot, shrink_m: float, since_reprofiling: bool) -> None:
        self._room_m, self._m_per_day = depot.wheel.room_m.tolist(), depot.duty.km_per_day * 1e3
        self._shrink_m, self._since = shrink_m, since_reprofiling

    def history(self, name: str, entries: list[Entry]) -> History:
        entries = list({entry[1:]: entry for entry in reversed(entries)}.values())  # a row pasted twice
        dated, undated = (
            [each for each in entries if (each.day is None) == lacks] for lacks in (False, True)
        )
        placed = self._dated(name, dated)
        known = [(entry.day or 0, at_m) for at_m, entry in placed if at_m is not None]
        if undated and dated and (not known or any(at_m != each.distance_m for at_m, each in placed)):
            raise ValueError(
                f"{undated[0].place}: it has no date, so it cannot be placed among {name}'s. Add one."
            )
        self._refuse_restarts(name, undated)
        _refuse_leaps(name, placed)
        days, places_m = zip(*known or [(min(each.day or 0 for each in entries), 0.0)], strict=True)
        pace = (places_m[-1] - places_m[0]) / (days[-1] - days[0] or inf)
        m_per_day = pace or self._m_per_day

        asked = np.array([each.day for _, each in placed], float)
        by_date_m = np.interp(asked, days, places_m) + (asked - asked.clip(days[0], days[-1])) * m_per_day
        both = zip(placed, by_date_m.tolist(), strict=True)
        order = [(guess_m if at_m is None else at_m, each) for (at_m, each), guess_m in both]
        order += [(each.distance_m or 0.0, each) for each in undated]
        order.sort(key=lambda it: (it[0], it[1].day or 0 if not undated else 0, -self._used(it[1])))
        return History(
            name, self._steps(name, order), order[-1][1], m_per_day, bool(dated) and not pace, self._since
        )

    def _used(self, entry: Entry) -> float:
        """At one place, a worn reading comes before a reprofiling, and a fresh one after it."""
        shares = [
            loss / room for loss, room in zip(entry.loss_m, self._room_m, strict=True) if loss is not None
        ]
        return max(shares, default=_AS_NEW)

    def _dated(self, name: str, entries: list[Entry]) -> list[tuple[float | None, Entry]]:
        """Give each entry its total distance, even if the file's count restarts at a reprofiling."""
        entries.sort(key=lambda it: (it.day, it.distance_m or 0.0))
        distances_m = [each.distance_m for each in entries if each.distance_m is not None]
        if self._since or distances_m != sorted(distances_m):
            entries.sort(key=lambda it: (it.day, -self._used(it)))
        placed: list[tuple[float | None, Entry]] = []
        before_m, last_m, marked = 0.0, 0.0, False
        for entry in entries:
            marked = marked or entry.reprofiled
            if entry.distance_m is not None:
                if entry.distance_m < last_m:
                    if not (marked or self._since):
                        raise ValueError(
                            f"{entry.place}: {name}'s distance falls from {last_m / 1e3:g} km on an earlier "
                            "date, with no reprofiling. Correct the date or distance, or mark it reprofiled."
                        )
                    before_m, entry = before_m + last_m, entry if marked else entry._replace(reprofiled=True)
                last_m = entry.distance_m or 0.0
                marked = entry.reprofiled and self._used(entry) >= _AS_NEW
            placed.append((None if entry.distance_m is None else before_m + last_m, entry))
        return placed

    def _refuse_restarts(self, name: str, undated: Sequence[Entry]) -> None:
        zeros = [each for each in undated if each.distance_m == 0 and each.loss_m != _UNGAUGED]
        marks = [
            each for each in (undated if self._since else zeros[:2] * (len(zeros) > 1)) if each.reprofiled
        ]
        if marks and marks[0].loss_m != _UNGAUGED and len(undated) > 1:
            raise ValueError(
                f"{marks[0].place}: {name}'s distance starts again there, so its rows have no order. "
                "Add dates, or give the distance in all."
            )

    def _steps(self, name: str, order: Sequence[tuple[float, Entry]]) -> list[Step]:
        steps: list[Step] = []
        max_losses: dict[int, tuple[float, Entry]] = {}  # in this life, by dimension
        for (at_m, entry), (_, following) in pairwise([*order, order[-1]]):
            if entry.reprofiled:
                gauged_first = self._was_gauged_first(entry, following, max_losses)
                if gauged_first or entry.loss_m == _UNGAUGED:
                    steps += [Step(at_m, entry.loss_m, False)] * gauged_first + [Step(at_m, _UNGAUGED, True)]
                    max_losses = {}
                    continue
                max_losses = {}
            elif (shrunk := self._shrunk(entry, max_losses)) is not None:
                loss_m, earlier = max_losses[shrunk]
                less_mm = (loss_m - (entry.loss_m[shrunk] or 0)) * 1e3
                raise ValueError(
                    f"{entry.place}: {name} is {less_mm:.2g} mm less worn in "
                    f"{DIMENSIONS[shrunk].replace('_', ' ')} than on {earlier.place}, with no reprofiling. "
                    "Correct the reading, write yes in a reprofiled column, or use --reprofiled and --at."
                )
            steps.append(Step(at_m, entry.loss_m, entry.reprofiled))
            for at, loss in enumerate(entry.loss_m):
                if loss is not None and (at not in max_losses or loss > max_losses[at][0]):
                    max_losses[at] = loss, entry
        return steps

    def _shrunk(self, entry: Entry, max_losses: dict[int, tuple[float, Entry]]) -> int | None:
        for at, (max_m, _) in max_losses.items():
            if (loss_m := entry.loss_m[at]) is not None and loss_m < max_m - self._shrink_m:
                return at
        return None

    def _was_gauged_first(
        self, entry: Entry, following: Entry, max_losses: dict[int, tuple[float, Entry]]
    ) -> bool:
        """Tell whether a reprofiling's row holds readings from before the reprofiling."""
        own = {at: (loss_m, entry) for at, loss_m in enumerate(entry.loss_m) if loss_m is not None}
        if self._used(entry) <= _AS_NEW or self._shrunk(entry, max_losses) is not None:
            return False
        return bool(max_losses) if following is entry else self._shrunk(following, own) is not None
