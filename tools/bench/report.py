"""Prints the benchmark."""

import json
import os
import platform
import sys

from rich import box
from rich.console import Console
from rich.table import Table

from railloop.tools.bench.loops import measure_loops
from railloop.tools.bench.networks import measure_networks
from railloop.tools.bench.steering import measure

_LABELS = {
    "latency_p50": "sense to command at 100 Hz, median",
    "latency_p99": "sense to command at 100 Hz, 99%",
    "drivers_latency_p50": "the same through the drivers, median",
    "drivers_latency_p99": "the same through the drivers, 99%",
    "wake_error_p50": "wake error, median",
    "wake_error_p99": "wake error, 99%",
    "fast_tick": "whole --fast tick / hot controller",
    **{f"{loop}_latency_p50": f"{loop}: sense to command, median" for loop in ("hydraulic", "maglev")},
    **{f"{loop}_latency_p99": f"{loop}: sense to command, 99%" for loop in ("hydraulic", "maglev")},
}


def bench_command(seconds: float, *, as_json: bool) -> None:
    print(f"Measuring for about {7.5 * seconds + 8:.0f} s. Leave the machine idle.", file=sys.stderr)
    machine = f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    result = {"machine": machine, **measure(seconds), "networks": measure_networks()}
    result["comparisons"] |= measure_loops(seconds)
    if as_json:
        print(json.dumps(result))
        return
    table = Table("", box=box.SIMPLE)
    for title in ("railloop, µs", "baseline, µs", "ratio"):
        table.add_column(title, justify="right")
    rows = {_LABELS[name]: row for name, row in result["comparisons"].items()}
    rows |= {f"load_network, hot: {name}": row for name, row in result["networks"].items()}
    for label, row in rows.items():
        table.add_row(label, f"{row['railloop_us']:.1f}", f"{row['baseline_us']:.1f}", f"{row['ratio']:.1f}x")
    Console().print(table)
    print(
        "Baseline: four np.polyfit peaks and onnxruntime on the same scans and network, with a plain sleep.\n"
        "For the other loops, their laws and rules in numpy and onnxruntime.\n"
        f"Loop process: {result['cpu_share']:.1%} of a core, drift {result['drift_us']:+.1f} µs, "
        f"{result['overruns']} ticks missed, engine {result['engine']} ({machine}).\n"
        f"With four RF627 streams at 485 Hz and four drives, all emulated: {result['drivers_cpu_share']:.1%} "
        f"of a core, scans {result['drivers_scan_age_us'] / 1e3:.1f} ms old."
    )
