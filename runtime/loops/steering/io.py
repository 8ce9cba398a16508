"""The vehicle's twelve devices, read and written as one."""

from collections.abc import Sequence
from itertools import chain
from math import inf, nan
from operator import mul
from typing import NamedTuple

from railloop.calibration.rail_fit.fit import RailFit, RailFitter
from railloop.hal.devices import Drive, DriveMode, Encoder, Link, Profiler
from railloop.hal.samples import DriveSample, EncoderSample, Scan
from railloop.models.steering.devices import WHEELS
from railloop.runtime.loops.steering.measured import COLUMNS, Measured

_NO_ANGLE = EncoderSample(nan, -inf)
_NO_FEEDBACK = DriveSample(nan, False, False, False, -inf)
_MODES = tuple(DriveMode)

Samples = tuple[Sequence[Scan | None], Sequence[EncoderSample], Sequence[DriveSample]]


class Corrections(NamedTuple):
    """Factors from each device's own sign and scale to the vehicle's."""

    offset_scales: Sequence[float] = (1.0,) * 4
    angle_scales: Sequence[float] = (1.0,) * 4
    torque_signs: Sequence[int] = (1,) * 4


class SteeringIO:
    """The steering loop's `LoopIO`: four profilers, four encoders and four drives."""

    measured_columns = COLUMNS
    command_columns = (*(f"{wheel}_torque_nm" for wheel in WHEELS), "drive_mode")

    def __init__(
        self,
        profilers: Sequence[Profiler],
        rail_fits: Sequence[RailFitter],
        encoders: Sequence[Encoder],
        drives: Sequence[Drive],
        corrections: Corrections,
        links: Sequence[Link],
    ) -> None:
        self._profilers = profilers
        self._rail_fits = rail_fits
        self._encoders = encoders
        self._drives = drives
        self._corrections = corrections
        self.links = links
        self.scans: list[Scan | None] = [None] * 4

    def read(self) -> Samples:
        self.scans = [profiler.read() for profiler in self._profilers]
        angles = [encoder.read() or _NO_ANGLE for encoder in self._encoders]
        return self.scans, angles, [drive.read() or _NO_FEEDBACK for drive in self._drives]

    def estimate(self, samples: Samples) -> Measured:
        """Fit the rail in each scan, and apply the calibration."""
        scans, angles, feedback = samples
        offset_scales, angle_scales, torque_signs = self._corrections
        offsets_m = [nan] * 4
        qualities = [0.0] * 4
        stamps_s = [-inf] * 4
        for index, scan in enumerate(scans):
            if scan is not None:
                x_m, z_m, stamps_s[index] = scan
                if fit := self._rail_fits[index](x_m, z_m):
                    offsets_m[index] = fit.offset_m * offset_scales[index]
                    qualities[index] = fit.quality
        angles_rad, angles_at_s = zip(*angles, strict=False)
        torques_nm, *status = zip(*feedback, strict=False)
        return Measured(
            offsets_m,
            qualities,
            stamps_s,
            list(map(mul, angles_rad, angle_scales)),
            angles_at_s,
            list(map(mul, torques_nm, torque_signs)),
            *status,
        )

    def fits(self) -> list[RailFit | None]:
        """Return the whole of each fit that the last reading used, before its calibrated scale."""
        return [scan and fit(*scan[:2]) for scan, fit in zip(self.scans, self._rail_fits, strict=True)]

    def write(self, command: Sequence[float]) -> Sequence[float]:
        mode = _MODES[int(command[4])]
        sent = list(command)
        for wheel, sign in enumerate(self._corrections.torque_signs):
            sent[wheel] = sign * self._drives[wheel].write(sign * command[wheel], mode)
        for link in self.links:
            link.flush()
        return sent

    def make_safe(self) -> None:
        self.write((0.0, 0.0, 0.0, 0.0, DriveMode.QUICK_STOP))

    def flatten(self, measured: Measured) -> list[float]:
        return list(chain.from_iterable(measured))
