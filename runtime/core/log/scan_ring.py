"""Holds the last seconds of raw scans, and gives up those that the log should keep."""

from collections import deque
from collections.abc import Callable, Sequence
from math import inf
from struct import Struct

import numpy as np

from railloop.hal.samples import Scan
from railloop.runtime.core.log import layout as log
from railloop.runtime.core.log.settings import LogSettings
from railloop.runtime.core.supervisor import Event

_HEAD = Struct("<4sd")
_NO_SCAN = log.POINTS.pack(0) * 2
_PER_TICK = 4  # a fault's past goes out a little at a time, so that no tick is long and none waits behind it


class ScanRing:
    def __init__(
        self, scans: Callable[[], Sequence[Scan | None]], settings: LogSettings, tick_s: float
    ) -> None:
        self._scans = scans
        self._settings = settings
        self._recent: deque[bytes] = deque(maxlen=round(settings.scans_before_s / tick_s) + 1)
        self._due: deque[bytes] = deque()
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
        """Copy this tick's scans. Return the messages to log now."""
        if self._settings.scans == "none" or not (scans := self._scans()):
            return ()
        pieces: list[object] = [_HEAD.pack(log.CDR_LITTLE_ENDIAN, time_s)]
        for scan in scans:
            if scan is None:
                pieces.append(_NO_SCAN)
            else:
                x_m = np.ascontiguousarray(scan[0], np.float32)
                z_m = np.ascontiguousarray(scan[1], np.float32)
                pieces += (log.POINTS.pack(len(x_m)), x_m, log.POINTS.pack(len(z_m)), z_m)
        due = self._due
        (due if time_s <= self._keep_until_s else self._recent).append(b"".join(pieces))  # type: ignore[arg-type]
        return [due.popleft() for _ in range(min(len(due), _PER_TICK))] if due else ()

    def rest(self) -> Sequence[bytes]:
        """Return all that are still to be logged."""
        due = self._due
        self._due = deque()
        return due
