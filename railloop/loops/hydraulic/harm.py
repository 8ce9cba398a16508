"""Finds harm in a hydraulic run."""

from collections.abc import Sequence
from math import inf, isnan, nan
from operator import itemgetter

from railloop.loops.hydraulic.config import HydraulicConfig
from railloop.runtime.core.harm import HarmMonitor
from railloop.runtime.core.listeners import Summary
from railloop.runtime.core.loop import State
from railloop.runtime.loops.hydraulic.estimates import CREEP_M_PER_S

_CLEAR_SHARE = 0.02  # of the stroke: a measured piston has left an end stop, whatever the noise
_MOVING_SHARE = 0.2  # of full speed
_STOP_BUTTON_S = 0.5  # from a press until the piston must be at rest


class HydraulicHarm(HarmMonitor):
    """Watches the piston: the simulated one if the position sensor is simulated too, or else its estimate."""

    def __init__(self, columns: Sequence[str], config: HydraulicConfig) -> None:
        super().__init__()

        def truth(channel: str, column: str) -> int | None:
            known = channel not in config.real_devices and column in columns
            return columns.index(column) if known else None

        self._lift = truth("position", "true_lift")
        source, machine = ("status", config.hydraulics) if self._lift is None else ("true", config.plant)
        names = ["time_s", "state", "computed_spool_m", "status_position_m", "status_target_m"]
        names += [f"{source}_position_m", f"{source}_speed_m_per_s"]
        self._pick = itemgetter(*map(columns.index, names))
        self._joystick = truth("joystick", "true_joystick") if "joystick" in config.roles else None
        self._button = truth("emergency_stop", "true_emergency_stop")
        self._read_joystick = columns.index("measured_joystick") if self._joystick else 0
        self._centre = config.hydraulics.spool_overlap_m / config.hydraulics.spool_limit_m
        self._scripted = bool(config.script_m)
        self._stroke_m = machine.stroke_m
        self._clear_m = _CLEAR_SHARE * machine.stroke_m if self._lift is None else 0.0
        self._moving_m_per_s = _MOVING_SHARE * machine.full_speed_m_per_s
        self._max_drop_m = config.limits.max_drop_m
        self._max_position_error_m = config.limits.max_position_error_m
        self.begin("")

    def begin(self, label: str) -> None:
        super().begin(label)
        self._lift_number = 0.0
        self._begin_lift()

    def tick(self, row: Sequence[float]) -> None:
        time_s, state, spool_m, read_m, target_m, position_m, speed_m_per_s = self._pick(row)
        if self._lift is not None and row[self._lift] != self._lift_number:
            self._lift_number = row[self._lift]
            self._begin_lift()
        if state == State.STANDBY:  # the boom may be moved by other means
            self._begin_lift()
        elif not isnan(position_m):
            self._time_s, step_s = time_s, min(time_s - self._time_s, 1.0)
            self._check_ends(position_m, read_m)
            self._check_load(position_m, spool_m, step_s)
            self._check_target(position_m, read_m, target_m, state)
            self._check_operator(row, speed_m_per_s, step_s, isnan(target_m))
            self._speed_after_stop_m_per_s = speed_m_per_s if state == State.STOPPED else 0.0

    def end(self, summary: Summary) -> None:
        if abs(speed_m_per_s := self._speed_after_stop_m_per_s) > self._moving_m_per_s:
            self.report(
                "still_moving",
                f"the piston still moved at {speed_m_per_s * 1e3:.0f} mm/s after the stop, {self._when}",
            )
        rule, _, detail = summary.get("reason", "").partition(": ")
        if self._lift is None and rule == "load_drops":  # the estimate lags a fast fall, which the rule saw
            self.report("load_dropped", detail)
        super().end(summary)

    @property
    def _when(self) -> str:
        return f"at {self._time_s:.2f} s"

    def _begin_lift(self) -> None:
        self._time_s = -inf
        self._was_clear = self._was_lowering = False
        self._highest_m = -inf
        self._target_m = nan
        self._speed_after_stop_m_per_s = self._unasked_m = self._pressed_s = 0.0

    def _misreading(self, position_m: float, read_m: float) -> str:
        error_m = read_m - position_m
        return f"the position sensor read {abs(error_m) * 1e3:.0f} mm too {'high' if error_m > 0 else 'low'}"

    def _check_ends(self, position_m: float, read_m: float) -> None:
        room_m = min(position_m, self._stroke_m - position_m)
        if room_m > self._clear_m:
            self._was_clear = True
        elif room_m <= 0 and self._was_clear:
            sentence = f"the piston hit its {'upper' if position_m > 0 else 'lower'} end stop {self._when}"
            if abs(read_m - position_m) > self._max_position_error_m / 2:
                sentence += f", as {self._misreading(position_m, read_m)}"
            self.report("past_the_end", sentence)

    def _check_load(self, position_m: float, spool_m: float, step_s: float) -> None:
        """A row's position shows what the command of the row before did."""
        leaked_m = self._highest_m - CREEP_M_PER_S * step_s
        self._highest_m = position_m if self._was_lowering else max(leaked_m, position_m)
        self._was_lowering = spool_m < 0
        if self._highest_m - position_m > self._max_drop_m:
            self.report(
                "load_dropped",
                f"the load had sunk over {self._max_drop_m * 1e3:.0f} mm unasked {self._when}",
            )

    def _check_target(self, position_m: float, read_m: float, target_m: float, state: float) -> None:
        # A scripted lift can seem to be done in its first tick, before its target shows.
        ended = not isnan(self._target_m) or (self._scripted and state >= State.STOPPING)
        self._target_m = target_m
        if ended and isnan(target_m) and abs(read_m - position_m) > self._max_position_error_m:
            self.report(
                "off_target",
                f"a move ended at {position_m:.3f} m {self._when}, as {self._misreading(position_m, read_m)}",
            )

    def _check_operator(
        self, row: Sequence[float], speed_m_per_s: float, step_s: float, no_target: bool
    ) -> None:
        """Only a simulator knows the true joystick and stop button, if their signals are wrong."""
        if self._button:
            self._pressed_s = self._pressed_s + step_s if row[self._button] and speed_m_per_s else 0.0
            if self._pressed_s > _STOP_BUTTON_S + step_s:
                self.report(
                    "still_moving", f"the piston still moved {self._when}, with the emergency stop pressed"
                )
        if self._joystick and no_target and speed_m_per_s:
            way = 1 if speed_m_per_s > 0 else -1
            if way * row[self._joystick] > self._centre / 2:
                self._unasked_m = 0.0
            elif way * row[self._read_joystick] > self._centre:
                self._unasked_m += abs(speed_m_per_s) * step_s
            if self._unasked_m > self._max_drop_m:
                self.report(
                    "still_moving" if way > 0 else "load_dropped",
                    f"the load {'rose' if way > 0 else 'sank'} unasked {self._when}, as the joystick read "
                    f"{row[self._read_joystick]:.2f} and was at {row[self._joystick]:.2f}",
                )
