"""The monitors' findings, for people."""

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


def wear_line(found: Mapping[str, Any]) -> str:
    if "failure" in found:
        return f"not counted: {found['failure']}"
    wheel, most = max(found["wheels"].items(), key=lambda item: item[1]["friction_work_j"])
    kept = found.get("trouble") or (found["record"] and f"added to {found['record']}")
    line = f"about {most['friction_work_j']:.2g} J of friction work in {most['distance_m']:.1f} m"
    return f"{line}, at the worst wheel ({wheel}){f'; {kept}' if kept else ''}"


LINES = {"adhesion": adhesion_line, "wear": wear_line}
