"""Whether each channel's signal is one that the loop would start on, and a policy lifts on this rig."""

from typing import Any

import numpy as np

from railloop.calibration.hydraulic.record import HydraulicCalibration
from railloop.checks.preflight import PreflightChecks
from railloop.loops.hydraulic.config import HydraulicConfig
from railloop.models.hydraulic.cylinder import BAR_PA
from railloop.models.hydraulic.devices import HYDRAULIC_INPUTS, PRESSURES
from railloop.plugin.factory import LoopFactory
from railloop.runtime.loops.hydraulic.validation import BEYOND_STROKE_M, LOWEST_PA
from railloop.sim_hal.hydraulic.settings import Simulation

_MAX_NOISE_SHARE = 0.006  # rms; the policies are tested at this much
_TRIAL_S = 40.0  # at full speed


class HydraulicChecks(PreflightChecks[HydraulicConfig]):
    """The hydraulic part of `railloop check`."""

    def __init__(self, factory: LoopFactory[HydraulicConfig]) -> None:
        super().__init__(factory)
        self.max_age_s = self.config.safety.max_sample_age_s

    def min_rate_hz(self, name: str, tick_rate_hz: float) -> float:
        """A coupler on a serial line has its own rate."""
        return min(tick_rate_hz, 1 / self.max_age_s)

    def signal(
        self, name: str, samples: list[Any], calibration: HydraulicCalibration | None, identity: str
    ) -> tuple[str | None, str | None]:
        if name not in HYDRAULIC_INPUTS:
            return "safe value confirmed", None
        values = np.array([sample.value for sample in samples])
        if invalid := np.isnan(values).mean():
            return f"invalid in {invalid:.0%} of its samples", "Check the sensor, its wire and its counts."
        if name == "emergency_stop":
            remedy = "Release it, and check its wire. A normally closed button needs `inverted: true`."
            return ("pressed", remedy) if values.any() else ("released", None)
        if calibration and calibration.identities().get(name) == identity:
            values = np.array(list(map(calibration.sensors[name].corrected, values)))
        return self._analog(name, values)

    def trial_changes(self, age_s: float) -> dict[str, Any]:
        """Real sensors give no load to try, so that is the first lift's."""
        config, hydraulics = self.config, self.config.hydraulics
        if not config.real_devices and config.script_m:
            return {"simulation": config.simulation.model_copy(update={"miswiring": {}})}
        low_m, high_m = config.limits.travel_m
        ends = {"start_m": low_m, "target_m": min(high_m, low_m + hydraulics.full_speed_m_per_s * _TRIAL_S)}
        return {
            "plant": hydraulics,
            "simulation": Simulation(lifts=[config.simulation.lifts[0].model_copy(update=ends)]),
        }

    def _analog(self, name: str, values: Any) -> tuple[str, str | None]:
        hydraulics, remedy = self.config.hydraulics, "Check its range, and calibrate."
        if name in PRESSURES:
            unit, factor, scale = " bar", 1 / BAR_PA, 100 * BAR_PA
            low, high = LOWEST_PA, self.config.limits.max_pressure_pa
        elif name == "position":
            unit, factor, scale = " mm", 1e3, hydraulics.stroke_m
            low, high = -BEYOND_STROKE_M, hydraulics.stroke_m + BEYOND_STROKE_M
        else:
            unit, factor, scale, remedy = "", 1.0, 1.0, "Let go of it, or calibrate."
            low = -(high := hydraulics.spool_overlap_m / hydraulics.spool_limit_m)
        median, noise = float(np.median(values)), float(np.std(np.diff(values)) / np.sqrt(2))
        fact = f"{median * factor:.2f}{unit}, noise {noise * factor:.2f}{unit}"
        if not low <= median <= high:
            return fact, f"The loop needs {low * factor:.3g} to {high * factor:.3g}{unit}. {remedy}"
        if noise > _MAX_NOISE_SHARE * scale:
            return fact, "That is too noisy. Check its screen and earth, or turn on its terminal's filter."
        return fact, None
