"""Runs the parts of the benchmark, and prints them."""

import os
import platform
import sys
from collections.abc import Callable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from railloop.hal.errors import InputError
from railloop.runtime.core.log.layout import to_json
from railloop.tools.bench.cases import COMMANDS, PYTHON
from railloop.tools.bench.loops import measure_loops
from railloop.tools.bench.networks import measure_networks
from railloop.tools.bench.steering import measure
from railloop.tools.bench.watching import measure_watching
from railloop.tools.bench.whole import measure_cases
from railloop.tools.common.text import printable

Result = dict[str, Any]

_DEFAULT_SECONDS = 4.0
_LABELS = {
    "latency_p50": "sense to command at 100 Hz, median",
    "latency_p99": "sense to command at 100 Hz, 99%",
    "drivers_latency_p50": "the same through the drivers, median",
    "drivers_latency_p99": "the same through the drivers, 99%",
    "wake_error_p50": "wake error, median",
    "wake_error_p99": "wake error, 99%",
    "watched_latency_p50": "five viewers / none, median",
    "watched_latency_p99": "five viewers / none, 99%",
    "fast_tick": "whole --fast tick / hot controller",
    **{f"{loop}_latency_p50": f"{loop}: sense to command, median" for loop in ("hydraulic", "maglev")},
    **{f"{loop}_latency_p99": f"{loop}: sense to command, 99%" for loop in ("hydraulic", "maglev")},
}


def _loops(seconds: float) -> Result:
    result = measure(seconds)
    result["comparisons"] |= measure_loops(seconds)
    return result


_PARTS: dict[str, Callable[[float], Result]] = {
    "loops": _loops,
    "networks": lambda _: {"networks": measure_networks()},
    "viewers": lambda seconds: {"viewers": measure_watching(seconds)},
    "commands": lambda _: {"commands": measure_cases(COMMANDS)},
    "python": lambda _: {"python": measure_cases(PYTHON)},
}


def bench_command(parts: Sequence[str], seconds: float | None, *, as_json: bool) -> int:
    """Return 1 if a program that was to be timed failed."""
    if unknown := [part for part in parts if part not in _PARTS]:
        raise InputError(f"The benchmark has no part {unknown[0]!r}. Choose from {', '.join(_PARTS)}.")
    result: Result = {
        "machine": f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    }
    for part in dict.fromkeys(parts or (("loops", "networks") if seconds else _PARTS)):
        print(f"Timing {part}. Leave the machine idle.", file=sys.stderr)
        result |= _PARTS[part](seconds or _DEFAULT_SECONDS)
    cases = result.get("commands", {}) | result.get("python", {})
    if as_json:
        print(to_json(result))
    else:
        _print_calls(result)
        _print_cases(cases)
        print(f"Machine: {result['machine']}.")
    return int(any("failed" in case for case in cases.values()))


def _print_table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table("", *(Column(title, justify="right") for title in titles), box=box.SIMPLE)
    for row in rows:
        table.add_row(*row)
    if rows:
        Console(markup=False).print(table)


def _print_calls(result: Result) -> None:
    rows = {_LABELS[name]: row for name, row in result.get("comparisons", {}).items()}
    rows |= {_LABELS[name]: row for name, row in result.get("viewers", {}).items()}
    rows |= {f"load_network, hot: {name}": row for name, row in result.get("networks", {}).items()}
    _print_table(
        ("railloop, µs", "baseline, µs", "ratio"),
        [
            (label, f"{row['railloop_us']:.1f}", f"{row['baseline_us']:.1f}", f"{row['ratio']:.1f}x")
            for label, row in rows.items()
        ],
    )
    if "comparisons" not in result:
        return
    print(
        "Baseline: four np.polyfit peaks and onnxruntime on the same scans and network, with a plain sleep.\n"
        "For the other loops, their laws and rules in numpy and onnxruntime.\n"
        f"Loop process: {result['cpu_share']:.1%} of a core, drift {result['drift_us']:+.1f} µs, "
        f"{result['overruns']} ticks missed, engine {result['engine']}.\n"
        f"With four RF627 streams at 485 Hz and four drives, all emulated: {result['drivers_cpu_share']:.1%} "
        f"of a core, scans {result['drivers_scan_age_us'] / 1e3:.1f} ms old."
    )


def _print_cases(cases: Result) -> None:
    rows = []
    for name, case in cases.items():
        if "large" in case:
            growth = "{seconds:.1f}x, {peak_mb:.1f}x".format(**case["growth"])
            rows += [(f"{name}: {case['small']['size']:,} {case['unit']}", *_cells(case["small"]), "")]
            rate = f", at {case['per_second']:,g}/s" if case["per_second"] else ""
            rows += [(f"  ten times{rate}", *_cells(case["large"]), growth)]
        elif "small" in case:
            rows += [(name, *_cells(case["small"]), "")]
    _print_table(("s", "MB", "baseline\ns", "MB", "ratio", "growth:\ntime, MB"), rows)
    for name, case in cases.items():
        for outcome in case.keys() & {"skipped", "failed"}:
            print(printable(f"{name}: {outcome}, {case[outcome]}"))
    if rows:
        print("Each is a whole program, start to exit. With no size, any baseline is `import numpy`.")


def _cells(reading: dict[str, float]) -> list[str]:
    formats = {"seconds": ".2f", "peak_mb": ".0f", "baseline_seconds": ".2f", "baseline_peak_mb": ".0f"}
    cells = [format(reading[key], form) if key in reading else "" for key, form in formats.items()]
    return [*cells, f"{reading['ratio']:.2f}x" if "ratio" in reading else ""]
