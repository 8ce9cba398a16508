"""Decides which samples to believe. A rejected one becomes NaN, and its device's outage grows."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isfinite, nan
from typing import ClassVar

from railloop.models.steering.devices import ENCODERS, PROFILERS, WHEELS
from railloop.models.vehicle import Vehicle
from railloop.runtime.core.loop import Trip
from railloop.runtime.core.snapshot import Stateful, state_field
from railloop.runtime.loops.steering.measured import Measured
from railloop.runtime.loops.steering.settings import Limits

_CAUSES = {
    "stale_sample": "sends nothing new",
    "no_rail": "shows no rail",
    "not_finite": "sends values that are not numbers",
    "frozen_sample": "repeats one value",
    "jumping_sample": "jumped further than the vehicle can move",
    "implausible_sample": "disagrees with the vehicle's speed",
    "drive_mismatch": "does not deliver the torque asked of it",
    "drive_fault": "reports a fault, or has switched off",
}
RULES = tuple(_CAUSES)
_LATCHED = ("drive_fault", "drive_mismatch")
MAX_AGE_TICKS = 3.001
_DRIFT_M_PER_S = 0.01  # sideways, while torque is held
MOVING_M_PER_S = 0.1
_UNSEEN_M_PER_S = 0.2  # of traction with no answer: the encoders are frozen, or the vehicle is held
_MISMATCH_SHARE = 0.25  # of the torque limit
_WHEEL_JUMP_M_PER_S = 0.2  # full torque changes a wheel's speed by under half of this in a tick
_WHEEL_SPREAD = 0.05  # of the speed, as in a curve of 20 half gauges' radius
_POINT_REPEAT_S = 0.2
_NO_FLAWS = (None,) * 4


def allowed_repeat_s(vehicle: Vehicle, is_point_sensor: bool) -> float:
    """A fit of a noisy scan never gives the same value twice, but a sensor of whole counts often does."""
    if not vehicle.profiler_noise_m:
        return inf
    return _POINT_REPEAT_S if is_point_sensor else 0.0


@dataclass
class _SampleValidator(Stateful):
    names: ClassVar[tuple[str, ...]]
    limits: Limits
    good_at_s: Sequence[float] = state_field("good_at_s", (inf,) * 4)
    flaws: Sequence[str | None] = state_field(
        "flaws", _NO_FLAWS
    )  # the rule that rejects each device's sample

    def lasting_fault(self, now_s: float) -> Trip | None:
        for name, flaw in zip(self.names, self._lasting_flaws(now_s), strict=True):
            if flaw:
                return Trip(flaw, f"{name} {_CAUSES[flaw]}")
        return None

    def _lasting_flaws(self, now_s: float) -> list[str | None]:
        return [
            flaw if now_s - good_at_s >= self.limits.max_sample_gap_s or flaw in _LATCHED else None
            for flaw, good_at_s in zip(self.flaws, self.good_at_s, strict=True)
        ]

    def _judge(self, flaws: Sequence[str | None], stamps_s: Sequence[float], now_s: float) -> None:
        self.flaws = flaws
        if any(flaws):
            # A device that has never been good is timed from now.
            stamps_s = [
                min(last_s, now_s) if flaw else stamp_s
                for flaw, stamp_s, last_s in zip(flaws, stamps_s, self.good_at_s, strict=True)
            ]
        self.good_at_s = stamps_s


@dataclass(kw_only=True)
class ProfilerValidator(_SampleValidator):
    repeats_s: Sequence[float]  # how long each may give exactly one value
    changed_at_s: Sequence[float] = state_field("changed_at_s", (inf,) * 4)
    seen_m: Sequence[float] = state_field("seen_m", (nan,) * 4)
    good_m: Sequence[float] = state_field("good_m", (nan,) * 4)
    rates_m_per_s: Sequence[float] = state_field("rates_m_per_s", (0.0,) * 4)
    names = PROFILERS

    def screen(self, measured: Measured, now_s: float, moving: bool, speed_m_per_s: float) -> list[float]:
        """Return the rail offsets. At rest the vehicle may be moved by hand, so nothing is a jump."""
        offsets_m, stamps_s = measured.rail_offset_m, measured.scan_at_s
        changed_at_s, rolling = list(self.changed_at_s), abs(speed_m_per_s) > MOVING_M_PER_S
        believed_m, good_m, rates = list(offsets_m), list(self.good_m), list(self.rates_m_per_s)
        flaws: list[str | None] = [None] * 4
        oldest_s = now_s - MAX_AGE_TICKS * self.limits.tick_s
        for index in range(4):
            offset_m, stamp_s = offsets_m[index], stamps_s[index]
            step_m, gap_s = offset_m - good_m[index], stamp_s - self.good_at_s[index]
            # A point sensor's whole counts do stand still at rest.
            if offset_m != self.seen_m[index] or (self.repeats_s[index] and not rolling):
                changed_at_s[index] = stamp_s
            if not stamp_s >= oldest_s:
                flaws[index] = "stale_sample"
            elif not isfinite(offset_m):
                flaws[index] = "no_rail"
            elif stamp_s - changed_at_s[index] > self.repeats_s[index]:
                flaws[index] = "frozen_sample"
            elif (
                moving
                and abs(step_m) > self.limits.offset_jump_m
                and self._jumps(step_m, rates[index], gap_s)
            ):
                flaws[index] = "jumping_sample"
            else:
                good_m[index] = offset_m
                if gap_s > 0 and step_m == step_m:
                    rates[index] = step_m / max(gap_s, self.limits.tick_s)
                continue
            believed_m[index] = nan
        self.seen_m, self.changed_at_s, self.good_m, self.rates_m_per_s = (
            offsets_m,
            changed_at_s,
            good_m,
            rates,
        )
        self._judge(flaws, stamps_s, now_s)
        return believed_m

    def _jumps(self, step_m: float, rate_m_per_s: float, gap_s: float) -> bool:
        """Tell whether a step is far outside standing still and going on as before."""
        gap_s = min(gap_s, self.limits.max_sample_gap_s)  # or a lasting offset would come to be believed
        reach_m, onward_m = self.limits.offset_jump_m + _DRIFT_M_PER_S * gap_s, rate_m_per_s * gap_s
        return not min(onward_m, 0.0) - reach_m <= step_m <= max(onward_m, 0.0) + reach_m


@dataclass(kw_only=True)
class EncoderValidator(_SampleValidator):
    wheel_radius_m: float
    names = ENCODERS

    def screen(
        self,
        measured: Measured,
        speeds: Sequence[float],
        last_m_per_s: float,
        unseen_m_per_s: float,
        now_s: float,
        slipping: Sequence[float] = (0,) * 4,
    ) -> list[float]:
        """Return the wheel speeds, judged against the vehicle's last speed unless it is NaN or they slip."""
        stamps_s, believed = measured.angle_at_s, list(speeds)
        flaws: list[str | None] = [None] * 4
        oldest_s = now_s - MAX_AGE_TICKS * self.limits.tick_s
        expected = last_m_per_s / self.wheel_radius_m
        tolerance = _WHEEL_JUMP_M_PER_S / self.wheel_radius_m + _WHEEL_SPREAD * abs(expected)
        for index in range(4):
            speed = speeds[index]
            if not stamps_s[index] >= oldest_s:
                flaws[index] = "stale_sample"
            elif not isfinite(speed):
                flaws[index] = "not_finite"
            elif speed == 0.0 and (
                abs(last_m_per_s) > MOVING_M_PER_S or abs(unseen_m_per_s) > _UNSEEN_M_PER_S
            ):
                flaws[index] = "frozen_sample"
            elif abs(speed - expected) > tolerance and not slipping[index]:
                flaws[index] = "implausible_sample"
            else:
                continue
            believed[index] = nan
        self._judge(flaws, stamps_s, now_s)
        return believed


