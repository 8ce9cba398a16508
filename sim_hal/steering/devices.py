"""What can be scripted for the vehicle's devices."""

from railloop.hal.names import ENCODERS, PROFILERS, WHEELS
from railloop.sim_hal.devices import DRIVE_KINDS
from railloop.sim_hal.faults import STREAM_KINDS

FAULT_KINDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(PROFILERS, STREAM_KINDS),
    **dict.fromkeys(WHEELS, DRIVE_KINDS),
    **dict.fromkeys(ENCODERS, STREAM_KINDS),
}
