"""What the loop sends to those who watch it: one frame for all of them, and none while there are none."""

import json
import time
import zlib
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import Callable, Sequence
from itertools import starmap
from math import ceil
from struct import Struct

from railloop.runtime.core.control.json_socket import Message
from railloop.runtime.core.log.layout import to_json
from railloop.runtime.core.supervisor import Event

FRAME_S = 0.1
_SLOWER_FRAMES = 4  # for a loop that is short of time
MAX_HELD_TICKS = 200  # for a gateway that is late
_MAX_HELD_OVERRIDES = 20
_MAX_HEADER_CHARS = 600_000  # it must never fill the line that carries the stops


def as_text(data: bytes) -> str:
    return b64encode(data).decode()


def unpack_header(text: str) -> Message:
    return dict(json.loads(zlib.decompress(b64decode(text))))


class Feed:
    """Gathers ticks into frames. `live_snapshot` adds what no tick holds."""

    def __init__(self, header: Message, live_snapshot: Callable[[], Message]) -> None:
        unique = header | {"began_s": time.monotonic()}  # tells a restarted loop from the same one
        packed = as_text(zlib.compress(to_json(unique).encode(), 1))
        self.header = packed if len(packed) <= _MAX_HEADER_CHARS else None
        self._live_snapshot = live_snapshot
        self._pack = Struct(f"{len(header['columns'])}d").pack
        self._ticks: deque[Sequence[float]] = deque(maxlen=MAX_HELD_TICKS)
        self._overrides: deque[Event] = deque(maxlen=_MAX_HELD_OVERRIDES)
        self._frame_ticks: int = ceil(FRAME_S / header["tick_s"])
        self.watched = False

    def switch(self, watched: bool) -> None:
        self.watched = watched
        self._ticks.clear()
        self._overrides.clear()

    def override(self, event: Event) -> None:
        if self.watched:
            self._overrides.append(event)

    def add(self, row: Sequence[float], *, short_of_time: bool) -> bool:
        """Keep a tick. Return whether a frame is due."""
        self._ticks.append(row)
        return len(self._ticks) >= self._frame_ticks * (_SLOWER_FRAMES if short_of_time else 1)

    def frame(self, status: Message, *, fault: bool) -> Message:
        ticks = as_text(b"".join(starmap(self._pack, self._ticks)))
        overrides = list(self._overrides)
        self._ticks.clear()
        self._overrides.clear()
        return {
            "at_s": time.monotonic(),
            "ticks": ticks,
            "overrides": overrides,
            "status": status,
            "fault": fault,
            **self._live_snapshot(),
        }
