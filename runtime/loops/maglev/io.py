"""The train's devices, read and written as one. Their units are a wheel's angle and torque."""

from collections.abc import Sequence
from math import inf, nan
from typing import NamedTuple

from railloop.hal.devices import Drive, DriveMode, Encoder, Input, Link
from railloop.hal.samples import DriveSample, EncoderSample, ValueSample

NO_ANGLE = EncoderSample(nan, -inf)
_NO_SPEED = ValueSample(nan, -inf)
NO_FEEDBACK = DriveSample(nan, False, False, False, -inf)
_MODES = tuple(DriveMode)


class Measured(NamedTuple):
    """One tick's samples. A device that has never answered has NaN, stamped at minus infinity."""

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


class Command(NamedTuple):
    """What the drive is told in one tick."""

    force_n: float
    drive_mode: DriveMode


class MaglevIO:
    """The maglev loop's `LoopIO`."""

    measured_columns: tuple[str, ...] = Measured._fields
    command_columns: tuple[str, ...] = Command._fields

    def __init__(
        self, position: Encoder, speed: Input, drive: Drive, travel_m_per_rad: float, links: Sequence[Link]
    ) -> None:
        self._position = position
        self._speed = speed
        self._drive = drive
        self._radius_m = travel_m_per_rad
        self.links = links

    def read(self) -> tuple[EncoderSample, ValueSample, DriveSample]:
        return (
            self._position.read() or NO_ANGLE,
            self._speed.read() or _NO_SPEED,
            self._drive.read() or NO_FEEDBACK,
        )

    def estimate(self, samples: tuple[EncoderSample, ValueSample, DriveSample]) -> Measured:
        (angle_rad, travel_at_s), (speed, speed_at_s), (torque_nm, enabled, faulted, pressed, at_s) = samples
        travel_m = angle_rad * self._radius_m
        force_n = torque_nm / self._radius_m
        return Measured(travel_m, travel_at_s, speed, speed_at_s, force_n, enabled, faulted, pressed, at_s)

    def write(self, command: Sequence[float]) -> Sequence[float]:
        force_n, mode = command
        sent_nm = self._drive.write(force_n * self._radius_m, _MODES[int(mode)])
        for link in self.links:
            link.flush()
        return sent_nm / self._radius_m, mode

    def make_safe(self) -> None:
        self.write(Command(0.0, DriveMode.QUICK_STOP))

    def flatten(self, measured: Measured) -> list[float]:
        return list(measured)
