"""What can be scripted for the vehicle's devices."""

from math import nan

import numpy as np

from railloop.hal.names import ENCODERS, PROFILERS, WHEELS
from railloop.hal.samples import Scan
from railloop.sim_hal.devices import DRIVE_KINDS
from railloop.sim_hal.faults import STREAM_KINDS, Fault

FAULT_KINDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(PROFILERS, STREAM_KINDS),
    **dict.fromkeys(WHEELS, DRIVE_KINDS),
    **dict.fromkeys(ENCODERS, STREAM_KINDS),
}


def distort_scan(scan: Scan, fault: Fault) -> Scan:
    if fault.kind == "nan":
        return scan._replace(z_m=np.full_like(scan.z_m, nan))
    return scan._replace(x_m=scan.x_m + np.float32(fault.error(fault.size_m)))
