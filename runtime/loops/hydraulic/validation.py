"""Finds the samples that cannot be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite

from railloop.models.hydraulic.cylinder import BAR_PA, Hydraulics
from railloop.models.hydraulic.devices import HYDRAULIC_INPUTS, PRESSURES
from railloop.runtime.channels.io import Measured
from railloop.runtime.core.loop import Trip
from railloop.runtime.core.snapshot import Stateful, state_field
from railloop.runtime.loops.hydraulic.settings import Safety

RULES = ("sensor_stale", "sensor_not_finite", "sensor_implausible", "pressure_limit", "outputs_not_confirmed")
POSITION = len(PRESSURES)
LOWEST_PA = -5 * BAR_PA  # a vacuum, and a sensor's error
BEYOND_STROKE_M = 0.02
_BEYOND_JOYSTICK = 1.1
_FORGIVING = 0.1  # so a channel that is bad for over a tenth of the time is a stop too


@dataclass
class SampleValidator(Stateful):
    hydraulics: Hydraulics
    safety: Safety
    channels: Sequence[str]
    flawed_s: float = state_field("flawed_s", 0.0)

    def __post_init__(self) -> None:
        self._highest_pa = self.safety.highest_pa(self.hydraulics)
        self._highest_m = self.hydraulics.stroke_m + BEYOND_STROKE_M
        self._oldest_s = self.safety.max_sample_age_s + 1e-6

    def flaw(self, measured: Measured, joystick: float, now_s: float) -> Trip | None:
        values, at_s = measured
        if now_s - min(at_s) > self._oldest_s:
            return self._unusable(at_s.index(min(at_s)), "sensor_stale", "sends nothing new")
        if not isfinite(sum(values)):
            worst = max(range(len(values)), key=lambda index: (not isfinite(values[index]), values[index]))
            return self._unusable(worst, "sensor_not_finite", "has no valid signal")
        for pressure_pa in values[:POSITION]:
            if not LOWEST_PA <= pressure_pa <= self._highest_pa:
                return self._out_of_range(values[:POSITION])
        if not -BEYOND_STROKE_M <= values[POSITION] <= self._highest_m:
            return Trip("sensor_implausible", f"position reads {values[POSITION]:.3f} m, outside the stroke")
        if joystick and abs(joystick) > _BEYOND_JOYSTICK:
            return Trip("sensor_implausible", f"joystick reads {joystick:.2f}, outside -1 to 1")
        return None

    def has_position(self, measured: Measured, now_s: float) -> bool:
        """Tell whether the position's own sample is good, whatever the other channels do."""
        fresh = now_s - measured.at_s[POSITION] <= self._oldest_s
        return fresh and -BEYOND_STROKE_M <= measured.values[POSITION] <= self._highest_m

    def lasting(self, flaw: Trip, tick_s: float) -> Trip | None:
        """Return the flaw, once flaws have gone on for too long."""
        self.flawed_s += tick_s
        return flaw if self.flawed_s > self.safety.max_dropout_s + 1e-6 else None

    def forgive(self, tick_s: float) -> None:
        """Count a tick with no flaw."""
        self.flawed_s = max(self.flawed_s - _FORGIVING * tick_s, 0.0)

    def _unusable(self, index: int, rule: str, detail: str) -> Trip:
        if (name := self.channels[index]) in HYDRAULIC_INPUTS:
            return Trip(rule, f"{name} {detail}")
        how = "is not confirmed" if rule == "sensor_stale" else "is held safe by its coupler"
        return Trip("outputs_not_confirmed", f"{name} {how}")

    def _out_of_range(self, pressures_pa: Sequence[float]) -> Trip:
        too_high = max(pressures_pa) > self._highest_pa
        rule = "pressure_limit" if too_high else "sensor_implausible"
        pressure_pa = max(pressures_pa) if too_high else min(pressures_pa)
        return Trip(
            rule, f"{PRESSURES[pressures_pa.index(pressure_pa)]} reads {pressure_pa / BAR_PA:.0f} bar"
        )
