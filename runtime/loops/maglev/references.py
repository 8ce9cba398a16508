"""Where the machine should be at each moment, and what the operator has asked of it."""

from bisect import bisect_right
from dataclasses import dataclass
from math import inf, isnan, nan

from railloop.models.maglev.machines import benchmark_reference
from railloop.models.maglev.route import Hop, Route, Stop, reference_at
from railloop.runtime.core.loop import Order
from railloop.runtime.core.snapshot import Stateful, state_field
from railloop.runtime.loops.maglev.capability import MAX_LOAD, Capability

Reference = tuple[float, float, float]
_TARGET_DWELL_S = Stop.model_fields["dwell_s"].default
_REPLANNING_S = 0.15  # before the acceleration ends; longer than a pause between ticks


@dataclass
class SineReference(Stateful):
    """The benchmark's reference, sin t. It has no end, and nothing to set."""

    departs_s: float = state_field("departs_s", inf)
    origin_m: float = state_field("origin_m", 0.0)  # the position at no travel
    position_known: bool = state_field("position_known", True)
    stops_made: int = state_field("stops_made", 0)
    finished: bool = state_field("finished", False)
    # Until the train has reached it, each run goes there and not along the stops.
    target_m: float = state_field("target_m", nan)

    def refusal(self, order: Order, under_way: bool) -> str | None:
        return f"The benchmark follows sin t, and takes no {order.kind}."

    def apply_order(self, order: Order, travel_m: float) -> None: ...

    def lose_position(self) -> None: ...

    def obstacle(self, position_m: float) -> str | None:
        """Return why it cannot start from here."""
        return None

    def standby_reference(self, position_m: float) -> Reference:
        return benchmark_reference(0.0)

    def begin(self, position_m: float, departs_s: float) -> None:
        self.departs_s = departs_s

    def reference(self, now_s: float) -> Reference:
        return benchmark_reference(now_s - self.departs_s)


@dataclass(kw_only=True)
class RouteReference(SineReference):
    """A train's reference. Each start plans from where it stands. A reset keeps the operator's settings."""

    route: Route
    capability: Capability
    barrier_m: float
    top_m_per_s: float = state_field("top_m_per_s", inf)
    hop: Hop = state_field("hop", ())
    leaves_s: float = state_field("leaves_s", inf)  # the end of the dwell after this hop
    next_stop: int = state_field("next_stop", 0)
    wants_load: bool = state_field("wants_load", False)  # until then, the hop brakes for the heaviest
    braking_m_per_s2: float = state_field("braking_m_per_s2", inf)  # what the brake gives on this hop

    def __post_init__(self) -> None:
        self._places_m = [stop.at_m for stop in self.route.stops]
        self.origin_m = self.route.start_m or 0.0

    def refusal(self, order: Order, under_way: bool) -> str | None:
        route = self.route
        if order.kind == "jog":
            return "A train does not jog. Give it a place with `railloop ctl target`, then start."
        if under_way:
            return "It is under way, and its reference is fixed. Stop it first."
        if order.kind == "speed" and not 0.01 <= order.value <= route.speed_limit_m_per_s:
            return f"The speed must be from 0.01 to the route's limit, {route.speed_limit_m_per_s:g} m/s."
        if order.kind != "speed" and not 0 <= order.value <= route.length_m:
            return f"The position must be from 0 to {route.length_m:g} m."
        return None

    def apply_order(self, order: Order, travel_m: float) -> None:
        if order.kind == "speed":
            self.top_m_per_s = order.value
        elif order.kind == "target":
            self.target_m = order.value
        elif order.kind == "zero":
            self.origin_m = order.value - travel_m
            self.position_known = True
        elif order.kind == "forget_position":
            self.lose_position()

    def lose_position(self) -> None:
        self.position_known = False

    def obstacle(self, position_m: float) -> str | None:
        if not self.position_known:
            return "Its position is unknown. Tell it with `railloop ctl zero`."
        if isnan(self.target_m) and position_m + self.barrier_m >= self.route.length_m:
            return "It is at the end of the route. Send it back with `railloop ctl target 0`."
        return None

    def standby_reference(self, position_m: float) -> Reference:
        return position_m, 0.0, 0.0

    def begin(self, position_m: float, departs_s: float) -> None:
        self.stops_made = 0
        self.finished = False
        if isnan(self.target_m):
            self.next_stop = bisect_right(self._places_m, position_m + self.barrier_m)
            self._plan_next_stop(position_m, departs_s)
        else:
            self._plan(position_m, self.target_m, _TARGET_DWELL_S, departs_s)
            self.next_stop = len(self._places_m)

    def reference(self, now_s: float) -> Reference:
        if now_s >= self.leaves_s:
            self.stops_made += 1
            if self.next_stop < len(self._places_m):
                self._plan_next_stop(self.hop[-1][1], now_s)
            else:
                self.finished = True
                self.leaves_s = inf
                self.target_m = nan
        return reference_at(self.hop, now_s - self.departs_s)

    def offer_load(self, load: float, now_s: float) -> None:
        """Plan the hop again for the weighed load, just before its acceleration ends.

        Up to there, a hop that brakes harder is the same hop, so the reference makes no jump.
        """
        hop = self.hop
        left_s = self.departs_s + hop[2][0] - now_s
        if left_s < _REPLANNING_S:
            self.wants_load = False
            if left_s > 0:
                dwell_s = self.leaves_s - self.departs_s - hop[-1][0]
                self._plan(hop[0][1], hop[-1][1], dwell_s, self.departs_s, load)

    def _plan_next_stop(self, from_m: float, departs_s: float) -> None:
        stop = self.route.stops[self.next_stop]
        self.next_stop += 1
        self._plan(from_m, stop.at_m, stop.dwell_s, departs_s)

    def _plan(
        self, from_m: float, to_m: float, dwell_s: float, departs_s: float, load: float | None = None
    ) -> None:
        top_m_per_s = min(self.top_m_per_s, self.route.speed_limit_m_per_s)
        self.hop = self.capability.plan(from_m, to_m, top_m_per_s, min(load or inf, MAX_LOAD))
        self.braking_m_per_s2 = self.capability.braking_m_per_s2(from_m, to_m, top_m_per_s, load or 1.0)
        self.wants_load = load is None and len(self.hop) > 1
        self.departs_s = departs_s
        self.leaves_s = departs_s + self.hop[-1][0] + dwell_s
