"""Judges how well the wheelsets are steered."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from railloop.runtime.core.loop import Trip
from railloop.runtime.core.snapshot import Stateful, state_field
from railloop.runtime.loops.steering import rules
from railloop.runtime.loops.steering.curvature import Curvature
from railloop.runtime.loops.steering.observer import FRONT_Y, FRONT_YAW, REAR_Y, REAR_YAW, SPEED
from railloop.runtime.loops.steering.settings import Limits

_OSCILLATION_MEMORY_S = 0.2
_LOOK_AHEAD_S = 0.1
_BEARABLE_NOISE = 1.6  # times the configured; with more, a sound law's torque looks like oscillation


class Imperfections(NamedTuple):
    """What has been learned of the profilers. No policy is to blame for it."""

    yaw_zeros_rad: Sequence[float]
    noise_ratio: float
    extra_noise_m: float


@dataclass
class PolicyWatchdog(Stateful):
    limits: Limits
    nearest_m: tuple[float, float] = state_field(
        "nearest_m", (inf, inf)
    )  # each wheelset's least offset on this run
    requested_nm: Sequence[float] = state_field("requested_nm", ())
    mean_change_nm: float = state_field("mean_change_nm", 0.0)
    # What each wheelset reads when it is centred and radial, and how uncertain that offset is.
    chords_m: Sequence[float] = state_field("chords_m", (0.0, 0.0))
    yaw_zeros_rad: Sequence[float] = state_field("yaw_zeros_rad", (0.0, 0.0))
    spreads_m: Sequence[float] = state_field("spreads_m", (0.0, 0.0))
    noise_allowance: float = state_field("noise_allowance", 1.0)  # a factor on the limit of oscillation

    def update(self, inputs: Sequence[float], moving: bool) -> None:
        front_m, rear_m = self.nearest_m if moving else (inf, inf)
        # No policy is to blame for how the vehicle was put down. Once it has come in, that no longer matters.
        if max(front_m, rear_m) > self.limits.lateral_limit_m / 2:
            now_front_m, now_rear_m = map(max, self.offsets_m(inputs), self.headings_m(inputs))
            self.nearest_m = min(front_m, now_front_m), min(rear_m, now_rear_m)

    def expect(self, curves: Sequence[Curvature], profilers: Imperfections) -> None:
        chord_m2 = self.limits.chord_m2
        front, rear = curves
        self.chords_m = chord_m2 * front.middle_per_m, chord_m2 * rear.middle_per_m
        self.spreads_m = [chord_m2 * curve.spread_per_m + profilers.extra_noise_m for curve in curves]
        self.yaw_zeros_rad = profilers.yaw_zeros_rad
        self.noise_allowance = max(profilers.noise_ratio / _BEARABLE_NOISE, 1.0)

    def offsets_m(self, inputs: Sequence[float]) -> tuple[float, float]:
        """Return how far each wheelset is off centre, at least."""
        return self._off_centre_m(inputs[FRONT_Y], inputs[REAR_Y])

    def headings_m(self, inputs: Sequence[float]) -> tuple[float, float]:
        """The same, a little further on: yaw shows where a wheelset is going before its offset does."""
        ahead_m = min(inputs[SPEED] * _LOOK_AHEAD_S, self.limits.look_ahead_m)
        front_rad, rear_rad = self.yaw_zeros_rad
        return self._off_centre_m(
            inputs[FRONT_Y] + ahead_m * (inputs[FRONT_YAW] - front_rad),
            inputs[REAR_Y] + ahead_m * (inputs[REAR_YAW] - rear_rad),
        )

    def _off_centre_m(self, front_m: float, rear_m: float) -> tuple[float, float]:
        chords_m = self.chords_m
        spreads_m = self.spreads_m
        front_m = abs(front_m - chords_m[0]) - spreads_m[0]
        rear_m = abs(rear_m - chords_m[1]) - spreads_m[1]
        return 0.0 if front_m < 0 else front_m, 0.0 if rear_m < 0 else rear_m  # NaN stays

    def excuse(self, requested_nm: Sequence[float]) -> None:
        """Do not count the change to this request."""
        self.requested_nm = requested_nm

    def forget_policy(self) -> None:
        self.requested_nm, self.mean_change_nm = (), 0.0

    def flange_reached(self, inputs: Sequence[float]) -> Trip | None:
        return rules.off_centre(
            "flange_reached", self.offsets_m(inputs), self.nearest_m, self.limits.flange_clearance_m
        )

    def lateral_limit(self, inputs: Sequence[float]) -> Trip | None:
        y_m = self.headings_m(inputs)
        return rules.off_centre("lateral_limit", y_m, self.nearest_m, self.limits.lateral_limit_m)

    def stray(self, inputs: Sequence[float]) -> float:
        """Return the worse wheelset's share of the lateral limit."""
        return max(self.headings_m(inputs)) / self.limits.lateral_limit_m

    def oscillation(self, requested_nm: Sequence[float]) -> Trip | None:
        front_nm, rear_nm = self.requested_nm or requested_nm
        change_nm = max(abs(requested_nm[0] - front_nm), abs(requested_nm[1] - rear_nm))
        change_nm = min(change_nm, self.limits.torque_limit_nm)  # one wild request is for the torque limit
        self.mean_change_nm += (change_nm - self.mean_change_nm) * self.limits.tick_s / _OSCILLATION_MEMORY_S
        self.requested_nm = requested_nm
        return rules.policy_oscillates(self.mean_change_nm, self.limits, self.noise_allowance)
