"""Brings the steering logic's snapshots from earlier log formats up to date."""

from typing import Any

_PARTS_OF_FORMAT_1 = (
    "drives",
    "encoders",
    "profilers",
    "tachometer",
    "observer",
    "motion",
    "guidance",
    "readiness",
    "steering",
    "traction",
    "motion_request",
    "slip_guard",
    "probe",
    "sweep",
)


def from_format_1(parts: list[dict[str, Any]]) -> dict[str, Any]:
    # The first release had no slip guard or probe, and only a sweep has the last part.
    return dict(zip(_PARTS_OF_FORMAT_1, parts, strict=False))
