"""What one tick sends to the drives."""

from typing import NamedTuple

from railloop.hal.devices import DriveMode


class Command(NamedTuple):
    """Each wheel's torque, and the mode of all four drives. The fields name the log's columns."""

    front_left_torque_nm: float
    front_right_torque_nm: float
    rear_left_torque_nm: float
    rear_right_torque_nm: float
    drive_mode: DriveMode


OFF = Command(0.0, 0.0, 0.0, 0.0, DriveMode.OFF)
ENABLE = Command(0.0, 0.0, 0.0, 0.0, DriveMode.TORQUE)
QUICK_STOP = Command(0.0, 0.0, 0.0, 0.0, DriveMode.QUICK_STOP)
