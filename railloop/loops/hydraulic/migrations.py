"""Brings the hydraulic logic's snapshots from earlier log formats up to date."""

from typing import Any

_PARTS_OF_FORMAT_1 = ("progress", "samples", "motion", "load", "selector", "load_monitor", "demand", "valves")


def from_format_1(parts: list[dict[str, Any]]) -> dict[str, Any]:
    return dict(zip(_PARTS_OF_FORMAT_1, parts, strict=True))
