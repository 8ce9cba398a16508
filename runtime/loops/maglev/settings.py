"""The maglev loop's safety limits."""

from dataclasses import dataclass
from math import hypot, inf

from pydantic import Field

from railloop.models.maglev.machines import Machine, Train
from railloop.models.maglev.route import Route
from railloop.models.settings import Settings
from railloop.models.vehicle import GRAVITY_M_PER_S2

SIGMAS = 8  # noise never goes this far
LOOK_AHEAD_S = 0.6  # a train's motor needs about this long to reverse its force
_EPSILON_S = 1e-6
_SPEED_ZERO_M_PER_S = 0.01
_MIN_BRAKING_M_PER_S2 = 0.05


class Safety(Settings):
    """The `safety` section of a maglev config."""

    barrier_m: float = Field(0.1, ge=1e-4, le=100, description="kb: at this error the brake is applied")
    hand_over_share: float = Field(
        0.5, gt=0, le=1, description="of the barrier: on a train, the fallback takes over there; 1 is never"
    )
    max_age_s: float = Field(0.05, ge=0.01, le=0.5, description="an older sample is a stop")
    max_tick_gap_s: float = Field(0.1, ge=0.01, le=10, description="a longer pause between ticks is a stop")
    scale_tolerance: float = Field(
        0.0, ge=0, le=0.1, description="of the travel: position and speed may part by this much, unchecked"
    )


@dataclass(frozen=True)
class Limits:
    """The settings worked out for a machine and route. The defaults are the benchmark's."""

    barrier_m: float
    max_age_s: float
    max_tick_gap_s: float
    drift_m: float  # between the travel that is measured and the travel that the speed adds up to
    scale_tolerance: float
    position_noise_m: float
    speed_noise_m_per_s: float
    speed_zero_m_per_s: float = 0.0  # the largest that is learnt
    force_limit_n: float = inf
    hand_over_m: float = inf
    speed_jump_m_per_s: float = inf
    acceleration_m_per_s2: float = inf
    braking_m_per_s2: float = inf  # on the steepest descent
    gravity_m_per_s2: float = 0.0  # there
    rest_m: float = inf
    rest_m_per_s: float = inf

    @classmethod
    def of(cls, safety: Safety, machine: Machine, route: Route, *, speed_sensor: bool = True) -> "Limits":
        """With no `speed_sensor`, the speed comes from an encoder, and has no error at rest."""
        barrier_m = safety.barrier_m
        share = safety.hand_over_share
        shared = (
            barrier_m,
            safety.max_age_s + _EPSILON_S,
            safety.max_tick_gap_s + _EPSILON_S,
            max(barrier_m / 2, SIGMAS * (machine.position_noise_m + machine.speed_noise_m_per_s / 10)),
            safety.scale_tolerance,
            machine.position_noise_m,
            machine.speed_noise_m_per_s,
        )
        if not isinstance(machine, Train):
            return cls(*shared)
        noise_m = hypot(machine.position_noise_m, LOOK_AHEAD_S * machine.speed_noise_m_per_s)
        return cls(
            *shared,
            speed_zero_m_per_s=_SPEED_ZERO_M_PER_S if speed_sensor else 0.0,
            force_limit_n=machine.force_limit_n,
            hand_over_m=max(barrier_m * share, SIGMAS * noise_m) if share < 1 else inf,
            speed_jump_m_per_s=0.2 + 2 * SIGMAS * machine.speed_noise_m_per_s,
            acceleration_m_per_s2=2 * (machine.force_limit_n + machine.brake_n) / machine.mass_kg,
            braking_m_per_s2=machine.brake_n / machine.mass_kg - GRAVITY_M_PER_S2 * route.steepest,
            gravity_m_per_s2=GRAVITY_M_PER_S2 * route.steepest,
            rest_m=2e-3 + 2 * SIGMAS * machine.position_noise_m,  # between two samples
            rest_m_per_s=0.01 + SIGMAS * machine.speed_noise_m_per_s,
        )

    def stopping_s(self, speed_m_per_s: float, load: float = 1.0) -> float:
        """Return ample time to brake at `load` times the mass, even if the train is still being pushed."""
        loaded = (self.braking_m_per_s2 + self.gravity_m_per_s2) / load - self.gravity_m_per_s2
        braking = max(loaded, min(self.braking_m_per_s2, _MIN_BRAKING_M_PER_S2))
        return 1.5 * (abs(speed_m_per_s) + 1.0) / braking + 2.0
