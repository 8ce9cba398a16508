"""Whether this computer keeps time well enough, and is fast enough for the config's rate."""

import platform
from collections.abc import Iterator
from typing import Any

import numpy as np

from railloop.assembly import Run
from railloop.checks.finding import Finding
from railloop.checks.preflight import PreflightChecks
from railloop.checks.survey import Survey
from railloop.config.model import Config
from railloop.drivers.canopen.settings import CanBus
from railloop.hal.clock import MIN_RATE_HZ
from railloop.hal.errors import InputError
from railloop.runtime.core.scheduler import MAX_BUSY_SHARE
from railloop.systemd.realtime import describe

_PACED_TRIAL_S = 1.0
_OVERLOADED_SHARE = 0.8  # of the period, at the median: the longer ticks are then missed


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


def judge_headroom(checks: PreflightChecks[Any], seen: Survey, age_s: float) -> Iterator[Finding]:
    """Time the loop on simulated devices at its real pace, and add what the real drivers took."""
    config = checks.config
    try:
        timing = Run(checks.trial(config.policy, age_s, _PACED_TRIAL_S)).execute()["timing"]
    except InputError:  # the policy's own finding tells why
        return
    # The wait for a policy in a worker takes no processor time, but it is in the latency.
    work_s = max(timing["busy_us"]["p50"], timing["latency_us"]["p50"]) * 1e-6
    yield headroom(config, work_s + (float(np.median(seen.busy_s)) if config.real_devices else 0.0))


def headroom(config: Config, work_s: float) -> Finding:
    share = work_s / config.tick_s
    facts = f"the loop works for up to {work_s * 1e3:.1f} ms of each {config.tick_s * 1e3:.3g} ({share:.0%})"
    if share <= MAX_BUSY_SHARE:
        return Finding("headroom", "ok", facts)
    remedy = "Use the computer's fastest power mode, a smaller policy or a faster computer"
    if (max_rate_hz := int(MAX_BUSY_SHARE / work_s)) >= MIN_RATE_HZ:
        remedy += f", or set rate_hz to {max_rate_hz} or less"
    if share > _OVERLOADED_SHARE:
        return Finding("headroom", "fail", f"{facts}. This computer is too slow for that. {remedy}.")
    return Finding("headroom", "warn", f"{facts}, which leaves little to spare. {remedy}.")
