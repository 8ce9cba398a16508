"""What a train's motor and service brake can do on its route."""

from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise
from math import copysign, inf, sqrt

from railloop.models.maglev.machines import Train
from railloop.models.maglev.route import Hop, Route, plan_hop
from railloop.models.vehicle import GRAVITY_M_PER_S2

MAX_LOAD = 2.0  # times the configured mass: assumed until the train has been weighed
MIN_ACCELERATION_M_PER_S2 = 0.02  # no reference is gentler, unless the route asks for it
PLANNED_SHARE = 0.9  # of each force. The rest is for the law, and for what the model lacks
_RATE_SHARE = 0.4  # of the motor's rate: the law needs the rest, and in a stop the force must fade quickly
_SAMPLES = 32


class _Profile:
    """A height along the route, in straight pieces, and level beyond them."""

    def __init__(self, places_m: list[float], heights_m: list[float]) -> None:
        pieces = list(zip(pairwise(places_m), pairwise(heights_m), strict=True))
        self._places_m = places_m
        self._heights_m = heights_m
        self._slopes = [0.0, *((h1 - h0) / (x1 - x0) for (x0, x1), (h0, h1) in pieces), 0.0]
        self._areas_m2 = [0.0, *accumulate((h0 + h1) / 2 * (x1 - x0) for (x0, x1), (h0, h1) in pieces)]

    def at(self, place_m: float) -> tuple[float, float]:
        """Return the height, and its integral."""
        piece = bisect_right(self._places_m, place_m)
        index = max(0, piece - 1)
        run_m = place_m - self._places_m[index]
        rise_m = self._slopes[piece] * run_m
        height_m = self._heights_m[index]
        return height_m + rise_m, self._areas_m2[index] + (height_m + rise_m / 2) * run_m

    def slopes(self, low_m: float, high_m: float) -> list[float]:
        return self._slopes[bisect_right(self._places_m, low_m) : bisect_left(self._places_m, high_m) + 1]


class Capability:
    """Plans hops that the motor can follow, and from any point of which the brake stops before the end.

    A `load` is the true mass over the configured one.
    """

    def __init__(self, train: Train, route: Route) -> None:
        self.train = train
        self._route = route
        self._length_m = train.cars * train.car_length_m
        self._heights = _Profile(*route.heights())
        self._losses = _Profile(*route.losses())

    def gravity_m_per_s2(self, front_m: float) -> float:
        """Return what the gradients under the train take from its acceleration."""
        rise_m = self._heights.at(front_m)[0] - self._heights.at(front_m - self._length_m)[0]
        return GRAVITY_M_PER_S2 * rise_m / self._length_m

    def rollback_m(self, front_m: float) -> float:
        """Return about how far it rolls back here, between the brake's release and the motor's full hold."""
        jerk = self.train.force_rate_n_per_s / self.train.mass_kg
        return 1.5 * max(0.0, self.gravity_m_per_s2(front_m)) ** 3 / jerk**2

    def plan(self, from_m: float, to_m: float, top_m_per_s: float, load: float) -> Hop:
        route = self._route
        train = self.train
        top_m_per_s = self._reachable_m_per_s(from_m, to_m, top_m_per_s)
        descent = -min(self._climbs(from_m, to_m))
        motor_braking = PLANNED_SHARE * train.force_limit_n / (load * train.mass_kg)
        braking = min(
            motor_braking - GRAVITY_M_PER_S2 * descent,
            self.braking_m_per_s2(from_m, to_m, top_m_per_s, load, PLANNED_SHARE),
        )
        acceleration = self.acceleration_m_per_s2(from_m, to_m, top_m_per_s)
        return plan_hop(
            from_m,
            to_m,
            top_m_per_s,
            min(route.acceleration_m_per_s2, max(MIN_ACCELERATION_M_PER_S2, acceleration)),
            min(route.jerk_m_per_s3, _RATE_SHARE * train.force_rate_n_per_s / train.mass_kg),
            min(route.acceleration_m_per_s2, max(MIN_ACCELERATION_M_PER_S2, braking)),
        )

    def acceleration_m_per_s2(self, from_m: float, to_m: float, top_m_per_s: float) -> float:
        """Return what the motor has left at top speed, on the worst climb and in the worst curve."""
        train = self.train
        top_m_per_s = self._reachable_m_per_s(from_m, to_m, top_m_per_s)
        share = max(self._climbs(from_m, to_m)) + max(self._losses.slopes(*self._covered_m(from_m, to_m)))
        spare_n = PLANNED_SHARE * train.force_limit_n - train.air_drag_n(top_m_per_s)
        return spare_n / train.mass_kg - train.drag_m_per_s2() - GRAVITY_M_PER_S2 * share

    def braking_m_per_s2(
        self, from_m: float, to_m: float, top_m_per_s: float, load: float, share: float = 1.0
    ) -> float:
        """Return the largest b for which the brake stops the train in time wherever v² ≤ 2 b × distance.

        It is a balance of energy, so a descent counts by its share of the remaining distance.
        """
        train = self.train
        level = share * (train.brake_n / (load * train.mass_kg) + train.drag_m_per_s2(load))
        lowest = level + copysign(1.0, to_m - from_m) * self.gravity_m_per_s2(to_m)
        end_m = self._mean_height_m(to_m)
        for sample in range(1, _SAMPLES + 1) if abs(to_m - from_m) > 1e-3 else ():
            way_m = (to_m - from_m) * (sample / _SAMPLES) ** 2
            energy = level * abs(way_m) + GRAVITY_M_PER_S2 * (end_m - self._mean_height_m(to_m - way_m))
            lowest = min(lowest, energy / abs(way_m) if 2 * energy < top_m_per_s**2 else inf)
        return max(MIN_ACCELERATION_M_PER_S2, lowest)

    def _reachable_m_per_s(self, from_m: float, to_m: float, top_m_per_s: float) -> float:
        return min(top_m_per_s, sqrt(abs(to_m - from_m) * self._route.acceleration_m_per_s2))

    def _covered_m(self, from_m: float, to_m: float) -> tuple[float, float]:
        return min(from_m, to_m) - self._length_m, max(from_m, to_m)

    def _climbs(self, from_m: float, to_m: float) -> list[float]:
        direction = copysign(1.0, to_m - from_m)
        return [direction * slope for slope in self._heights.slopes(*self._covered_m(from_m, to_m))]

    def _mean_height_m(self, front_m: float) -> float:
        return (self._heights.at(front_m)[1] - self._heights.at(front_m - self._length_m)[1]) / self._length_m
