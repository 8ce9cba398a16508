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
        *,
        reuses_fits: bool,
    ) -> None:
        """With `reuses_fits`, a scan that is read again is not fitted again."""
        self._profilers = profilers
        self._rail_fits = rail_fits
        self._encoders = encoders
        self._drives = drives
        self._corrections = corrections
        self.links = links
        self.scans: list[Scan | None] = [None] * 4
        self.fits: list[RailFit | None] = [None] * 4  # of those scans, before their calibrated scales
        self._reuses_fits = reuses_fits
        self._fitted: list[Scan | None] = [None] * 4
        self._rails = [(nan, 0.0, -inf)] * 4  # offset, quality and time stamp

    def read(self) -> Samples:
        self.scans = [profiler.read() for profiler in self._profilers]
        angles = [encoder.read() or _NO_ANGLE for encoder in self._encoders]
        return self.scans, angles, [drive.read() or _NO_FEEDBACK for drive in self._drives]

    def estimate(self, samples: Samples) -> Measured:
        """Fit the rail in each new scan, and apply the calibration."""
        scans, angles, feedback = samples
        offset_scales, angle_scales, torque_signs = self._corrections
        for index, scan in enumerate(scans):
            if scan is not self._fitted[index] or not self._reuses_fits:
                self._fitted[index] = scan
                fit = scan and self._rail_fits[index](scan[0], scan[1])
                self.fits[index] = fit
                offset_m = fit.offset_m * offset_scales[index] if fit else nan
                self._rails[index] = offset_m, fit.quality if fit else 0.0, scan[2] if scan else -inf
        # A keyword makes `zip` several times slower.
        angles_rad, angles_at_s = zip(*angles)  # noqa: B905
        torques_nm, *status = zip(*feedback)  # noqa: B905
        return Measured._make(
            (
                *zip(*self._rails),  # noqa: B905
                list(map(mul, angles_rad, angle_scales)),
                angles_at_s,
                list(map(mul, torques_nm, torque_signs)),
                *status,
            )
        )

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
