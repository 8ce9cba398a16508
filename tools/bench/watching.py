"""Times the paced steering loop with five viewers of its live page, in turns with none."""

import os
import sys
import tempfile
from subprocess import PIPE
from urllib.parse import urlsplit

from railloop.hal.errors import DeviceError, InputError
from railloop.hal.extras import LIVE_PAGE, require_extra
from railloop.hal.processes import start_helper
from railloop.tools.bench.processes import run, start
from railloop.tools.bench.timing import Comparison, Ticks, compare_turns, turns_of

_SETTLING_S = 1.5  # while `watch` finds the loop, and imports what a steering loop needs


def measure_watching(seconds: float) -> dict[str, Comparison]:
    """The baseline is the same loop with no viewer, so a ratio of 1 means that viewers cost nothing."""
    try:
        require_extra("pages", *LIVE_PAGE)
    except InputError as error:
        print(f"Viewers are not measured. {error}", file=sys.stderr)
        return {}
    watched, alone, news = [], [], 0
    with (
        tempfile.TemporaryDirectory() as seen,
        tempfile.TemporaryDirectory() as unseen,
        start("watch --port 0", {}, seen) as watch,
    ):
        try:
            if not (watch.stdout and (words := watch.stdout.readline().split())):
                raise DeviceError(f"The benchmark's `railloop watch` did not start: {watch.communicate()[1]}")
            for turn_s in turns_of(seconds):
                alone.append(_ticks(turn_s, unseen))
                with start_helper("railloop.tools.bench.viewers", stdin=PIPE, stdout=PIPE) as viewers:
                    assert viewers.stdin
                    os.write(viewers.stdin.fileno(), b"%d\n" % (urlsplit(words[1]).port or 0))
                    watched.append(_ticks(turn_s, seen))
                    news += int(viewers.communicate()[0] or 0)
        finally:
            watch.terminate()
    if not news:
        raise DeviceError("The benchmark's viewers saw nothing of the loop. Try more --seconds.")
    return compare_turns("watched_latency", "latency_us", watched, alone)


def _ticks(seconds: float, folder: str) -> Ticks:
    ticks, _ = run(
        "steering-oval", {"duration_s": seconds + _SETTLING_S, "safety.max_tick_gap_s": 10}, folder
    )
    return {"latency_us": ticks["latency_us"][ticks["time_s"] >= _SETTLING_S]}
