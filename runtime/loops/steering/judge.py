"""Decides what is to blame when a wheelset goes off centre: a sensor, the policy or the fallback."""

from collections.abc import Sequence
from math import inf

from railloop.models.vehicle import Vehicle
from railloop.runtime.core.loop import State, Trip
from railloop.runtime.core.snapshot import Part
from railloop.runtime.loops.steering.curvature import Curvature, CurvatureMap
from railloop.runtime.loops.steering.fallback_watch import FallbackWatch
from railloop.runtime.loops.steering.observer import SPEED
from railloop.runtime.loops.steering.policy_watchdog import PolicyWatchdog
from railloop.runtime.loops.steering.sensing import Sensing
from railloop.runtime.loops.steering.sensor_checks import Evidence
from railloop.runtime.loops.steering.settings import Limits

_RUNNING = State.RUNNING  # looking a member up takes as long as a call


class SteeringJudge:
    """Judges the policy within the tick, and the sensors and the fallback once the command is out."""

    def __init__(self, vehicle: Vehicle, limits: Limits, sensing: Sensing, curvatures: CurvatureMap) -> None:
        self._limits = limits
        self._sensing = sensing
        self._curvatures = curvatures
        self._wheelbase_m = 2 * vehicle.half_wheelbase_m
        self._profiler_reach_m = vehicle.profiler_spacing_m / 2
        self._curves: Sequence[Curvature] = ()  # under each wheelset, as last looked up
        self.checks = sensing.checks
        self.watchdog = PolicyWatchdog(limits)
        self.fallback = FallbackWatch(limits)
        self.parts: dict[str, Part] = {"guidance": self.watchdog, "fallback_watch": self.fallback}

    def update(self, moving: bool) -> None:
        self.watchdog.update(self._sensing.inputs, moving)

    def reason_to_stop(self, steered: bool) -> Trip | None:
        return (
            self.checks.trip()
            or (self.watchdog.flange_reached() if steered else None)
            or self.fallback.trip()
        )

    def reason_to_hand_over(self, requested: Sequence[float]) -> Trip | None:
        # While a sensor is in doubt, going off centre is its fault, and its check ends the run.
        trip = self.checks.trip() if self.checks.findings.doubts else self.watchdog.lateral_limit()
        return trip or self._oscillation(requested)

    def look_up_curves(self, front_m: float, doubt_m: float) -> None:
        """Find the curvature under each wheelset's profilers, from now until the next tick."""
        step_m = abs(self._sensing.motion.speed_m_per_s) * self._limits.tick_s
        reach_m = self._profiler_reach_m + step_m + doubt_m
        near = self._curvatures.near
        self._curves = near(front_m, reach_m), near(front_m - self._wheelbase_m, reach_m)

    def check_sensors(self, steered: bool, probing: bool) -> float:
        """Return how far a wrong encoder may have put the position off since the last check."""
        sensing = self._sensing
        guard = sensing.guard
        checks = self.checks
        gap_s = checks.due(sensing.motion.gap_s)
        if gap_s is None:
            return 0.0
        lost_encoders = checks.findings.lost_encoders
        checks.review(
            Evidence(
                sensing.inputs,
                sensing.speeds_rad_per_s,
                sensing.measured.torque_nm,
                gap_s,
                self._curves,
                self.watchdog.offsets_m,
                self.watchdog.headings_m,
                guard.slip_samples if guard.slipping else (),
                guard.cut_nm > 0 or sensing.motion.quick_stop_at_s < inf,
                probing or any(sensing.drives.faults),
                steered,
            )
        )
        if checks.findings.lost_encoders != lost_encoders:
            guard.reset()  # it may have cut the torque for a slip that never was
        return checks.speed_error_m_per_s * gap_s

    def check_fallback(self, state: State, requested: Sequence[float], steered: bool) -> None:
        fallback = self.fallback
        sensing = self._sensing
        if state == _RUNNING:
            fallback.stand_by()
        elif (state == State.DEGRADED or fallback.steering_s) and steered and sensing.inputs_valid:
            gap_s = sensing.motion.gap_s
            fallback.watch_torque(self._oscillation(requested) is not None, gap_s)
            if state == State.DEGRADED and not self.checks.findings.doubts:
                step_m = abs(sensing.inputs[SPEED]) * gap_s
                fallback.watch_offset(self.watchdog.offsets_m, self.watchdog.headings_m, step_m)

    def prepare_next_tick(self) -> None:
        self.watchdog.expect(self._curves, *self.checks.imperfections())

    def _oscillation(self, requested: Sequence[float]) -> Trip | None:
        if self._sensing.guard.cut_nm:  # a good law swings too, while its wheels slip and its torque is cut
            self.watchdog.excuse(requested)
        return self.watchdog.oscillation(requested)
