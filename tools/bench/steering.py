"""Times the real steering loop, log and all, in turns with the baseline on the same scans."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np

from railloop.assembly import Run
from railloop.config_file import load_config_as
from railloop.emulation import spare_bench_ports
from railloop.hal.errors import DeviceError
from railloop.loops.steering.config import SteeringConfig
from railloop.models.steering.devices import ENCODERS, PROFILERS
from railloop.models.vehicle import Vehicle
from railloop.tools.bench.baseline import Frame, PlainController, freshly_written, hot_us, paced_us
from railloop.tools.bench.timing import Tap, compare, logged, rounds_of, tapped

_FAST_TICKS_PER_PACED_TICK = 20
_MAX_ROUND_S = 20.0


def _oval(seconds: float, *, fast: bool) -> Run:
    changes = {"duration_s": seconds, "simulation.start_speed_m_per_s": None, "safety.max_tick_gap_s": 10}
    return Run(load_config_as(SteeringConfig, "steering-oval", changes), fast=fast)


def _frames(seconds: float) -> list[Frame]:
    run, frames = _oval(seconds, fast=True), list[Frame]()

    def keep(_: Sequence[float]) -> None:
        scans = [(scan.x_m, scan.z_m.copy()) for each in PROFILERS if (scan := run.devices[each].read())]
        frames.append(
            (scans, [sample.angle_rad for each in ENCODERS if (sample := run.devices[each].read())])
        )

    run.execute(listeners=[Tap(keep)])
    return frames


def _paced(run: Run) -> tuple[Any, dict[str, Any]]:
    """Return rows of latency, wake error, processor time, wall time and scan age, and the summary."""
    names = ("latency_us", "wake_error_us", "clock_s", "measured_front_lead_scan_at_s")
    rows, summary = tapped(run, names, (time.process_time, time.monotonic))
    return np.column_stack([rows[:, :2], rows[:, 4:], rows[:, 2] - rows[:, 3]]), summary


def _through_drivers(seconds: float) -> tuple[Any, dict[str, Any]]:
    """Time the loop on four RF627 streams and four drives, emulated in another process."""
    with tempfile.TemporaryDirectory() as folder:
        changes = spare_bench_ports() | {
            "buses.can": {"channel": f"{folder}/can", "heartbeat_timeout_s": 1},
            "safety": {"max_tick_gap_s": 10, "max_dropout_s": 0.2},
            "realtime": {"priority": 0, "lock_memory": False},  # as the baseline has neither
            "track": {"closed": True, "sections": [{"length_m": 100}]},
            "duration_s": seconds,
        }
        options = [part for key, value in changes.items() for part in ("--set", f"{key}={json.dumps(value)}")]
        command = [sys.executable, "-m", "railloop", "emulate", "steering-bench", *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as emulator:
            try:
                if not any(line.startswith("Ready") for line in emulator.stdout or ()):
                    raise DeviceError("The benchmark's emulator did not start; its message is above.")
                run = Run(load_config_as(SteeringConfig, "steering-bench", changes))
                run.start()
                return _paced(run)
            finally:
                emulator.terminate()


def measure(seconds: float) -> dict[str, Any]:
    round_s, *_ = rounds = rounds_of(seconds, _MAX_ROUND_S)
    frames = _frames(round_s)
    sample = _oval(round_s, fast=True)
    plain = PlainController(sample.ticker.controller.policy.source, Vehicle(), sample.config.tick_s)
    hot_us(plain, frames[:20])

    ours, theirs, fast_us, plain_us, overruns = [], [], [], [], 0
    for _ in rounds:
        rows, summary = _paced(_oval(round_s, fast=False))
        ours.append(rows)
        overruns += summary["timing"]["overruns"]
        theirs.append(np.array(paced_us(plain.step, frames, sample.config.tick_s, freshly_written)).T)
        fast = logged(_oval(round_s * _FAST_TICKS_PER_PACED_TICK, fast=True))
        fast_us.append(sample.config.tick_s * 1e6 / fast["timing"]["real_time_factor"])
        plain_us.append(hot_us(plain, frames * 5))

    def at(percent: float, column: int) -> dict[str, float]:
        return compare(
            *(float(np.percentile(np.concatenate(side)[:, column], percent)) for side in (ours, theirs))
        )

    wired, _ = _through_drivers(seconds)
    wired_cpu_s, wired_wall_s = wired[-1, 2:4] - wired[0, 2:4]
    plain_paced_us = np.concatenate(theirs)[:, 0]
    cpu_s, wall_s = np.sum([rows[-1, 2:4] - rows[0, 2:4] for rows in ours], axis=0)
    drifts_us = [
        np.median(late) - np.median(early) for early, late in (np.array_split(rows[:, 1], 2) for rows in ours)
    ]
    return {
        "engine": summary["engine"],
        "comparisons": {
            "latency_p50": at(50, 0),
            "latency_p99": at(99, 0),
            "wake_error_p50": at(50, 1),
            "wake_error_p99": at(99, 1),
            **{
                f"drivers_latency_p{percent}": compare(
                    *(float(np.percentile(side, percent)) for side in (wired[:, 0], plain_paced_us))
                )
                for percent in (50, 99)
            },
            "fast_tick": compare(median(fast_us), median(plain_us)),
        },
        "drift_us": round(float(max(drifts_us, key=abs)), 2),
        "cpu_share": round(float(cpu_s / wall_s), 4),
        "overruns": overruns,
        "drivers_cpu_share": round(float(wired_cpu_s / wired_wall_s), 4),
        "drivers_scan_age_us": round(float(np.median(wired[:, 4])) * 1e6),
    }
