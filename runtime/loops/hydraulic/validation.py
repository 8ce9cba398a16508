"""Finds the samples that cannot be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite

from railloop.models.hydraulic.cylinder import BAR_PA, Hydraulics
from railloop.models.hydraulic.devices import HYDRAULIC_INPUTS, PRESSURES
from railloop.runtime.channels.io import Measured
from railloop.runtime.core.loop import Trip
from railloop.runtime.core.snapshot import Stateful, state_field
from railloop.runtime.loops.hydraulic.settings import EPSILON_S, Limits

RULES = ("sensor_stale", "sensor_not_finite", "sensor_implausible", "pressure_limit", "outputs_not_confirmed")
POSITION = len(PRESSURES)
LOWEST_PA = -5 * BAR_PA  # a vacuum, and a sensor's error
BEYOND_STROKE_M = 0.02
_BEYOND_JOYSTICK = 1.1
_RECOVERY_SHARE = 0.1  # of good time, taken off the bad time. So frequent short faults add up to a stop


@dataclass
class SampleValidator(Stateful):
    """Checks each sample's age and range, and counts the time for which one was bad."""

    hydraulics: Hydraulics
    limits: Limits
    channels: Sequence[str]
    bad_s: float = state_field("flawed_s", 0.0)

    def __post_init__(self) -> None:
        self._max_pressure_pa = self.limits.max_pressure_pa
        self._highest_m = self.hydraulics.stroke_m + BEYOND_STROKE_M
        self._max_sample_age_s = self.limits.max_sample_age_s + EPSILON_S

    def fault(self, measured: Measured, joystick: float, now_s: float) -> Trip | None:
        values, at_s = measured
        if now_s - min(at_s) > self._max_sample_age_s:
            return self._unusable(at_s.index(min(at_s)), "sensor_stale", "sends nothing new")
        if not isfinite(sum(values)):
            worst = max(range(len(values)), key=lambda index: (not isfinite(values[index]), values[index]))
            return self._unusable(worst, "sensor_not_finite", "has no valid signal")
        for pressure_pa in values[:POSITION]:
            if not LOWEST_PA <= pressure_pa <= self._max_pressure_pa:
                return self._out_of_range(values[:POSITION])
        if not -BEYOND_STROKE_M <= values[POSITION] <= self._highest_m:
            return Trip("sensor_implausible", f"position reads {values[POSITION]:.3f} m, outside the stroke")
        if abs(joystick) > _BEYOND_JOYSTICK:
            return Trip("sensor_implausible", f"joystick reads {joystick:.2f}, outside -1 to 1")
        return None

    def has_position(self, measured: Measured, now_s: float) -> bool:
        """Tell whether the position's own sample is good, whatever the other channels do."""
        fresh = now_s - measured.at_s[POSITION] <= self._max_sample_age_s
        return fresh and -BEYOND_STROKE_M <= measured.values[POSITION] <= self._highest_m

    def count_bad_tick(self, tick_s: float) -> bool:
        """Return whether samples have now been bad for too long."""
        self.bad_s += tick_s
        return self.bad_s > self.limits.max_dropout_s + EPSILON_S

    def count_good_tick(self, tick_s: float) -> None:
        self.bad_s = max(self.bad_s - _RECOVERY_SHARE * tick_s, 0.0)

    def _unusable(self, index: int, rule: str, detail: str) -> Trip:
        if (name := self.channels[index]) in HYDRAULIC_INPUTS:
            return Trip(rule, f"{name} {detail}")
        how = "is not confirmed" if rule == "sensor_stale" else "is held safe by its coupler"
        return Trip("outputs_not_confirmed", f"{name} {how}")

    def _out_of_range(self, pressures_pa: Sequence[float]) -> Trip:
        too_high = max(pressures_pa) > self._max_pressure_pa
        rule = "pressure_limit" if too_high else "sensor_implausible"
        pressure_pa = max(pressures_pa) if too_high else min(pressures_pa)
        return Trip(
            rule, f"{PRESSURES[pressures_pa.index(pressure_pa)]} reads {pressure_pa / BAR_PA:.0f} bar"
        )
