"""Checks a wheelset's two profilers against the physics: its offset changes as its speed times its yaw.

An error in one profiler gives the wheelset a yaw that it does not follow. That false yaw, times the
profilers' spacing, is the error. Half of it is in the measured offset.
"""

from dataclasses import dataclass
from math import hypot, inf, isfinite, nan

from railloop.models.vehicle import Vehicle
from railloop.runtime.core.snapshot import Stateful, state_field
from railloop.runtime.loops.steering.arithmetic import clamp
from railloop.runtime.loops.steering.curvature import Curvature
from railloop.runtime.loops.steering.settings import Limits

# These three are in profiler spacings.
_FILTER_LENGTH = 0.6
_LEARNING_LENGTH = 8.0
_WIDENING_LENGTH = 2.0  # over which a widening fades
_DAMPING = 0.7
_LONGEST_STEP = 0.7  # of the filter's length; a longer one would make it unstable
_SMOOTHING_S = 0.03
_NOISE_MEMORY_S = 0.5
_NOISE_MARGIN = 4.0  # standard deviations
_MAX_NOISE = 4.0  # times the configured; any more is an error
_CREEP_MARGIN = 2.0  # on the lateral creep, as load and creep stiffness are known only roughly
_SKID_S = 0.03  # a wheelset that is turned hard takes this long to follow its yaw
_HARD_SKID = 0.004  # of the spacing; the wheels then slide, and take twice as long


@dataclass
class ProfilerCheck(Stateful):
    """Follows one wheelset's offset with a filter over distance, and so learns its false yaw."""

    vehicle: Vehicle
    limits: Limits
    offset_m: float = state_field("offset_m", nan)  # as the yaw says that it should be
    yaw_rad: float = state_field("yaw_rad", nan)  # the last one measured
    false_yaw_rad: float = state_field("false_yaw_rad", 0.0)
    surprise_m: float = state_field("surprise_m", 0.0)  # the measured offset less the expected, smoothed
    latest_m: float = state_field("latest_m", 0.0)  # the same, not smoothed
    noise_ratio: float = state_field("noise_ratio", 3.0)  # over the configured noise; high until learned
    zero_rad: float = state_field("zero_rad", 0.0)  # the false yaw that calibration left
    travel_m: float = state_field("travel_m", 0.0)
    skid_m: float = state_field("skid_m", 0.0)  # what recent hard turns may have left unfollowed
    widening_m: float = state_field("widening_m", 0.0)

    def __post_init__(self) -> None:
        vehicle = self.vehicle
        self._spacing_m = vehicle.profiler_spacing_m
        self._usual_noise_m = max(vehicle.profiler_noise_m, 1e-6)
        self._creep_per_acceleration = _CREEP_MARGIN * vehicle.mass_kg / (4 * vehicle.f22_n)

    @property
    def error_m(self) -> float:
        """How far one of the two may be wrong."""
        return abs(self.false_yaw_rad) * self._spacing_m + 2 * abs(self.surprise_m)

    def suspect(self) -> bool:
        """The learned zero has noise too, so a false yaw that is nearer to 0 counts from 0."""
        if self.error_m <= self.limits.profiler_tolerance_m:
            return False
        change_rad = clamp(abs(self.false_yaw_rad - self.zero_rad), 0.0, abs(self.false_yaw_rad))
        change_m = change_rad * self._spacing_m + 2 * abs(self.surprise_m)
        noise_m = _NOISE_MARGIN * self.noise_ratio * self._usual_noise_m
        return change_m > hypot(self.limits.profiler_tolerance_m, noise_m) + self.widening_m

    @property
    def extra_noise_m(self) -> float:
        """How far noise above the configured may put one sample off."""
        return _NOISE_MARGIN * (self.noise_ratio - 1) * self._usual_noise_m if self.noise_ratio > 1 else 0.0

    def update(
        self, y_m: float, yaw_rad: float, speed_m_per_s: float, gap_s: float, curve: Curvature, sliding: bool
    ) -> None:
        """With `sliding`, a wheel slips or a flange pushes, so the wheelset need not go where it points."""
        turn_rad = yaw_rad - self.yaw_rad
        self.yaw_rad = yaw_rad
        step_m = speed_m_per_s * gap_s
        if not isfinite(turn_rad + step_m + self.offset_m):
            self.offset_m = y_m - self.surprise_m  # what happened unseen proves nothing
            return
        self._follow(y_m, yaw_rad - turn_rad / 2, step_m, gap_s)
        self._widen(abs(step_m), speed_m_per_s, turn_rad, curve, sliding)
        self.travel_m += abs(step_m)
        if self.travel_m < _LEARNING_LENGTH * self._spacing_m:
            max_rad = self.limits.profiler_tolerance_m / self._spacing_m
            self.zero_rad = clamp(self.false_yaw_rad, -max_rad, max_rad)

    def _follow(self, y_m: float, yaw_rad: float, step_m: float, gap_s: float) -> None:
        length_m = clamp(abs(step_m) / _LONGEST_STEP, _FILTER_LENGTH * self._spacing_m, inf)
        expected_m = self.offset_m + (yaw_rad - self.false_yaw_rad) * step_m
        surprise_m = y_m - expected_m
        self.offset_m = expected_m + surprise_m * 2 * _DAMPING * abs(step_m) / length_m
        self.false_yaw_rad -= surprise_m * step_m / length_m**2
        self.surprise_m += (surprise_m - self.surprise_m) * gap_s / (gap_s + _SMOOTHING_S)
        # True motion is no surprise, so a change of surprise is noise. Its mean size is 0.8 of the rms.
        ratio = clamp(abs(surprise_m - self.latest_m) / (0.8 * self._usual_noise_m), 0.0, 3 * _MAX_NOISE)
        smoothed = self.noise_ratio + (ratio - self.noise_ratio) * gap_s / (gap_s + _NOISE_MEMORY_S)
        self.noise_ratio = clamp(smoothed, 0.0, _MAX_NOISE)
        self.latest_m = surprise_m

    def _widen(
        self, step_m: float, speed_m_per_s: float, turn_rad: float, curve: Curvature, sliding: bool
    ) -> None:
        spacing_m = self._spacing_m
        kept = 1 / (1 + step_m / (_WIDENING_LENGTH * spacing_m))
        self.skid_m = self.skid_m * kept + turn_rad * speed_m_per_s * _SKID_S
        sideways_m_per_s2 = speed_m_per_s**2 * abs(curve.middle_per_m) + self.limits.cant_m_per_s2
        creep_m = self._creep_per_acceleration * sideways_m_per_s2 * spacing_m
        chord_m = curve.spread_per_m * spacing_m**2 / 4  # the chord offset changes with the curvature
        skid_m = abs(self.skid_m) * (1 + abs(self.skid_m) / (_HARD_SKID * spacing_m))
        slide_m = self.limits.flange_clearance_m / 2 if sliding else 0.0
        self.widening_m = clamp(skid_m + creep_m + chord_m + slide_m, self.widening_m * kept, inf)
