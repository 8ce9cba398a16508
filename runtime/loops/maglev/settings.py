"""The maglev loop's safety limits."""

from dataclasses import dataclass
from math import inf

from pydantic import Field

from railloop.models.maglev import Machine, Train
from railloop.models.maglev_route import Route
from railloop.models.settings import Settings
from railloop.models.vehicle import GRAVITY_M_PER_S2

_SIGMAS = 8  # noise never goes this far
_EPSILON_S = 1e-6


class Safety(Settings):
    barrier_m: float = Field(0.1, ge=1e-4, le=100, description="kb: at this error the brake is applied")
    hand_over_share: float = Field(
        0.5, gt=0, le=1, description="of the barrier: on a train, the fallback takes over there; 1 is never"
    )
    max_age_s: float = Field(0.05, ge=0.01, le=0.5, description="an older sample is a stop")
    max_tick_gap_s: float = Field(0.1, ge=0.01, le=10, description="a longer pause between ticks is a stop")


@dataclass(frozen=True)
class Limits:
    """The settings worked out for a machine and route. The defaults are the benchmark's."""

    barrier_m: float
    age_s: float
    tick_gap_s: float
    drift_m: float  # between the travel that is measured and the travel that the speed adds up to
    force_n: float = inf
    hand_over_m: float = inf
    speed_jump_m_per_s: float = inf
    acceleration_m_per_s2: float = inf
    braking_m_per_s2: float = inf  # on the steepest descent
    rest_m: float = inf
    rest_m_per_s: float = inf

    @classmethod
    def of(cls, safety: Safety, machine: Machine, route: Route) -> "Limits":
        barrier_m, share = safety.barrier_m, safety.hand_over_share
        shared = barrier_m, safety.max_age_s + _EPSILON_S, safety.max_tick_gap_s + _EPSILON_S
        drift_m = max(barrier_m / 2, _SIGMAS * (machine.position_noise_m + machine.speed_noise_m_per_s / 10))
        if not isinstance(machine, Train):
            return cls(*shared, drift_m)
        return cls(
            *shared,
            drift_m,
            force_n=machine.force_limit_n,
            hand_over_m=barrier_m * share if share < 1 else inf,
            speed_jump_m_per_s=0.2 + 2 * _SIGMAS * machine.speed_noise_m_per_s,
            acceleration_m_per_s2=2 * (machine.force_limit_n + machine.brake_n) / machine.mass_kg,
            braking_m_per_s2=machine.brake_n / machine.mass_kg - GRAVITY_M_PER_S2 * route.steepest,
            rest_m=2e-3 + _SIGMAS * machine.position_noise_m,
            rest_m_per_s=0.01 + _SIGMAS * machine.speed_noise_m_per_s,
        )

    def stopping_s(self, speed_m_per_s: float) -> float:
        """Return ample time to brake, even if the train is half again as heavy and still being pushed."""
        return 1.5 * (abs(speed_m_per_s) + 1.0) / self.braking_m_per_s2 + 2.0
