"""Brings the maglev logic's snapshots from earlier log formats up to date."""

from typing import Any

_PARTS_OF_FORMAT_1 = ("samples", "standstill", "progress", "reference")


def from_format_1(parts: list[dict[str, Any]]) -> dict[str, Any]:
    return dict(zip(_PARTS_OF_FORMAT_1, parts, strict=True))
