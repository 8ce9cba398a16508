"""The train's devices, read and written as one. They speak of a wheel's angle and torque."""

from collections.abc import Sequence
from math import inf, nan
from typing import NamedTuple

from railloop.hal.devices import Drive, DriveMode, Encoder, Input, Link
from railloop.hal.samples import DriveSample, EncoderSample, ValueSample

NO_ANGLE, _NO_SPEED = EncoderSample(nan, -inf), ValueSample(nan, -inf)
NO_FEEDBACK = DriveSample(nan, False, False, False, -inf)
_MODES = tuple(DriveMode)


class Measured(NamedTuple):
    """A device that has never answered has NaN, stamped at minus infinity."""

    travel_m: float  # of the lead car, since the loop came up
    travel_at_s: float
    speed_m_per_s: float
    speed_at_s: float
    force_n: float
    drive_enabled: float
    drive_faulted: float
    emergency_stop: float
    drive_at_s: float


NO_SAMPLES = Measured(*NO_ANGLE, *_NO_SPEED, *NO_FEEDBACK)


class MaglevIO:
    measured_columns: tuple[str, ...] = Measured._fields
    command_columns: tuple[str, ...] = ("force_n", "drive_mode")

    def __init__(
        self, position: Encoder, speed: Input, drive: Drive, travel_m_per_rad: float, links: Sequence[Link]
    ) -> None:
        self._position, self._speed, self._drive = position, speed, drive
        self._radius_m, self.links = travel_m_per_rad, links
        self._samples = NO_ANGLE, _NO_SPEED, NO_FEEDBACK

    def read(self) -> Measured:
        self._samples = (
            self._position.read() or NO_ANGLE,
            self._speed.read() or _NO_SPEED,
            self._drive.read() or NO_FEEDBACK,
        )
        return self.reread()

    def reread(self) -> Measured:
        (angle_rad, travel_at_s), (speed, speed_at_s), (torque_nm, enabled, faulted, pressed, at_s) = (
            self._samples
        )
        travel_m, force_n = angle_rad * self._radius_m, torque_nm / self._radius_m
        return Measured(travel_m, travel_at_s, speed, speed_at_s, force_n, enabled, faulted, pressed, at_s)

    def write(self, command: Sequence[float]) -> Sequence[float]:
        force_n, mode = command
        sent_nm = self._drive.write(force_n * self._radius_m, _MODES[int(mode)])
        for link in self.links:
            link.flush()
        return sent_nm / self._radius_m, mode

    def make_safe(self) -> None:
        self.write((0.0, DriveMode.QUICK_STOP))

    def flatten(self, measured: Measured) -> list[float]:
        return list(measured)
