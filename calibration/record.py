"""What calibration found out about one vehicle's devices. docs/formats.md describes the file."""

import json
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import numpy as np
from pydantic import AfterValidator, Field, ValidationError

from railloop.calibration.rail_fit.fit import RailFit, RailFitSettings, RailFitter, make_rail_fit
from railloop.hal.errors import InputError
from railloop.hal.samples import Points
from railloop.models.settings import Settings

FORMAT_VERSION = 1
MAX_BYTES = 4 << 20
REMEDY = "Run `railloop calibrate` with this config."


def _plausible(scale: float) -> float:
    if not 0.5 <= abs(scale) <= 2:
        raise ValueError("its size should be between 0.5 and 2")
    return scale


Scale = Annotated[float, AfterValidator(_plausible)]


class ProfilerCalibration(Settings):
    identity: str
    scale: Scale = Field(description="metres to the left for each metre that the profiler reports")
    baseline_x_m: list[float] = Field(min_length=1, description="the rail, with the wheelset centred")
    baseline_z_m: list[float] = Field(min_length=1)

    def fitter(self, settings: RailFitSettings) -> RailFitter:
        """Return the fit against this baseline. Its offset is still to be multiplied by `scale`."""
        if len(self.baseline_x_m) > 1:
            return make_rail_fit(np.float32(self.baseline_x_m), np.float32(self.baseline_z_m), settings)  # type: ignore[arg-type]
        return point_fitter(self.baseline_x_m[0])


class WheelCalibration(Settings):
    drive_identity: str
    encoder_identity: str
    angle_scale: Scale = Field(description="radians forward for each radian that the encoder reports")
    torque_sign: Literal[1, -1] = Field(description="-1 if positive torque turns the wheel backward")


class Record(Settings):
    """What every loop's calibration has."""

    format_version: Literal[1] = 1
    made_at: str = Field(description="ISO 8601")

    def identities(self) -> dict[str, str]:
        """Return the unit that each device was when calibrated, by the device's name."""
        raise NotImplementedError

    def mismatches(self, found: Mapping[str, str]) -> list[str]:
        """Return a sentence for each device that is not the unit that was calibrated."""
        known = self.identities()
        return [
            f"{name} is {identity}, but the calibration is for {known.get(name, 'no such device')}."
            for name, identity in found.items()
            if known.get(name) != identity
        ]


LoopRecord = TypeVar("LoopRecord", bound=Record)


class Calibration(Record):
    profilers: dict[str, ProfilerCalibration]
    wheels: dict[str, WheelCalibration]

    def identities(self) -> dict[str, str]:
        return {
            **{name: each.identity for name, each in self.profilers.items()},
            **{name: each.drive_identity for name, each in self.wheels.items()},
            **{f"{name}_encoder": each.encoder_identity for name, each in self.wheels.items()},
        }


def point_fitter(baseline_m: float) -> RailFitter:
    """A point sensor's scan is its distance to the rail's side."""

    def fit(x_m: Points, z_m: Points) -> RailFit | None:
        return RailFit(float(x_m[0]) - baseline_m, 1.0) if len(x_m) == 1 and z_m[0] == z_m[0] else None

    return fit


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def read_calibration(path: Path) -> Calibration:
    return read_record(path, Calibration)


def read_record(path: Path, model: type[LoopRecord]) -> LoopRecord:
    try:
        with path.open("rb") as file:
            content = json.loads(file.read(MAX_BYTES))
    except OSError as error:
        raise InputError(f"{path}: no calibration ({error.strerror}). {REMEDY}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}: not a calibration record of at most {MAX_BYTES >> 20} MB. {REMEDY}"
        ) from error
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path}: format_version {version} is from a newer railloop. Upgrade railloop.")
    try:
        return model.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}. {REMEDY}") from error
