"""The slip guard: finds the wheels that spin or slide, and lowers the torque limit until they grip.

Every wheel is driven, so none gives the ground speed. The guard keeps its own, which follows the wheels only
as fast as their torque can move the vehicle. A wheel that leaves it differs from the other axle, or from its
partner, or accelerates as no vehicle could: one comparison makes all three tests.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import copysign, inf, isfinite, nan

from railloop.calibration.steering.wheelset import wheelset_pose
from railloop.models.vehicle import Vehicle
from railloop.runtime.core.snapshot import Stateful, state_field
from railloop.runtime.loops.steering.measured import Measured
from railloop.runtime.loops.steering.validation import MOVING_M_PER_S

RULE = "slip_guard"
_SLIDE_M_PER_S, _SLIDE_SHARE = 0.03, 0.015  # a slip is more than both; the share is of the speed
_GROWTH_M_PER_S2 = 0.5  # a steady difference is a wheel's radius, and no slip
_FLAG_TICKS = 2
_SKEW_S = 0.005  # between the encoders' samples of one tick
_MAX_SLIP_TICKS = 150  # a wheel that does not grip again under the lower limit is left to the encoder screen
_MAX_ASTRAY_TICKS = 4
_JITTER_MEMORY_S, _MAX_JITTER_SHARE = 10.0, 0.1
_UNKNOWN_M_PER_S2 = 0.6  # a gradient of 5%, and rolling resistance
_MODEL_MARGIN = 1.4  # for the masses, and the torque between its samples
_CURVE_MARGIN = 1.3
_BLIND_M_PER_S = 0.15  # what steering may add to a wheel's speed, unseen
# These three are shares of the wheel load.
_MIN_GRIP = 0.015
_RESTORE_PER_S = 0.1
_STEERING_RESTORE_PER_S = 1.0  # starved for long in a curve, a wheelset reaches the flange
_KEPT_SHARE = 0.7  # of the force that a slipping wheel still carries
_NONE = (0.0,) * 4


@dataclass
class SlipGuard(Stateful):
    vehicle: Vehicle
    sharpest_curvature_per_m: float
    cut_nm: float = state_field("cut_nm", 0.0)  # taken off the torque limit
    slipping: bool = state_field("slipping", False)
    steering_starved: bool = state_field("steering_starved", False)  # by that cut
    ground_m_per_s: float = state_field("ground_m_per_s", nan)
    slip_ticks: Sequence[float] = state_field(
        "slip_ticks", _NONE
    )  # for how long each wheel has seemed to slip
    slides_m_per_s: Sequence[float] = state_field("slides_m_per_s", _NONE)
    astray_ticks: int = state_field("astray_ticks", 0)
    excess_m_per_s: float = state_field("excess_m_per_s", 0.0)  # of the wheels' median over the ground speed
    jitter_share: float = state_field("jitter_share", 0.0)  # of the speed: the worst of late
    # The last samples.
    at_s: float = state_field("at_s", -inf)
    rims_m_per_s: Sequence[float] = state_field("rims_m_per_s", _NONE)
    torques_nm: Sequence[float] = state_field("torques_nm", _NONE)
    earlier_nm: Sequence[float] = state_field("earlier_nm", _NONE)
    offsets_m: Sequence[float] = state_field("offsets_m", _NONE)

    def __post_init__(self) -> None:
        vehicle = self.vehicle
        self._radius_m, self._load_nm = vehicle.wheel_radius_m, vehicle.wheel_load_n * vehicle.wheel_radius_m
        self._nm_per_acceleration = vehicle.rolling_mass_kg * self._radius_m
        self._nm_per_rim_acceleration = vehicle.wheel_spin_inertia_kg_m2 / self._radius_m
        self._min_nm = _MIN_GRIP * self._load_nm

    def could_skid(self, torques_nm: Iterable[float]) -> bool:
        """Tell whether any of these is as much as a locked wheel takes, on the worst of rails."""
        return any(abs(torque_nm) > self._min_nm for torque_nm in torques_nm)

    def watch(
        self, measured: Measured, speeds_rad_per_s: Sequence[float], offsets_m: Sequence[float], patient: bool
    ) -> None:
        """Take a tick's samples. With `patient`, the limit has no say, so a slip may last."""
        at_s, torques_nm = max(measured.angle_at_s), measured.torque_nm
        if not at_s > self.at_s:
            return
        if not isfinite(sum(torques_nm)):
            torques_nm = [nm if isfinite(nm) else 0.0 for nm in torques_nm]
        rims = [self._radius_m * speed for speed in speeds_rad_per_s]
        if self.ground_m_per_s != self.ground_m_per_s:
            self.ground_m_per_s = sum(rims) / 4
        else:
            self._weigh(rims, measured.angle_at_s, torques_nm, offsets_m, at_s - self.at_s, patient)
        self.at_s, self.rims_m_per_s, self.offsets_m = at_s, rims, offsets_m
        self.earlier_nm, self.torques_nm = self.torques_nm, torques_nm

    def _weigh(
        self,
        rims: list[float],
        stamps_s: Sequence[float],
        torques_nm: Sequence[float],
        offsets_m: Sequence[float],
        gap_s: float,
        patient: bool,
    ) -> None:
        unknown: Sequence[int] = ()
        if min(stamps_s) <= self.at_s - _SKEW_S or 0.0 in rims or not isfinite(sum(rims)):
            unknown = self._stand_in(rims, stamps_s)
        slowest, slower, faster, fastest = sorted(rims)
        middle = (slower + faster) / 2
        self._follow(rims, middle, torques_nm, gap_s)
        ground = self._as_timed(middle, gap_s)
        least = max(_SLIDE_M_PER_S, _SLIDE_SHARE * abs(ground))
        if ground - least <= slowest and fastest <= ground + least:
            self.slipping, self.slip_ticks, self.slides_m_per_s, self.astray_ticks = False, _NONE, _NONE, 0
        else:
            slides = self._slides(rims, ground, offsets_m, gap_s)
            for wheel in unknown:
                slides[wheel] = 0.0
            self._judge(slides, torques_nm, least, gap_s, inf if patient else _MAX_SLIP_TICKS)
            self._cut(rims, torques_nm, gap_s)
            self._catch_up(middle, abs(middle - ground) > least)
        if self.cut_nm and not self.slipping:
            rate_per_s = _STEERING_RESTORE_PER_S if self.steering_starved else _RESTORE_PER_S
            self.cut_nm = max(0.0, self.cut_nm - rate_per_s * self._load_nm * gap_s)

    def _stand_in(self, rims: list[float], stamps_s: Sequence[float]) -> list[int]:
        """Give a wheel whose encoder is silent or frozen its partner's speed. Return those wheels."""
        rolling = abs(self.ground_m_per_s) > MOVING_M_PER_S
        unknown = [
            wheel
            for wheel, rim in enumerate(rims)
            if stamps_s[wheel] <= self.at_s - _SKEW_S or not isfinite(rim) or (rolling and not rim)
        ]
        for wheel in unknown:
            rims[wheel] = self.ground_m_per_s if wheel ^ 1 in unknown else rims[wheel ^ 1]
        return unknown

    def _follow(
        self, rims: Sequence[float], middle: float, torques_nm: Sequence[float], gap_s: float
    ) -> None:
        """Move the ground speed towards the wheels', as far as it can truly have gone."""
        gain = (sum(torques_nm) + sum(self.torques_nm)) / 2 / self._nm_per_acceleration * gap_s
        ground, unknown = self.ground_m_per_s, _UNKNOWN_M_PER_S2 * gap_s
        if any(self.slip_ticks):
            # Torque that went into spinning a wheel up did not move the vehicle.
            changes = zip(rims, self.rims_m_per_s, self.slip_ticks, strict=True)
            spun = [rim - last - gain for rim, last, ticks in changes if ticks]
            if abs(sum(spun)) > 2 * unknown * len(spun):  # such wheels are sliding, and tell nothing
                unknown = 0.0
            low = high = gain - sum(spun) * self._nm_per_rim_acceleration / self._nm_per_acceleration
            axles = (rims[0] + rims[1]) / 2, (rims[2] + rims[3]) / 2
            change = min(max(low, min(axles) - ground), max(axles) - ground)
        else:
            low, high = (0.0, _MODEL_MARGIN * gain) if gain > 0 else (_MODEL_MARGIN * gain, 0.0)
            change = middle - ground
        self.ground_m_per_s = ground + min(max(change, low - unknown), high + unknown)

    def _as_timed(self, middle: float, gap_s: float) -> float:
        """Return the ground speed as these samples may show it. A mistimed SYNC errs at all wheels alike."""
        ground, last = self.ground_m_per_s, self.excess_m_per_s
        self.excess_m_per_s = excess = middle - ground
        jitter = self.jitter_share / (1 + gap_s / _JITTER_MEMORY_S)
        # Its mark is that the next sample gives the error back, where a slip goes on.
        if excess * last < 0 and abs(last) > jitter * abs(ground) and not self.cut_nm:
            jitter = min(abs(last) / max(abs(ground), MOVING_M_PER_S), _MAX_JITTER_SHARE)
        self.jitter_share, reach = jitter, jitter * abs(ground)
        return ground + min(max(excess, -reach), reach)

    def _catch_up(self, wheels_m_per_s: float, astray: bool) -> None:
        """Believe wheels that stay away from the ground speed with no slip: something hit or held them."""
        self.astray_ticks = self.astray_ticks + 1 if astray and not self.slipping else 0
        if self.astray_ticks >= _MAX_ASTRAY_TICKS:
            self.ground_m_per_s, self.slides_m_per_s = wheels_m_per_s, _NONE

    def _slides(
        self, rims: Sequence[float], ground: float, offsets_m: Sequence[float], gap_s: float
    ) -> list[float]:
        """Return each wheel's speed over the ground, less what the curve and the steering can account for."""
        vehicle = self.vehicle
        slides: list[float] = []
        curving = _CURVE_MARGIN * vehicle.half_gauge_m * abs(ground) * self.sharpest_curvature_per_m
        for left, right in ((0, 1), (2, 3)):
            y_m, yaw_rad = wheelset_pose(offsets_m[left], offsets_m[right], vehicle.profiler_spacing_m)
            last_rad = wheelset_pose(self.offsets_m[left], self.offsets_m[right], vehicle.profiler_spacing_m)[
                1
            ]
            yawing = -vehicle.half_gauge_m * (yaw_rad - last_rad) / gap_s
            coning = -ground * vehicle.conicity * y_m / self._radius_m
            if yawing == yawing:
                low, high = min(yawing, 0.0) + coning, max(yawing, 0.0) + coning
            else:
                low, high = -_BLIND_M_PER_S, _BLIND_M_PER_S
            apart = (rims[left] - rims[right]) / 2
            apart -= min(max(apart, low - curving), high + curving)
            together = (rims[left] + rims[right]) / 2 - ground
            slides += together + apart, together - apart
        return slides

    def _judge(
        self,
        slides: Sequence[float],
        torques_nm: Sequence[float],
        least: float,
        gap_s: float,
        max_ticks: float,
    ) -> None:
        """Only a slide that the wheel's own torque can have made is a slip. Any other is the sensor's."""
        slip_ticks = [0.0] * 4
        for wheel, slide in enumerate(slides):
            way = copysign(1.0, slide)
            ticks = self.slip_ticks[wheel] if way * self.slides_m_per_s[wheel] > 0 else 0.0
            growth = abs(slide) - max(way * self.slides_m_per_s[wheel], 0.0)
            max_nm = max(
                way * torques_nm[wheel], way * self.torques_nm[wheel], way * self.earlier_nm[wheel], 0.0
            )
            possible = growth <= _MODEL_MARGIN * max_nm / self._nm_per_rim_acceleration * gap_s + least
            driven = growth > _GROWTH_M_PER_S2 * gap_s and max_nm > self._min_nm
            if abs(slide) > least and possible and (driven or ticks >= _FLAG_TICKS) and ticks < max_ticks:
                slip_ticks[wheel] = ticks + 1
        self.slip_ticks, self.slides_m_per_s = slip_ticks, slides
        self.slipping = max(slip_ticks) >= _FLAG_TICKS

    def _cut(self, rims: Sequence[float], torques_nm: Sequence[float], gap_s: float) -> None:
        """Keep the limit below what the rail takes from each wheel that is still running away."""
        for wheel, ticks in enumerate(self.slip_ticks):
            way = copysign(1.0, self.slides_m_per_s[wheel])
            gain = way * (rims[wheel] - self.rims_m_per_s[wheel])
            if ticks >= _FLAG_TICKS and (gain > 0 or ticks == _FLAG_TICKS):
                # Two speeds span two ticks, and the torque between them counts most.
                mean_nm = (3 * torques_nm[wheel] + 6 * self.torques_nm[wheel] + self.earlier_nm[wheel]) / 10
                carried_nm = way * mean_nm - self._nm_per_rim_acceleration * gain / gap_s
                limit_nm = max(_KEPT_SHARE * carried_nm, self._min_nm)
                self.cut_nm = max(self.cut_nm, self.vehicle.torque_limit_nm - limit_nm)
