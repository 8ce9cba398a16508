"""Where logs go, and how much they keep."""

from typing import Literal

from pydantic import Field

from railloop.models.settings import Settings


class LogSettings(Settings):
    """Where logs go, and how much they keep."""

    folder: str = Field("runs", min_length=1, description="for each log that --log does not name")
    budget_mb: float = Field(
        5000.0, ge=1, le=1e9, description="past this, the oldest logs that railloop named there are deleted"
    )
    part_mb: float = Field(
        500.0, ge=0.1, le=1e9, description="a run goes on in a new file after this much, before compression"
    )
    scans: Literal["faults", "all", "none"] = Field(
        "faults", description="which raw scans are kept: those around faults, all or none"
    )
    scans_before_s: float = Field(3.0, gt=0, le=30, description="how long before a fault they start")

    @property
    def part_bytes(self) -> float:
        """Small enough that deleting one part leaves most of the budget's history."""
        return min(self.part_mb, self.budget_mb / 4) * 1e6
