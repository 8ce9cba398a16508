"""The rig's channels, ticking through a calibration."""

from collections.abc import Sequence
from math import isfinite

import numpy as np

from railloop.calibrating.ticking import Ticking
from railloop.calibration.record import CalibrationError
from railloop.calibration.statistics import drift, trimmed_mean
from railloop.devices.opened import Devices
from railloop.loops.hydraulic.config import HydraulicConfig
from railloop.models.hydraulic.devices import HYDRAULIC_INPUTS
from railloop.models.kernel import Floats
from railloop.sim_hal.emulators.remote import Remote

_SETTLE_S = 0.2
_RECORD_S = 0.5
_ATTEMPTS = 3  # for a value that is still settling


class Session(Ticking):
    """Every output has its safe value, except in a tick that says otherwise."""

    def __init__(self, config: HydraulicConfig, devices: Devices, remote: Remote | None) -> None:
        super().__init__(devices, remote, config.roles, config.safety.max_sample_age_s)
        self._ticks = round(_RECORD_S / config.tick_s)
        self.outputs = {name: devices[name] for name in config.roles if name not in HYDRAULIC_INPUTS}

    def tick(self, **asked: float) -> None:
        self._read()
        for name, output in self.outputs.items():
            output.write(asked.get(name))
        self._flush()

    def is_valid(self, name: str) -> bool:
        return self.is_fresh(name) and isfinite(self.samples[name].value)

    def record(self, names: Sequence[str]) -> dict[str, Floats]:
        """Return half a second of each channel's valid samples."""
        self.pause(_SETTLE_S)
        found: dict[str, list[float]] = {name: [] for name in names}
        for _ in range(self._ticks):
            self.tick()
            for name in filter(self.is_valid, names):
                found[name].append(self.samples[name].value)
        return {name: np.array(values) for name, values in found.items()}

    def steady(self, name: str, tolerance: float, others: Sequence[str] = ()) -> dict[str, float]:
        """Return the mean of a channel that stands still, and of those others that have one."""
        for _ in range(_ATTEMPTS):
            found = self.record(list({name, *others}))
            if len(values := found[name]) < self._ticks * 0.9:
                raise self.failure(name, f"had a valid sample in only {len(values)} of {self._ticks} ticks")
            if drift(values) <= tolerance + float(np.std(np.diff(values))):
                return {each: trimmed_mean(values) for each, values in found.items() if len(values)}
        raise CalibrationError(f"{name} kept changing while it was read. Hold it steady.")
