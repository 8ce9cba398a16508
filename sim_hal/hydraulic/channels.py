"""Simulated input and output channels, with their scripted faults."""

from collections.abc import Sequence
from functools import partial
from math import isnan

from railloop.hal.samples import ValueSample
from railloop.models.hydraulic.devices import PRESSURES
from railloop.sim_hal.faults import STREAM_KINDS, Fault, FaultyStream, faults_of

FAULT_KINDS = (*STREAM_KINDS, "estop")
_SIZES = {**dict.fromkeys(PRESSURES, 20e5), "joystick": 0.5}


def _distort(name: str, sample: ValueSample, fault: Fault, time_s: float) -> ValueSample:
    usual = fault.size_m if name in ("position", "spool") else _SIZES.get(name, 1.0)
    return sample._replace(value=sample.value + fault.error(time_s, usual, sample.value))


class SimulatedInput:
    def __init__(self, name: str, faults: Sequence[Fault], step_s: float) -> None:
        own = [fault for fault in faults_of(faults, name) if fault.kind != "estop"]
        self._faults = FaultyStream(own, step_s, partial(_distort, name)) if own else None
        self.sample: ValueSample | None = None

    def read(self) -> ValueSample | None:
        return self.sample

    def measure(self, value: float, now_s: float, script_s: float) -> None:
        sample = ValueSample(value, now_s)
        self.sample = self._faults.apply(sample, script_s) if self._faults else sample


class SimulatedOutput(SimulatedInput):
    """A fault spoils the command on its way, so what is confirmed is also what acts."""

    _wanted = 0.0

    def write(self, value: float | None) -> float:
        self._wanted = value = value or 0.0
        return value

    def arm(self) -> None:
        """Only a fault holds it safe, and no operator can end that."""

    def act(self, now_s: float, script_s: float) -> float:
        self.measure(self._wanted, now_s, script_s)
        return 0.0 if self.sample is None or isnan(self.sample.value) else self.sample.value