@dataclass(kw_only=True)
class DriveValidator(_SampleValidator):
    lag_s: float  # from a command to its torque
    commands: Sequence[Sequence[float]] = state_field("commands", ((0.0,) * 4,))  # the newest first
    matched_at_s: Sequence[float] = state_field("matched_at_s", (inf,) * 4)
    names = WHEELS

    def __post_init__(self) -> None:
        self._commands_kept = round(self.lag_s / self.limits.tick_s + MAX_AGE_TICKS) + 1

    def flawed_axles(self) -> tuple[bool, bool]:
        return any(self.flaws[:2]), any(self.flaws[2:])

    def no_axle_left(self, now_s: float) -> bool:
        flaws = self._lasting_flaws(now_s)
        return any(flaws[:2]) and any(flaws[2:])

    def expect(self, command: Sequence[float]) -> None:
        self.commands = (command, *self.commands[: self._commands_kept - 1])

    def screen(self, measured: Measured, now_s: float, in_use: bool) -> None:
        """A drive that has faulted in use stays out for the rest of the run."""
        stamps_s, torques_nm, matched_at_s = measured.drive_at_s, measured.torque_nm, [now_s] * 4
        flaws: list[str | None] = [None] * 4
        oldest_s, tolerance_nm = (
            now_s - MAX_AGE_TICKS * self.limits.tick_s,
            _MISMATCH_SHARE * self.limits.torque_limit_nm,
        )
        for index in range(4):
            if self.flaws[index] in _LATCHED:
                flaws[index] = self.flaws[index]
            elif not stamps_s[index] >= oldest_s:
                flaws[index] = "stale_sample"
            elif in_use and (measured.drive_faulted[index] or not measured.drive_enabled[index]):
                flaws[index] = "drive_fault"
            elif not isfinite(torques_nm[index]):
                flaws[index] = "not_finite"
            elif in_use and abs(torques_nm[index] - self.commands[0][index]) > tolerance_nm:
                asked_nm = [command[index] for command in self.commands]
                if not min(asked_nm) - tolerance_nm <= torques_nm[index] <= max(asked_nm) + tolerance_nm:
                    matched_at_s[index] = min(self.matched_at_s[index], now_s)
                    if now_s - matched_at_s[index] >= self.limits.max_sample_gap_s:
                        flaws[index] = "drive_mismatch"
        self.matched_at_s = matched_at_s
        self._judge(flaws, stamps_s, now_s)
