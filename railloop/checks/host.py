"""Whether this computer keeps time well enough."""

import platform
from typing import Any

import numpy as np

from railloop.checks.finding import Finding
from railloop.checks.survey import Survey
from railloop.config.model import Config
from railloop.drivers.canopen.settings import CanBus
from railloop.systemd.realtime import describe


def judge_host(config: Config, seen: Survey, granted: dict[str, Any]) -> Finding:
    """`granted` is the scheduling under which the survey ran, and empty if none was asked for."""
    gap_s = float(np.diff(seen.times_s).max())
    facts = (
        f"{platform.machine()}, Python {platform.python_version()}, "
        f"longest tick gap {gap_s * 1e3:.1f} ms, {seen.missed_ticks} ticks missed"
    )
    remedy = "Close other programs"
    if granted:
        facts += f", under {describe(granted)}"
        remedy += "" if granted["priority"] else ", or allow the loop real-time priority"
    for name, bus in config.connections.items():
        if config.real_devices and isinstance(bus, CanBus) and bus.heartbeat_timeout_s < 2 * gap_s:
            key = f"buses.{name}.heartbeat_timeout_s"
            return Finding(
                "host", "fail", f"{facts}. That is over half of {key}. {remedy}, or raise that key."
            )
    if seen.missed_ticks:
        return Finding("host", "warn", f"{facts}. {remedy}.")
    return Finding("host", "warn" if granted.get("refused") else "ok", facts)
