"""Times the paced steering loop with five viewers of its live page, in turns with none."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from subprocess import PIPE
from unittest.mock import patch
from urllib.parse import urlsplit

import numpy as np

from railloop.assembly import Run
from railloop.config_file import load_config
from railloop.hal.clock import KEY_TICK_S
from railloop.hal.errors import DeviceError, InputError
from railloop.hal.extras import LIVE_PAGE, require_extra
from railloop.hal.processes import start_helper
from railloop.runtime.core.control.port import ControlPort
from railloop.tools.bench.timing import Tap, compare, logged, rounds_of

_LONGEST_ROUND_S = 3.0
_SETTLING_S = 0.5  # while `watch` finds the loop
_WARM_UPS = 30  # at most, while it imports what a steering loop needs


def measure_watching(seconds: float) -> dict[str, dict[str, float]]:
    """The baseline is the same loop with no viewer, so a ratio of 1 means that viewers cost nothing."""
    try:
        require_extra("pages", *LIVE_PAGE)
    except InputError as error:
        print(f"Viewers are not measured. {error}", file=sys.stderr)
        return {}
    watched, alone, news = list[float](), list[float](), 0
    # In a folder of its own, this loop is out of the way of anyone's `ctl`.
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, RAILLOOP_RUNTIME_DIR=folder):
        link = Path(folder, "watched")
        with _watch(link) as port:
            for _ in range(_WARM_UPS):
                _latencies_us(_SETTLING_S, link)
                if _shows_a_loop(port):
                    break
            for round_s in rounds_of(seconds, _LONGEST_ROUND_S):
                alone += _latencies_us(round_s, None)
                with start_helper("railloop.tools.bench.viewers", stdin=PIPE, stdout=PIPE) as viewers:
                    assert viewers.stdin
                    os.write(viewers.stdin.fileno(), b"%d\n" % port)
                    watched += _latencies_us(round_s, link)
                    news += int(viewers.communicate()[0] or 0)
    if not news:
        raise DeviceError("The benchmark's viewers saw nothing of the loop. Try more --seconds.")
    return {
        f"watched_latency_p{percent}": compare(
            *(float(np.percentile(side, percent)) for side in (watched, alone))
        )
        for percent in (50, 99)
    }


@contextmanager
def _watch(link: Path) -> Iterator[int]:
    command = [sys.executable, "-m", "railloop", "watch", "--port", "0", "--socket", str(link)]
    with subprocess.Popen(command, stdout=PIPE, text=True) as watch:
        try:
            if not (watch.stdout and (words := watch.stdout.readline().split())):
                raise DeviceError("The benchmark's `railloop watch` did not start; its message is above.")
            yield urlsplit(words[1]).port or 0
        finally:
            watch.terminate()


def _shows_a_loop(port: int) -> bool:
    with closing(HTTPConnection("127.0.0.1", port)) as viewer:
        viewer.request("GET", "/live")
        return bool(json.load(viewer.getresponse())["now"])


def _latencies_us(seconds: float, link: Path | None) -> list[float]:
    """`watch` finds the loop only by the link."""
    changes = {"duration_s": seconds + _SETTLING_S, "safety.max_tick_gap_s": 10}
    run, latencies_us = Run(load_config("steering-oval", changes)), list[float]()
    about, column = {"config": "steering-oval"}, run.ticker.columns.index("latency_us")
    with closing(ControlPort(run.ticker, run.order, {}, about, run.feed(), real_devices=False)) as port:
        if link:
            link.symlink_to(port.path)
        logged(run, [port, Tap(lambda row: latencies_us.append(row[column]))])
    if link:
        link.unlink()
    return latencies_us[-round(seconds / KEY_TICK_S) :]
