"""The loop that a user would write round a plain law and plain devices, with a plain sleep."""

import gc
import time
from copy import copy
from typing import Any

import numpy as np

from railloop.config.model import Config
from railloop.systemd.realtime import Realtime
from railloop.tools.bench.timing import Ticks

_LEAD_SHARE = 0.4  # of the period: time for python-can or pymodbus to bring the samples, and for a warm-up
_COLUMNS = ("clock_s", "wake_error_us", "deadline_to_write_us", "sample_age_us", "busy_us")


def sleep_until(time_s: float) -> None:
    if (remaining_s := time_s - time.monotonic()) > 0:
        time.sleep(remaining_s)


def run_plain(config: Config, devices: Any, law: Any, seconds: float, *, warmed: bool = False) -> Ticks:
    """Like railloop, it has the config's priority, and fetches the bus's samples before the deadline."""
    rows, tick_s = [], config.tick_s
    gc.freeze()  # or a collection would search the whole benchmark's objects
    with Realtime(config.realtime, emit=lambda _: None):
        deadline_s = time.monotonic()
        for _ in range(round(seconds / tick_s)):
            worked_s = time.thread_time()
            while deadline_s - _LEAD_SHARE * tick_s < time.monotonic():  # a missed tick is skipped
                deadline_s += tick_s
            sleep_until(deadline_s - _LEAD_SHARE * tick_s)
            sampled_s = time.monotonic()
            devices.sample()
            if warmed:
                _warm_up(devices, law, deadline_s)
            sleep_until(deadline_s)
            woke_s = time.monotonic()
            devices.write(law.step(devices.read()))
            written_s = time.monotonic()
            spans_s = woke_s - deadline_s, written_s - deadline_s, written_s - sampled_s
            rows.append([deadline_s, *np.multiply([*spans_s, time.thread_time() - worked_s], 1e6)])
    gc.unfreeze()
    return dict(zip(_COLUMNS, np.transpose(rows), strict=True))


def _warm_up(devices: Any, law: Any, deadline_s: float) -> None:
    """Repeat the tick's work on a copy of the law, for as long as that cannot delay the real tick."""
    pass_s = 0.0
    while (began_s := time.monotonic()) + 1.5 * pass_s < deadline_s:
        copy(law).step(devices.read())
        pass_s = time.monotonic() - began_s
