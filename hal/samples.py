"""What devices measure: SI values, stamped on the loop's clock."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float32]


class Scan(NamedTuple):
    """One profile across the rail, as contiguous arrays in order of rising x."""

    x_m: Points  # to the left
    z_m: Points  # upward, from any datum; NaN where no light came back
    measured_at_s: float


class EncoderSample(NamedTuple):
    """One reading of a wheel's encoder."""

    angle_rad: float  # of the wheel, unwrapped, positive rolling forward
    measured_at_s: float


class DriveSample(NamedTuple):
    """One report of a drive's torque and state."""

    torque_nm: float  # delivered at the wheel, positive driving forward
    enabled: bool  # it follows torque commands
    faulted: bool
    emergency_stop: bool  # the hardware stop wired to this drive is pressed
    measured_at_s: float


class ValueSample(NamedTuple):
    """One channel of an I/O coupler."""

    value: float  # NaN where the signal is invalid, such as a broken wire
    measured_at_s: float
