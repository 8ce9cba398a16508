"""Finds harm in a maglev run."""

from collections.abc import Sequence
from math import inf, isfinite, nan
from operator import itemgetter

from railloop.models.maglev.route import Route
from railloop.runtime.core.harm import HarmMonitor
from railloop.runtime.core.listeners import Summary
from railloop.runtime.core.loop import State
from railloop.runtime.loops.maglev.settings import Limits

_TRUE = ("true_position_m", "true_speed_m_per_s")
_MEASURED = ("status_position_m", "measured_speed_m_per_s")
_OTHERS = ("time_s", "clock_s", "state", "status_reference_m", "measured_travel_at_s", "measured_speed_at_s")
_OVERSPEED_SHARE = 0.02
_CATCHING_UP_S = 1.0  # a train may make up a whole barrier in this time
_MEASURED_OVERSPEED_S = 0.05  # a shorter one is the sensor's
_TRUE_REST_M_PER_S = 0.01


class MaglevHarm(HarmMonitor):
    """Reports each kind of harm. The benchmark has no route or brake, so it can only break its barrier."""

    def __init__(self, columns: Sequence[str], limits: Limits, route: Route | None, *, truth: bool) -> None:
        super().__init__()
        self._pick = itemgetter(*map(columns.index, (*_OTHERS, *(_TRUE if truth else _MEASURED))))
        self._limits = limits
        self._route = route
        self._truth = truth
        self.begin("")

    def begin(self, label: str) -> None:
        super().begin(label)
        self._last_speed = 0.0  # once it counts as stopped
        self._fast_since_s = inf
        self._beyond_m = 0.0

    def tick(self, row: Sequence[float]) -> None:
        time_s, clock_s, state, reference_m, travel_at_s, speed_at_s, position_m, speed = self._pick(row)
        barrier_m = self._limits.barrier_m
        if not self._truth and not speed_at_s >= clock_s - self._limits.max_age_s:
            speed = nan
        if not self._truth and not (travel_at_s >= clock_s - self._limits.max_age_s and isfinite(speed)):
            position_m = nan  # earlier releases carried it on from stale samples
        if abs(position_m - reference_m) >= barrier_m:
            self.report(
                "barrier_broken", f"{barrier_m * 1e3:g} mm or more off the reference at {time_s:.2f} s"
            )
        if (route := self._route) is None:
            return
        self._last_speed = abs(speed) if state == State.STOPPED else 0.0
        if (beyond_m := max(position_m - route.length_m, -position_m)) > max(barrier_m, self._beyond_m):
            self._beyond_m = beyond_m
            end = "end" if position_m > 0 else "start"
            self.harms["past_the_end"] = f"{beyond_m:.2f} m past the route's {end} at {time_s:.2f} s"
        limit = route.speed_limit_m_per_s
        fast = abs(speed) > (1 + _OVERSPEED_SHARE) * limit + barrier_m / _CATCHING_UP_S
        self._fast_since_s = min(self._fast_since_s, time_s) if fast else inf
        if time_s - self._fast_since_s >= (0.0 if self._truth else _MEASURED_OVERSPEED_S):
            self.report("overspeed", f"{abs(speed):.2f} m/s at {time_s:.2f} s, against a limit of {limit:g}")

    def end(self, summary: Summary) -> None:
        if self._last_speed > (_TRUE_REST_M_PER_S if self._truth else self._limits.rest_m_per_s):
            self.report("still_moving", f"{self._last_speed:.2f} m/s at the end of the stop")
        super().end(summary)
