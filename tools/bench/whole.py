"""Times each case's whole program, on a small input and on one ten times as large."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from railloop.hal.errors import DeviceError
from railloop.tools.bench.cases import Case
from railloop.tools.bench.inputs import MAKERS

_GROWTH = 10
_CLEAR_GROWTH = 1.5  # with less, start-up hides the rate
_RAILLOOP = (sys.executable, "-m", "railloop")
_STOPWATCH = (sys.executable, "-c", "from railloop.tools.bench.stopwatch import main; main()")
_REPEATS, _REPEATING_S = 3, 0.4  # the shortest programs are the noisiest, and cost least to repeat

Reading = dict[str, float]


class BenchmarkDir:
    """A folder that holds the inputs, and keeps the programs away from any loop of the user's."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._environment = os.environ | {"RAILLOOP_RUNTIME_DIR": str(folder)}
        self._made = cache(lambda word, size: list(map(str, MAKERS[word](folder / f"{word}{size}", size))))
        self._baseline = cache(lambda *command: self._time(command))

    def measure(self, case: Case) -> dict[str, Any]:
        if missing := [name for name in case.needs.split() if not find_spec(name)]:
            return {"skipped": f"{missing[0]} is not installed"}
        try:
            with self._running(case.beside) if case.beside else nullcontext():
                small = self._compare(case, case.size)
            if not case.size:
                return {"small": small}
            large = self._compare(case, _GROWTH * case.size)
        except DeviceError as error:
            return {"failed": str(error)}
        growth = {key: round(large[key] / small[key], 2) for key in ("seconds", "peak_mb")}
        size, seconds = (large[key] - small[key] for key in ("size", "seconds"))
        rate = round(size / seconds, 1) if growth["seconds"] >= _CLEAR_GROWTH else None
        return {"unit": case.unit, "small": small, "large": large, "growth": growth, "per_second": rate}

    def _compare(self, case: Case, size: int) -> Reading:
        words = case.arguments.split()
        given = {word: self._made(word, size) for word in words if word in MAKERS}
        arguments = [part for word in words for part in given.get(word, [word])]
        start = (sys.executable, "-c", case.program) if case.program else _RAILLOOP
        ours = self._time([*start, *arguments], case.ready, judges=case.judges) | {"size": size}
        if not case.baseline:
            return ours
        inputs = arguments if case.program else [part for parts in given.values() for part in parts]
        plain = self._baseline(sys.executable, "-c", case.baseline, *inputs * bool(size))
        ratio = round(plain["seconds"] / ours["seconds"], 3)
        return ours | {f"baseline_{key}": value for key, value in plain.items()} | {"ratio": ratio}

    def _time(self, command: Sequence[str], ready: str = "", *, judges: bool = False) -> Reading:
        """Return the best reading. A run that compiled a kernel is taken again."""
        readings = [self._time_once(command, ready, judges)]
        if readings[0]["compiled"]:
            readings = [self._time_once(command, ready, judges)]
        while len(readings) < _REPEATS and sum(each["seconds"] for each in readings) < _REPEATING_S:
            readings.append(self._time_once(command, ready, judges))
        best = min(readings, key=lambda each: each["seconds"])
        return {"seconds": round(best["seconds"], 3), "peak_mb": round(best["peak_mb"], 1)}

    def _time_once(self, command: Sequence[str], ready: str, judges: bool) -> dict[str, Any]:
        with tempfile.TemporaryDirectory(dir=self._folder) as empty:
            job = json.dumps([command, ready]).encode()
            answer = subprocess.check_output(_STOPWATCH, input=job, cwd=empty, env=self._environment)
        reading: dict[str, Any] = json.loads(answer)
        if reading["broke"] or reading["status"] not in (0, int(judges)):
            raise DeviceError(f"status {reading['status']}: {reading['last_line']}")
        return reading

    @contextmanager
    def _running(self, arguments: str) -> Iterator[None]:
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        command = [*_RAILLOOP, *arguments.split()]
        with subprocess.Popen(command, cwd=self._folder, env=self._environment, **quiet) as loop:
            try:
                while loop.poll() is None and not any(self._folder.glob("runs/*.mcap")):
                    time.sleep(0.05)
                yield
            finally:
                loop.terminate()


def measure_cases(cases: Sequence[Case]) -> dict[str, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        workshop = BenchmarkDir(Path(folder))
        return {case.name: workshop.measure(case) for case in cases}
