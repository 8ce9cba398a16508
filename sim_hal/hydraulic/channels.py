"""Simulated input and output channels, with their scripted faults."""

from collections.abc import Sequence
from typing import TypeVar

from railloop.models.hydraulic.devices import PRESSURES
from railloop.sim_hal.channels import SimulatedInput
from railloop.sim_hal.faults import STREAM_KINDS, Fault, faults_of

FAULT_KINDS = (*STREAM_KINDS, "estop")
_SIZES = {**dict.fromkeys(PRESSURES, 20e5), "joystick": 0.5}


Channel = TypeVar("Channel", bound=SimulatedInput)


def simulated(kind: type[Channel], name: str, faults: Sequence[Fault], step_s: float) -> Channel:
    own = [fault for fault in faults_of(faults, name) if fault.kind != "estop"]
    return kind(own, step_s, None if name in ("position", "spool") else _SIZES.get(name, 1.0))
