"""A maglev line as users describe it, and the jerk-limited reference from one place on it to another."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from math import copysign, sqrt
from operator import itemgetter

from pydantic import Field, model_validator

from railloop.models.settings import Settings

MAX_ENTRIES = 10_000
_BISECTIONS = 45
_START = itemgetter(0)  # of a phase
_CURVE_M = 0.6  # Eq. 8: over the radius, it is a share of the weight
_TUNNEL_PER_M = 0.13e-6  # Eq. 9: times the tunnel's length, likewise

# Each phase is its start's time, position, speed and acceleration, and its jerk. The last one is rest.
Hop = Sequence[Sequence[float]]


class Stretch(Settings):
    """A part of the route."""

    from_m: float = Field(ge=-1e7, le=1e7, description="along the route")
    to_m: float = Field(ge=-1e7, le=1e7, description="along the route")

    @model_validator(mode="after")
    def _check(self) -> "Stretch":
        if self.to_m <= self.from_m:
            raise ValueError("to_m must lie beyond from_m")
        return self


class Gradient(Stretch):
    """A part of the route that climbs or descends."""

    per_mille: float = Field(ge=-200, le=200, description="positive climbs")


class Curve(Stretch):
    """A curved part of the route."""

    radius_m: float = Field(ge=10, le=1e7, description="either way")


class Stop(Settings):
    """A place where the train halts."""

    at_m: float = Field(gt=0, le=1e7, description="where the train's front comes to rest")
    dwell_s: float = Field(5.0, ge=0, le=1e5, description="the motor holds it there for this long")


class Route(Settings):
    """The line, and the limits on the reference along it."""

    stops: list[Stop] = Field(
        default_factory=lambda: [Stop(at_m=5000)],
        min_length=1,
        max_length=MAX_ENTRIES,
        description="in order; the route runs from 0 to the last",
    )
    start_m: float | None = Field(
        None, ge=0, description="where its front stands at first; by default 0, or unknown with real devices"
    )
    speed_limit_m_per_s: float = Field(50.0, ge=0.01, le=200, description="the reference's top speed")
    acceleration_m_per_s2: float = Field(
        0.8, ge=0.001, le=20, description="its most, either way; less if the motor or brake needs it"
    )
    jerk_m_per_s3: float = Field(0.4, ge=0.001, le=1000, description="its most; less if the motor needs it")
    gradients: list[Gradient] = Field(
        default_factory=list, max_length=MAX_ENTRIES, description="each {from_m, to_m, per_mille}"
    )
    curves: list[Curve] = Field(
        default_factory=list, max_length=MAX_ENTRIES, description="each {from_m, to_m, radius_m}"
    )
    tunnels: list[Stretch] = Field(
        default_factory=list, max_length=MAX_ENTRIES, description="each {from_m, to_m}"
    )

    @model_validator(mode="after")
    def _check(self) -> "Route":
        for before, stop in pairwise(self.stops):
            if stop.at_m <= before.at_m:
                raise ValueError(f"the stop at {stop.at_m:g} m follows {before.at_m:g} m. List them in order")
        if (self.start_m or 0.0) >= self.length_m:
            raise ValueError(f"start_m must lie before the last stop, at {self.length_m:g} m")
        for name in ("gradients", "curves", "tunnels"):
            for first, second in pairwise(sorted(getattr(self, name), key=lambda each: each.from_m)):
                if second.from_m < first.to_m:
                    raise ValueError(
                        f"two {name} overlap at {second.from_m:g} m. End one where the next begins"
                    )
        return self

    @property
    def length_m(self) -> float:
        return self.stops[-1].at_m

    @property
    def steepest(self) -> float:
        return max((abs(each.per_mille) for each in self.gradients), default=0.0) / 1000

    def heights(self) -> tuple[list[float], list[float]]:
        """Return places, and the integral of the gradient up to each (Eq. 7)."""
        return _integral((each, each.per_mille / 1000) for each in self.gradients)

    def losses(self) -> tuple[list[float], list[float]]:
        """The same for curves and tunnels, whose resistance is also a share of the weight."""
        curves = ((each, _CURVE_M / each.radius_m) for each in self.curves)
        tunnels = ((each, _TUNNEL_PER_M * (each.to_m - each.from_m)) for each in self.tunnels)
        return _integral((*curves, *tunnels))


def _integral(shares: Iterable[tuple[Stretch, float]]) -> tuple[list[float], list[float]]:
    changes = {0.0: 0.0}
    for stretch, share in shares:
        for place_m, change in ((stretch.from_m, share), (stretch.to_m, -share)):
            changes[place_m] = changes.get(place_m, 0.0) + change
    places_m = sorted(changes)
    slopes = accumulate(changes[place_m] for place_m in places_m)
    rises_m = (slope * (end - start) for (start, end), slope in zip(pairwise(places_m), slopes, strict=False))
    return places_m, list(accumulate(rises_m, initial=0.0))


def _speed_change_s(speed_m_per_s: float, max_m_per_s2: float, jerk: float) -> tuple[float, float, float]:
    """Return how long the acceleration rises, stays and falls, between rest and this speed."""
    ramp_s = min(max_m_per_s2 / jerk, sqrt(speed_m_per_s / jerk))
    return ramp_s, max(0.0, speed_m_per_s / (jerk * ramp_s) - ramp_s), ramp_s


def plan_hop(
    from_m: float,
    to_m: float,
    top_m_per_s: float,
    max_m_per_s2: float,
    jerk: float,
    braking_m_per_s2: float | None = None,
) -> Hop:
    """Return the quickest way from rest to rest within the limits. By default it brakes as it accelerates."""
    if not (distance_m := abs(to_m - from_m)):
        return ((0.0, to_m, 0.0, 0.0, 0.0),)

    def durations_at(speed: float) -> tuple[float, ...]:
        """The cruise, in the middle, is negative if the speed is out of reach."""
        up_s = _speed_change_s(speed, max_m_per_s2, jerk)
        down_s = _speed_change_s(speed, braking_m_per_s2 or max_m_per_s2, jerk)
        return *up_s, distance_m / speed - (sum(up_s) + sum(down_s)) / 2, *down_s

    speed = min(top_m_per_s, (distance_m * sqrt(jerk) / 2) ** (2 / 3))  # what the jerk alone allows
    if durations_at(speed)[3] < 0:
        low, high = 0.0, speed
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (low, middle) if durations_at(middle)[3] < 0 else (middle, high)
        speed = low
    durations_s = durations_at(speed)
    phases, time_s, state = [], 0.0, (from_m, 0.0, 0.0)
    for duration_s, sign in zip(durations_s, (1, 0, -1, 0, -1, 0, 1), strict=True):
        phases.append((time_s, *state, sign * copysign(jerk, to_m - from_m)))
        time_s += duration_s
        state = reference_at(phases, time_s)
    return (*phases, (time_s, to_m, 0.0, 0.0, 0.0))


def reference_at(hop: Hop, time_s: float) -> tuple[float, float, float]:
    """Return position, speed and acceleration. Before its start, a hop is at rest there."""
    if not (begun := bisect_right(hop, time_s, key=_START)):
        return hop[0][1], 0.0, 0.0
    start_s, position_m, speed, acceleration, jerk = hop[begun - 1]
    since_s = time_s - start_s
    return (
        position_m + since_s * (speed + since_s * (acceleration / 2.0 + since_s * jerk / 6.0)),
        speed + since_s * (acceleration + since_s * jerk / 2.0),
        acceleration + since_s * jerk,
    )
