"""What calibration found out about one hydraulic rig. docs/formats.md describes the file."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from railloop.calibration.record import Record, Scale
from railloop.models.settings import Settings


class SensorCalibration(Settings):
    """One analog sensor's zero and span."""

    identity: str
    zero: float = Field(description="what it reads where the true value is 0")
    span: Scale = Field(description="the true change for each unit that its reading changes")

    def corrected(self, reading: float) -> float:
        return (reading - self.zero) * self.span


class SpoolCalibration(Settings):
    """The proportional valve's overlap in each direction."""

    identity: str
    lifting_overlap_m: float = Field(ge=0, le=0.05, description="the command at which oil begins to flow")
    lowering_overlap_m: float = Field(ge=0, le=0.05, description="the same the other way, without its sign")


class HydraulicCalibration(Record):
    """The calibration record of a hydraulic rig."""

    loop: Literal["hydraulic"]
    sensors: dict[str, SensorCalibration]
    spool: SpoolCalibration

    def identities(self) -> dict[str, str]:
        return {"spool": self.spool.identity, **{name: each.identity for name, each in self.sensors.items()}}

    def mismatches(self, found: Mapping[str, str]) -> list[str]:
        """A digital channel has nothing to calibrate."""
        known = self.identities()
        return super().mismatches({name: identity for name, identity in found.items() if name in known})
