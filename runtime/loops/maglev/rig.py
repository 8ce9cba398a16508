"""The train's devices, read and written as one. They speak of a wheel's angle and torque."""

from collections.abc import Sequence
from math import exp, inf, isfinite, nan
from typing import NamedTuple

from railloop.hal.devices import Drive, DriveMode, Encoder, Input, Link
from railloop.hal.samples import DriveSample, EncoderSample, ValueSample
from railloop.models.maglev import Machine

_NO_ANGLE, _NO_SPEED = EncoderSample(nan, -inf), ValueSample(nan, -inf)
_NO_FEEDBACK = DriveSample(nan, False, False, False, -inf)
_MODES = tuple(DriveMode)
_TACHOMETER_PER_S = 15.0  # its bandwidth: well above the laws', and low enough to forgive a late time stamp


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


class Tachometer:
    """Speed from a drive's encoder, by an alpha-beta-gamma filter that knows the force, so does not lag it.

    A plain difference would not do: at 5 m/s, a time stamp that is 0.2 ms off makes it 0.1 m/s wrong.
    """

    def __init__(self, encoder: Encoder, drive: Drive, machine: Machine) -> None:
        self._encoder, self._drive, self._radius_m = encoder, drive, machine.travel_m_per_rad
        self._per_nm = 1 / (machine.travel_m_per_rad * machine.mass_kg)
        self._travel_m, self._at_s, self._load_m_per_s2 = nan, -inf, 0.0
        self._sample: ValueSample | None = None

    def read(self) -> ValueSample | None:
        angle_rad, at_s = self._encoder.read() or _NO_ANGLE
        if at_s > self._at_s:
            travel_m, gap_s = angle_rad * self._radius_m, at_s - self._at_s
            if self._sample and isfinite(self._sample.value):
                travel_m, speed = self._follow(travel_m, self._sample.value, gap_s)
            else:
                speed, self._load_m_per_s2 = (travel_m - self._travel_m) / gap_s, 0.0
            self._travel_m, self._at_s, self._sample = travel_m, at_s, ValueSample(speed, at_s)
        return self._sample

    def _follow(self, travel_m: float, speed: float, gap_s: float) -> tuple[float, float]:
        gain = gap_s * ((self._drive.read() or _NO_FEEDBACK).torque_nm * self._per_nm + self._load_m_per_s2)
        surprise_m = travel_m - self._travel_m - gap_s * (speed + gain / 2)
        kept = exp(-_TACHOMETER_PER_S * gap_s)
        self._load_m_per_s2 += (1 - kept) ** 3 * surprise_m / gap_s**2
        speed += gain + 1.5 * (1 - kept) ** 2 * (1 + kept) * surprise_m / gap_s
        return travel_m - kept**3 * surprise_m, speed


class MaglevRig:
    measured_columns: tuple[str, ...] = Measured._fields
    command_columns: tuple[str, ...] = ("force_n", "drive_mode")

    def __init__(
        self, position: Encoder, speed: Input, drive: Drive, travel_m_per_rad: float, links: Sequence[Link]
    ) -> None:
        self._position, self._speed, self._drive = position, speed, drive
        self._radius_m, self.links = travel_m_per_rad, links
        self._samples = _NO_ANGLE, _NO_SPEED, _NO_FEEDBACK

    def read(self) -> Measured:
        self._samples = (
            self._position.read() or _NO_ANGLE,
            self._speed.read() or _NO_SPEED,
            self._drive.read() or _NO_FEEDBACK,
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
