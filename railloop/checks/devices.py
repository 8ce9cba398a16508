"""One finding for each device."""

from typing import Any

import numpy as np

from railloop.checks.finding import Finding
from railloop.checks.preflight import MIN_GOOD_SHARE, PreflightChecks
from railloop.checks.survey import Survey
from railloop.devices.opened import Devices
from railloop.hal.samples import DriveSample

_MIN_RATE_SHARE = 0.9  # of the ticks that ran


def judge_device(
    name: str, judge: PreflightChecks[Any], devices: Devices, seen: Survey, calibration: Any
) -> Finding:
    if name not in devices.real:
        return Finding(name, "ok", "simulated")
    device, ages_s, rate_hz = devices.real[name], np.array(seen.ages_s(name)), seen.rates_hz[name]
    facts = [str(device.identity), f"{rate_hz:.0f} Hz", f"{np.median(ages_s) * 1e3:.1f} ms old"]
    facts += [f"{count} {what}" for what, count in device.counts.items() if what != "samples" and count]
    samples = [sample for sample in seen.samples[name] if sample]
    tick_rate_hz = (len(seen.times_s) - 1) / (seen.times_s[-1] - seen.times_s[0])
    problem, last = None, samples[-1] if samples else None
    if np.mean(ages_s <= judge.max_age_s) < MIN_GOOD_SHARE:
        problem = device.problem or "Its samples are too old. Check the cable and the load on the link."
    elif rate_hz < _MIN_RATE_SHARE * judge.min_rate_hz(name, tick_rate_hz):
        needed_hz = judge.min_rate_hz(name, 1 / devices.host.tick_s)
        problem = f"The loop needs {needed_hz:.0f} Hz. Raise its rate, or check the link for losses."
    elif isinstance(last, DriveSample) and last.emergency_stop:
        problem = "Its emergency stop is pressed, or the wire is broken. Release it."
    elif isinstance(last, DriveSample) and last.faulted:
        problem = device.problem or "It reports a fault. Remove the cause; a start then resets it."
    else:
        fact, problem = judge.signal(name, samples, calibration, device.identity)
        facts += [fact] if fact else []
    if not problem and (notice := getattr(device, "notice", None)):
        return Finding(name, "warn", f"{', '.join(facts)}. {notice}")
    return Finding(name, "fail" if problem else "ok", ", ".join(facts) + (f". {problem}" if problem else ""))
