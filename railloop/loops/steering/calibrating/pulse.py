"""The only part of a calibration that drives a motor."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from railloop.calibration.record import CalibrationError
from railloop.hal.devices import DriveMode
from railloop.loops.steering.calibrating.session import NO_TORQUE, Session
from railloop.models.kernel import Floats
from railloop.models.steering.devices import ENCODERS, PROFILERS, WHEELS

ENOUGH_TRAVEL_M = 0.005
MAX_PULSE_S = 1.5
_MAX_TRAVEL_M = 0.03
_MAX_SPEED_M_PER_S = 0.3
_RAMP_S = 0.3  # so that a wheel which is off the rail has turned enough before it is fast
_ENABLE_TIMEOUT_S = 3.0
_STOP_TIMEOUT_S = 3.0
_AT_REST_M_PER_S = 0.002
_SPEED_WINDOW_S = 0.03
_SCANS_KEPT_S = 0.05


class Response(NamedTuple):
    """What one torque pulse did."""

    travels_m: Floats  # of each wheel, forward
    last_scans: dict[str, list[Any]]


class Pulser:
    """Gives the drives short torque pulses."""

    def __init__(self, session: Session, metres_per_rad: Floats) -> None:
        self._session, self._metres_per_rad = session, metres_per_rad
        self._start_rad = session.angles_rad()
        self._path: deque[tuple[float, Floats]] = deque(maxlen=session.ticks_in(_SPEED_WINDOW_S) + 1)

    def pulse(self, wheel: int, torque_nm: float) -> Response:
        """Turn one wheel by a few millimetres. However that ends, all four drives brake."""
        self._guard()
        try:
            self._enable()
            return self._drive(wheel, torque_nm)
        finally:
            self._brake()

    def _enable(self) -> None:
        def waiting() -> list[str]:
            self._guard()
            return [name for name in WHEELS if not self._session.samples[name].enabled]

        if not self._session.wait_for(lambda: not waiting(), _ENABLE_TIMEOUT_S, mode=DriveMode.TORQUE):
            raise self._session.failure(waiting()[0], "did not enable")

    def _drive(self, wheel: int, torque_nm: float) -> Response:
        session, torques_nm = self._session, list(NO_TORQUE)
        started_s = session.now_s
        scans = {name: deque[Any](maxlen=session.ticks_in(_SCANS_KEPT_S)) for name in PROFILERS}
        while True:
            torques_nm[wheel] = torque_nm * min((session.now_s - started_s) / _RAMP_S, 1.0)
            session.tick(torques_nm, DriveMode.TORQUE)
            travels_m = self._guard(enabled=WHEELS)
            for name in PROFILERS:
                scans[name].append(session.kept(name))
            if np.abs(travels_m).max() >= ENOUGH_TRAVEL_M or session.now_s - started_s >= MAX_PULSE_S:
                return Response(travels_m, {name: list(kept) for name, kept in scans.items()})

    def _guard(self, enabled: Sequence[str] = ()) -> Floats:
        """Return each wheel's travel, unless something forbids torque."""
        session = self._session
        for name in (*WHEELS, *ENCODERS, *PROFILERS):
            if not session.is_fresh(name):
                raise session.failure(name, "fell silent")
        for name in WHEELS:
            if session.samples[name].emergency_stop:
                raise CalibrationError(
                    f"The emergency stop on {name} is pressed. Release it when all is clear."
                )
            if session.samples[name].faulted:
                raise session.failure(name, "has a fault")
            if name in enabled and not session.samples[name].enabled:
                raise session.failure(name, "switched itself off")
        travels_m, speed_m_per_s = self._motion()
        if not (np.abs(travels_m).max() <= _MAX_TRAVEL_M and speed_m_per_s <= _MAX_SPEED_M_PER_S):
            raise CalibrationError(
                f"A wheel rolled {np.abs(travels_m).max() * 1e3:.0f} mm, at {speed_m_per_s:.2f} m/s, "
                "so the pulse was stopped. Check that the track is level and the drives' torque settings, "
                "or lower --pulse-share."
            )
        return travels_m

    def _motion(self) -> tuple[Floats, float]:
        """Return each wheel's travel, and the fastest one's speed."""
        travels_m = (self._session.angles_rad() - self._start_rad) * self._metres_per_rad
        self._path.append((self._session.now_s, travels_m))
        then_s, then_m = self._path[0]
        return travels_m, float(np.abs(travels_m - then_m).max() / max(self._session.now_s - then_s, 1e-3))

    def _brake(self) -> None:
        session, earliest_s = self._session, self._session.now_s + 0.2

        def at_rest() -> bool:
            return self._motion()[1] < _AT_REST_M_PER_S and session.now_s > earliest_s

        session.wait_for(
            lambda: all(map(session.is_fresh, ENCODERS)) and at_rest(),
            _STOP_TIMEOUT_S,
            mode=DriveMode.QUICK_STOP,
        )
        session.tick()
