"""The only part of a calibration that moves the piston.

The spool opens slowly until the piston moves, and is then held at two openings. The line through the two
speeds meets zero at the overlap, whatever the spool's gain and the piston's lag.
"""

from collections import deque
from collections.abc import Mapping

import numpy as np

from railloop.calibration.hydraulic.record import SensorCalibration
from railloop.calibration.record import CalibrationError
from railloop.loops.hydraulic.calibrating.session import Session
from railloop.loops.hydraulic.config import HydraulicConfig
from railloop.models.hydraulic.cylinder import BAR_PA, MODES
from railloop.models.hydraulic.devices import PRESSURES
from railloop.runtime.loops.hydraulic.valves import Valves

MAX_TRAVEL_M = 0.04
_FIRST_MOTION_M = 1e-3
_STAGE_M, _STAGE_S = 0.01, 2.0  # an opening is held until either
_STEP_SHARE = 1 / 8  # of the spool's travel beyond the overlap: between the openings, and each second before
_MAX_SPEED_SHARE = 2 / 3
_WINDOW_S = 0.2  # the position is averaged over this time
_ARMING_S = 3.0


class OverlapFinder:
    """Measures the spool's overlap, and stops the piston at any sign of a fault."""

    def __init__(
        self, config: HydraulicConfig, session: Session, sensors: Mapping[str, SensorCalibration]
    ) -> None:
        self._hydraulics, self._limits, self._session = config.hydraulics, config.limits, session
        self._sensors, self._travel_m, self._tick_s = sensors, 0.0, config.tick_s
        self._window_ticks = round(_WINDOW_S / config.tick_s)
        self._step_m = _STEP_SHARE * (config.hydraulics.spool_limit_m - config.hydraulics.spool_overlap_m)

    def find(self, direction: int) -> float:
        """Lift (1) or lower (-1) a little, and return the overlap. However that ends, the valves shut."""
        hydraulics, session = self._hydraulics, self._session
        self._direction, self._mode = direction, MODES[0] if direction > 0 else hydraulics.lowering_mode
        # Even a simulator's instant valves are to be confirmed before the spool opens.
        timed = hydraulics.replace(valve_open_s=hydraulics.valve_open_s or self._tick_s)
        self._valves = Valves(timed, self._limits.max_dropout_s)
        self._prepare()
        try:
            while not self._valves.switch_to(self._mode, session.now_s):
                self._tick(0.0)
            first_m = self._open_until_it_moves()
            slow, fast = self._speed_at(first_m), self._speed_at(first_m + self._step_m)
        finally:
            session.pause(self._limits.max_dropout_s + hydraulics.valve_close_s)
        if not 0 < 1.1 * slow < fast or (overlap_m := first_m - self._step_m * slow / (fast - slow)) < 0:
            raise CalibrationError(
                f"The piston moved at {slow * 1e3:.1f} mm/s with the spool at {first_m * 1e3:.2f} mm, and at "
                f"{fast * 1e3:.1f} mm/s {self._step_m * 1e3:.2f} mm further. No overlap fits that. Check the "
                "pump and for leaks, and that the spool is shut at a command of 0."
            )
        return round(overlap_m, 6)

    def _prepare(self) -> None:
        session, (low_m, high_m) = self._session, self._limits.travel_m

        def armed() -> bool:
            for output in session.outputs.values():
                output.arm()
            return all(map(session.is_valid, session.outputs))

        session.wait_for(armed, _ARMING_S)
        self._start_m = self._sensors["position"].corrected(
            session.steady("position", _FIRST_MOTION_M / 2)["position"]
        )
        self._path: deque[float] = deque([0.0] * 2 * self._window_ticks, 2 * self._window_ticks)
        if not low_m <= self._start_m + self._direction * MAX_TRAVEL_M <= high_m:
            raise CalibrationError(
                f"The piston is at {self._start_m * 1e3:.0f} mm, under {MAX_TRAVEL_M * 1e3:g} mm from a "
                "stroke limit. Move it nearer the middle."
            )
        self._guard()
        load_n = self._hydraulics.sensed_load_n(*map(self._value, PRESSURES[:3]))
        if load_n > self._hydraulics.capacity_n(self._mode):
            raise CalibrationError(
                f"Mode {self._mode} cannot bear {load_n / 1e3:.0f} kN. Take some load off."
            )

    def _open_until_it_moves(self) -> float:
        spool_m, max_m = 0.0, self._hydraulics.spool_limit_m - self._step_m
        while self._tick(spool_m) < _FIRST_MOTION_M:
            if (spool_m := spool_m + self._step_m * self._tick_s) > max_m:
                raise CalibrationError(
                    f"The piston did not move with the spool at {max_m * 1e3:.1f} mm. "
                    "Start the pump, and check the wires of the spool and the valves."
                )
        return spool_m

    def _speed_at(self, spool_m: float) -> float:
        session = self._session
        settled_s = session.now_s + 4 * self._hydraulics.speed_lag_s + self._limits.max_sample_age_s
        while session.now_s < settled_s:
            self._tick(spool_m)
        from_m = self._tick(spool_m)
        seen: dict[float, float] = {}
        while len(seen) < 10 or (session.now_s < settled_s + _STAGE_S and self._travel_m < from_m + _STAGE_M):
            self._tick(spool_m)
            seen[session.samples["position"].measured_at_s - settled_s] = self._path[-1]
        return float(np.polyfit(list(seen), list(seen.values()), 1)[0])

    def _tick(self, spool_m: float) -> float:
        """Return how far the piston has gone the way that was asked."""
        session, names = self._session, self._hydraulics.valves
        valves = dict(zip(names, self._valves.outputs[self._valves.pattern], strict=True))
        session.tick(spool=self._direction * spool_m, spool_enable=1.0, **valves)
        self._guard()
        values, at_s = zip(*(session.samples[name] for name in names), strict=True)
        if trip := self._valves.confirm(values, at_s, session.now_s):
            raise CalibrationError(f"{trip.detail}. Check its channel.")
        return self._travel_m

    def _value(self, name: str) -> float:
        return self._sensors[name].corrected(self._session.samples[name].value)

    def _guard(self) -> None:
        session = self._session
        for name in session.samples:
            if not session.is_valid(name):
                raise session.failure(
                    name, "has no valid signal" if session.is_fresh(name) else "fell silent"
                )
        if "emergency_stop" in session.samples and session.samples["emergency_stop"].value >= 0.5:
            raise CalibrationError("The emergency stop is pressed. Release it when all is clear.")
        if self._value(name := max(PRESSURES, key=self._value)) > self._limits.max_pressure_pa:
            raise CalibrationError(
                f"{name} reads {self._value(name) / BAR_PA:.0f} bar, above safety.max_pressure_pa. "
                "Check the relief valve."
            )
        self._path.append(self._direction * (self._value("position") - self._start_m))
        before_m, self._travel_m = np.reshape(self._path, (2, -1)).mean(axis=1).tolist()
        speed_m_per_s = (self._travel_m - before_m) / (self._window_ticks * self._tick_s)
        if self._travel_m < -2 * _FIRST_MOTION_M:
            raise CalibrationError(
                "The piston moved the wrong way, and was stopped. Check the valves' wires, and that "
                "a positive spool command lifts; if not, swap the two values of its range."
            )
        fastest_m_per_s = _MAX_SPEED_SHARE * self._hydraulics.full_speed_m_per_s
        if self._path[-1] > MAX_TRAVEL_M or speed_m_per_s > fastest_m_per_s:
            raise CalibrationError(
                f"The piston moved {self._path[-1] * 1e3:.0f} mm, at {speed_m_per_s * 1e3:.0f} mm/s, and was "
                "stopped. Check the spool's range and hydraulics.spool_gain_m2_per_s."
            )
