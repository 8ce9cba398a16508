"""Adhesion findings, for people."""

from collections.abc import Mapping
from typing import Any

_STRETCHES_IN_A_LINE = 4


def describe_stretch(stretch: Mapping[str, Any]) -> str:
    unit = "s" if stretch["from_m"] is None else "m"
    detail = stretch["reason"] or f"{stretch['probability']:.0%}"
    start, end = stretch[f"from_{unit}"], stretch[f"to_{unit}"]
    return f"{stretch['level']} ({detail}) from {start:.1f} to {end:.1f} {unit}"


def adhesion_line(findings: Mapping[str, Any]) -> str:
    if "failure" in findings:
        return f"not judged: {findings['failure']}"
    shown = findings["stretches"][-_STRETCHES_IN_A_LINE:]
    earlier = "...; " if len(findings["stretches"]) > len(shown) else ""
    return earlier + "; ".join(map(describe_stretch, shown))
