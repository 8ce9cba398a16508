"""The steering loop's step: screen the samples, observe, judge, and share out the torque."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isfinite, nan

from railloop.hal.devices import DriveMode
from railloop.models.steering.devices import PROFILERS
from railloop.models.vehicle import Vehicle
from railloop.runtime.core.loop import Actuation, Order, State, Trip
from railloop.runtime.core.rules import reset_refusal
from railloop.runtime.core.snapshot import Composite, Stateful, state_field
from railloop.runtime.loops.steering import (
    fallback_watch,
    rules,
    sensor_checks,
    slip,
    steering_torque,
    validation,
)
from railloop.runtime.loops.steering.curvature import Curvature, CurvatureMap
from railloop.runtime.loops.steering.measured import Measured
from railloop.runtime.loops.steering.motion import Motion
from railloop.runtime.loops.steering.motion_request import MotionRequest
from railloop.runtime.loops.steering.observer import SPEED, Observer, Tachometer
from railloop.runtime.loops.steering.policy_watchdog import PolicyWatchdog
from railloop.runtime.loops.steering.probe import Probe
from railloop.runtime.loops.steering.settings import Limits
from railloop.runtime.loops.steering.steering_torque import share
from railloop.runtime.loops.steering.stop_distance import StopDistance
from railloop.runtime.loops.steering.sweep import Sweep
from railloop.runtime.loops.steering.traction import Traction

_MOVING = (State.RUNNING, State.DEGRADED, State.STOPPING)
_NO_TORQUE = (0.0, 0.0)
_QUICK_STOP = Actuation((0.0, 0.0, 0.0, 0.0, DriveMode.QUICK_STOP), _NO_TORQUE, ("quick_stop",))


@dataclass
class _Readiness(Stateful):
    stop_pressed: bool = state_field("stop_pressed", False)
    arming_since_s: float = state_field("arming_since_s", inf)
    driven: bool = state_field("driven", False)  # the drives have been enabled for this run


class SteeringLogic(Composite):
    rules: tuple[str, ...] = (
        *validation.RULES,
        *rules.RULES,
        *steering_torque.RULES,
        "quick_stop",
        slip.RULE,
        *sensor_checks.RULES,
        fallback_watch.RULE,
    )
    status_columns: tuple[str, ...] = (
        "position_m",
        "slip",
        "torque_limit_nm",
        "probe",
        "probe_tick",
        "flanges_guide",
    )
    orders_at_rest: tuple[str, ...] = ("zero",)

    def __init__(
        self,
        vehicle: Vehicle,
        limits: Limits,
        motion_request: MotionRequest,
        curvatures: CurvatureMap,
        *,
        acceleration_m_per_s2: float,
        point_sensors: Sequence[str],
        probing: bool = False,
        sweeping: bool = False,
    ) -> None:
        self.tick_s = tick_s = limits.tick_s
        self._limits, self._motion_request = limits, motion_request
        repeats_s = [validation.allowed_repeat_s(vehicle, name in point_sensors) for name in PROFILERS]
        self._profilers = validation.ProfilerValidator(limits, repeats_s=repeats_s)
        self._encoders = validation.EncoderValidator(limits, wheel_radius_m=vehicle.wheel_radius_m)
        self._drives = validation.DriveValidator(
            limits, lag_s=vehicle.delay_ticks * tick_s + 3 * vehicle.motor_lag_s
        )
        self._tachometer, self._observer, self._motion = Tachometer(), Observer(vehicle), Motion(limits)
        self._watchdog, self._readiness = PolicyWatchdog(limits), _Readiness()
        self._steering = steering_torque.SteeringTorque(limits)
        self._traction = Traction(vehicle, acceleration_m_per_s2, tick_s)
        self._guard = slip.SlipGuard(vehicle, limits.sharpest_curvature_per_m)
        self._probe = Probe(vehicle.wheel_load_n * vehicle.wheel_radius_m, always=probing)
        self._sweep = Sweep(vehicle, limits, enabled=sweeping)
        self._checks = sensor_checks.SensorChecks(vehicle, limits)
        self._fallback = fallback_watch.FallbackWatch(limits)
        self._stop_distance = StopDistance(limits)
        self._curvatures = curvatures
        self._wheelbase_m = 2 * vehicle.half_wheelbase_m
        self._profiler_reach_m = vehicle.profiler_spacing_m / 2
        self._screens = (self._drives, self._encoders, self._profilers)
        self._parts = {
            "drives": self._drives,
            "encoders": self._encoders,
            "profilers": self._profilers,
            "tachometer": self._tachometer,
            "observer": self._observer,
            "motion": self._motion,
            "guidance": self._watchdog,
            "readiness": self._readiness,
            "steering": self._steering,
            "traction": self._traction,
            "motion_request": motion_request,
            "slip_guard": self._guard,
            "probe": self._probe,
            "sensor_checks": self._checks,
            "fallback_watch": self._fallback,
            "stop_distance": self._stop_distance,
            **({"sweep": self._sweep} if sweeping else {}),
        }

    def refusal(self, order: Order) -> str | None:
        if refusal := reset_refusal(order, self._readiness.stop_pressed):
            return refusal
        return self._probe.refusal(order) or self._sweep.refusal(order) or self._motion_request.refusal(order)

    def apply_order(self, order: Order) -> None:
        self._motion_request.apply_order(order)
        self._probe.apply_order(order)
        self._sweep.apply_order(order)
        if order.kind == "policy":
            self._watchdog.forget_policy()
            self._steering.fade_in()

    def observe(self, measured: Measured, now_s: float, state: State) -> list[float]:
        motion, readiness, moving = self._motion, self._readiness, state in _MOVING
        offsets_m = self._profilers.screen(measured, now_s, moving, motion.speed_m_per_s)
        speeds = self._tachometer.update(measured.angle_rad, measured.angle_at_s)
        if (findings := self._checks.findings).fault:
            offsets_m = sensor_checks.without(offsets_m, findings.lost_profilers)
            speeds = sensor_checks.without(speeds, findings.lost_encoders)
        last_m_per_s = motion.speed_m_per_s if moving and motion.speed_at_s > -inf else nan
        guard, quick_stop = self._guard, motion.quick_stop_at_s < inf
        if moving and self._limits.slip_guard:
            guard.watch(measured, speeds, offsets_m, patient=quick_stop)
        speeds = self._encoders.screen(
            measured, speeds, last_m_per_s, motion.unseen_m_per_s, now_s, guard.slip_ticks
        )
        self._drives.screen(measured, now_s, in_use=readiness.driven and not quick_stop)
        inputs = self._observer.observe(offsets_m, speeds, now_s)
        if guard.slipping and moving and isfinite(inputs[SPEED]):
            inputs[SPEED] = guard.ground_m_per_s

        self._measured, self._inputs, self._sighted = measured, inputs, isfinite(sum(inputs))
        self._spins_rad_per_s = speeds
        readiness.stop_pressed = any(measured.emergency_stop)
        self._watchdog.update(inputs, moving)
        self._motion_request.advance(motion.update(inputs[SPEED], now_s))
        skidding = quick_stop and guard.slipping
        if (motion.speed_lost or skidding) and state == State.STOPPING and motion.may_be_moving:
            self._motion_request.lose_position()
        return inputs

    def arm(self) -> bool:
        readiness, measured = self._readiness, self._measured
        readiness.arming_since_s = min(readiness.arming_since_s, self._motion.now_s)
        healthy = not any(measured.drive_faulted) and not any(self._drives.flaws)
        return self._sighted and healthy and all(measured.drive_enabled)

    def warnings(self) -> Sequence[Trip]:
        doubts = self._checks.findings.doubts
        return [Trip(rule, detail) for rule, detail in doubts] if doubts else ()

    def reason_to_stop(self) -> Trip | None:
        motion, readiness, motion_request = self._motion, self._readiness, self._motion_request
        return (
            rules.emergency_stop(self._measured)
            or self._lasting_fault()
            or (
                rules.missed_deadlines(motion.gap_s, self._limits)
                if readiness.driven
                else rules.drive_not_enabled(self._measured, motion.now_s - readiness.arming_since_s)
            )
            or self._checks.trip()
            or (self._watchdog.flange_reached(self._inputs) if self._steered else None)
            or self._fallback.trip()
            or motion_request.reason_to_stop(motion.speed_m_per_s)
            or self._sweep.reason_to_stop()
        )

    def reason_to_hand_over(self, requested: Sequence[float]) -> Trip | None:
        if not self._steered or self._sweep.open_loop(self._inputs):
            return None
        if self._checks.findings.doubts:  # straying is then the sensor's fault, and its check ends the run
            return self._checks.trip() or self._oscillation(requested)
        return self._watchdog.lateral_limit(self._inputs) or self._oscillation(requested)

    def check_afterwards(self, applied: Sequence[float]) -> None:
        """Check the sensors and the fallback, and look up the curve for the next tick."""
        state, requested = self._decided
        watchdog = self._watchdog
        gap_s = self._motion.gap_s
        curves = self._curves()
        if state in _MOVING:
            seen = sensor_checks.Evidence(
                self._inputs,
                self._spins_rad_per_s,
                self._measured.torque_nm,
                gap_s,
                curves,
                watchdog.offsets_m(self._inputs),
                watchdog.headings_m(self._inputs),
                slipping=self._guard.slip_ticks if self._guard.slipping else (),
                slippery=self._guard.cut_nm > 0 or self._motion.quick_stop_at_s < inf,
                uneven=self._probe.tick >= 0 or any(self._drives.flaws),
                steered=self._steered,
            )
            lost_encoders = self._checks.findings.lost_encoders
            self._checks.review(seen)
            if self._checks.findings.lost_encoders != lost_encoders:
                self._guard.reset()  # it may have cut the torque for a slip that never was
            self._motion_request.add_encoder_error(self._checks.speed_error_m_per_s * gap_s)
            self._review_fallback(state, requested, seen)
        watchdog.expect(curves, self._checks.imperfections)

    def actuate(self, requested: Sequence[float], state: State) -> Actuation:
        self._decided = state, requested
        motion, readiness, stopping = self._motion, self._readiness, state == State.STOPPING
        self._probe.permit(state == State.RUNNING and not any(self._drives.flaws), motion.speed_m_per_s)
        if stopping:
            # A stop must never be what first enables a drive.
            can_brake = readiness.driven and not self._drives.no_axle_left(motion.now_s)
            motion.watch_the_stop(can_brake, slippery=self._guard.cut_nm > 0)
        if motion.quick_stop_at_s < inf:
            return _QUICK_STOP
        if state not in _MOVING:
            arming = state == State.STANDBY and readiness.arming_since_s < inf
            return Actuation(
                (0.0, 0.0, 0.0, 0.0, DriveMode.TORQUE if arming else DriveMode.OFF), _NO_TORQUE, ()
            )
        readiness.driven = True
        if self._sweep.ordered:
            change_nm = self._watchdog.mean_change_nm
            requested = self._sweep.excite(requested, self._inputs, change_nm, state, motion.now_s)
        if self._fallback.failure:
            requested = self._steering.fade_out()
        return self._drive(_NO_TORQUE if self._motion_request.backward else requested, stopping)

    def is_safe(self) -> bool:
        """Locked wheels look like rest, but their drives still have to hold them."""
        motion = self._motion
        if motion.may_be_skidding and self._limits.slip_guard:
            feedback = zip(self._measured.torque_nm, self._drives.flaws, strict=True)
            return motion.at_rest and not self._guard.could_skid(nm for nm, flaw in feedback if not flaw)
        slipping = self._guard.slipping and not motion.speed_lost
        return (motion.at_rest and not slipping) or motion.quick_stop_overdue

    def status(self) -> list[float]:
        guard, probe = self._guard, self._probe
        limit_nm = self._limits.torque_limit_nm - guard.cut_nm
        motion_request = self._motion_request
        return [
            motion_request.known_position_m,
            float(guard.slipping),
            limit_nm,
            probe.demand,
            probe.tick,
            float(motion_request.flanges_guide),
        ]

    def reset(self) -> None:
        for part in self._parts.values():
            if part is not self._motion_request:
                part.reset()

    @property
    def _steered(self) -> bool:
        """Tell whether a law is meant to keep the wheelsets off their flanges."""
        return not (
            self._motion_request.flanges_guide or self._stop_distance.braking_first or self._fallback.failure
        )

    def _oscillation(self, requested: Sequence[float]) -> Trip | None:
        if self._guard.cut_nm:  # a sound law swings too, while its wheels slip and its torque is cut
            self._watchdog.excuse(requested)
        return self._watchdog.oscillation(requested)

    def _curves(self) -> tuple[Curvature, Curvature]:
        """Return the curvature under each wheelset's profilers, from now until the next tick."""
        front_m = self._motion_request.position_m
        step_m = abs(self._motion.speed_m_per_s) * self.tick_s
        reach_m = self._profiler_reach_m + step_m + self._motion_request.position_doubt_m
        return self._curvatures.near(front_m, reach_m), self._curvatures.near(
            front_m - self._wheelbase_m, reach_m
        )

    def _review_fallback(
        self, state: State, requested: Sequence[float], seen: sensor_checks.Evidence
    ) -> None:
        fallback = self._fallback
        if state == State.RUNNING:
            fallback.stand_by()
        elif (state == State.DEGRADED or fallback.steering_s) and seen.steered and self._sighted:
            fallback.watch_torque(self._oscillation(requested) is not None, seen.gap_s)
            if state == State.DEGRADED and not self._checks.findings.doubts:
                fallback.watch_offset(seen.offsets_m, seen.headings_m, abs(seen.inputs[SPEED]) * seen.gap_s)

    def _lasting_fault(self) -> Trip | None:
        for screen in self._screens:
            if any(screen.flaws) and (trip := screen.lasting_fault(self._motion.now_s)):
                return trip
        return None

    def _min_braking_nm(self, max_nm: float) -> float:
        motion = self._motion
        late_nm = (
            self._limits.braking_nm * (max_nm / self._limits.torque_limit_nm) if motion.stop_is_late else 0.0
        )
        if motion.slippery_s:  # no torque can keep such a stop to its distance
            return late_nm
        one_axle = any(self._drives.flaws)
        return max(late_nm, self._stop_distance.min_braking_nm(motion.speed_m_per_s, motion.gap_s, one_axle))

    def _drive(self, requested: Sequence[float], stopping: bool) -> Actuation:
        motion, steering, traction = self._motion, self._steering, self._traction
        overrides: list[str] = []
        # Blind, the fallback steers on its estimate. Over a mere dropout, holding is as good and smoother.
        if (self._sighted or stopping) and isfinite(requested[0]) and isfinite(requested[1]):
            front_nm, rear_nm = steering.follow(requested, overrides)
        else:
            front_nm, rear_nm = steering.hold()
            overrides.append("blind_hold")
        cut_nm = self._guard.cut_nm
        max_nm = self._limits.torque_limit_nm - cut_nm
        if self._probe.tick >= 0:
            stray = self._watchdog.stray(self._inputs) if self._sighted else inf
            self._probe.watch(self._spins_rad_per_s, stray, slipped=cut_nm > 0)
        if cut_nm:
            if self._probe.skid_ticks:  # steering would only spin the wheels apart, to kick as they grip
                front_nm, rear_nm = steering.clamp(0.0, [])
            overrides.append(slip.RULE)
            self._guard.steering_starved = max(abs(front_nm), abs(rear_nm)) > max_nm
            front_nm, rear_nm = steering.clamp(max_nm, [])
        if stopping:
            common_nm = traction.brake_nm(motion.speed_m_per_s)
            if braking_nm := min(self._min_braking_nm(max_nm), abs(common_nm)):
                front_nm, rear_nm = steering.clamp(max_nm - braking_nm, overrides)
        else:
            target_m_per_s = self._sweep.speed_m_per_s(self._motion_request.target_m_per_s)
            common_nm = traction.cruise_nm(target_m_per_s, motion.speed_m_per_s)
            # Torque that only holds the vehicle at rest is not meant to turn a wheel.
            if not motion.speed_m_per_s and traction.reference_m_per_s:
                motion.add_unseen(traction.gain_m_per_s(common_nm))
        front_common_nm = rear_common_nm = common_nm
        if steering.caps_nm or any(self._drives.flaws):
            # One wheel that drives or brakes alone steers its axle into the flange.
            dead = self._drives.flawed_axles()
            front_nm, rear_nm = steering.spare(dead, overrides)
            front_common_nm, rear_common_nm = (0.0 if is_dead else common_nm for is_dead in dead)
        if self._probe.tick >= 0:
            probe_nm = self._probe.torque_nm(max(abs(front_nm), abs(rear_nm)) + abs(common_nm), max_nm)
            front_common_nm, rear_common_nm = front_common_nm + probe_nm, rear_common_nm - probe_nm
        front, rear = share(front_nm, front_common_nm, max_nm), share(rear_nm, rear_common_nm, max_nm)
        command = [*front, *rear, DriveMode.TORQUE]
        self._drives.expect(command)
        return Actuation(command, (front_nm, rear_nm), overrides)
