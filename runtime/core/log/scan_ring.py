"""Holds the last seconds of raw scans, and gives up those that the log should keep."""

from collections import deque
from collections.abc import Callable, Sequence
from math import inf
from struct import Struct
from typing import Any

import numpy as np

from railloop.hal.samples import Points, Scan
from railloop.runtime.core.log import layout as log
from railloop.runtime.core.log.settings import LogSettings
from railloop.runtime.core.supervisor import Event

_HEAD = Struct("<4sd")
_PER_TICK = 4  # a fault's past goes out a little at a time, so that no tick is long and none waits behind it

_Copies = Sequence[tuple[Points, Points] | None]


class ScanRing:
    """A ring buffer of scans. A fault moves its content to the log."""

    def __init__(
        self, scans: Callable[[], Sequence[Scan | None]], settings: LogSettings, tick_s: float
    ) -> None:
        self._scans = scans
        self._settings = settings
        self._enabled = settings.scans != "none"
        self._recent: deque[tuple[float, _Copies]] = deque(maxlen=round(settings.scans_before_s / tick_s) + 1)
        self._due: deque[tuple[float, _Copies]] = deque()
        self._keep_until_s = -inf

    def begin(self) -> None:
        self._recent.clear()
        self._keep_until_s = inf if self._settings.scans == "all" else -inf

    def event(self, event: Event) -> None:
        """A stop is kept to its end, and a hand-over for as long after it as before."""
        if event["event"] in ("safe_stop", "fallback"):
            after_s = inf if event["event"] == "safe_stop" else self._settings.scans_before_s
            self._keep_until_s = max(self._keep_until_s, event["time_s"] + after_s)
            self._due += self._recent
            self._recent.clear()

    def tick(self, time_s: float) -> Sequence[bytes]:
        """Copy this tick's scans, as their drivers reuse the arrays. Return the messages to log now."""
        if not self._enabled or not (scans := self._scans()):
            return ()
        copies = [scan and (scan[0].copy(), scan[1].copy()) for scan in scans]
        due = self._due
        (due if time_s <= self._keep_until_s else self._recent).append((time_s, copies))
        return [_message(*due.popleft()) for _ in range(min(len(due), _PER_TICK))] if due else ()

    def drain(self) -> Sequence[bytes]:
        """Return all that are still to be logged."""
        messages = [_message(*kept) for kept in self._due]
        self._due.clear()
        return messages


def _message(time_s: float, scans: _Copies) -> bytes:
    pieces: list[Any] = [_HEAD.pack(log.CDR_LITTLE_ENDIAN, time_s)]
    for scan in scans:
        for points in scan or ((), ()):
            pieces += (log.POINTS.pack(len(points)), np.asarray(points, np.float32))
    return b"".join(pieces)
