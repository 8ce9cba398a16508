"""The loop's side of the terminal display. Drawing is another process's work, as a terminal can stall."""

import os
import sys
import time
from collections.abc import Sequence
from typing import Any

from railloop.plugin.factory import LoopFactory
from railloop.runtime.core.listeners import Listener, Summary
from railloop.runtime.core.log.layout import to_json
from railloop.runtime.core.sidecar import Sidecar
from railloop.runtime.core.supervisor import Event
from railloop.runtime.core.verdict import verdict_of

_REFRESH_S = 0.1
_MAX_OVERRIDES_SHOWN = 20  # in each run, and in each minute of a long one
_MINUTE_S = 60.0
_LEVELS = {"good": "info", "warning": "warning", "bad": "error"}


def writes_to_journal() -> bool:
    """The variable is inherited, so it counts only while it still names standard error."""
    status = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"


class ConsoleFeed(Listener):
    """Sends events, and the live figures ten times a second, to the display's process."""

    def __init__(self, factory: LoopFactory[Any], columns: Sequence[str], *, service: bool = False) -> None:
        self._columns = columns
        self._display = Sidecar("railloop.tools.run.console")
        self._figures = factory.figures
        self._ends = [
            end for end in (factory.finish, ("time_s", factory.config.duration_s)) if end and end[1]
        ]
        journal = writes_to_journal()
        self._structured = service or journal
        self._event_kind = b"S" if journal else b"J" if service else b"E"
        self._due_s = 0.0 if sys.stderr.isatty() and not service else float("inf")
        self._overrides, self._counted_since_s = 0, 0.0

    def begin(self, label: str) -> None:
        self._overrides = 0

    def tick(self, row: Sequence[float]) -> None:
        if (now_s := time.monotonic()) >= self._due_s:
            self._due_s = now_s + _REFRESH_S
            self._send(b"T", self._shown(dict(zip(self._columns, row, strict=True))))
        elif self._display.backlog_bytes:
            self._display.flush()

    def event(self, event: Event) -> None:
        if event["event"] == "order":
            self._order(event)
        elif event["level"] != "debug" and (event["event"] != "override" or self._has_room(event["time_s"])):
            self._send(self._event_kind, event)

    def end(self, summary: Summary) -> None:
        if self._structured:
            verdict = verdict_of(summary)
            shown = {"event": "summary", "level": _LEVELS[verdict.tone], "verdict": verdict.headline}
            self._send(self._event_kind, shown | summary)

    def close(self) -> None:
        self._display.close()

    def _shown(self, tick: dict[str, float]) -> Event:
        return {
            **{name: tick[name] for name in ("state", "time_s", "latency_us")},
            "done": max((tick[column] / end for column, end in self._ends), default=None),
            "figures": {label: tick[column] * factor for label, column, factor in self._figures},
        }

    def _order(self, event: Event) -> None:
        """A service also tells who ordered what."""
        if event["kind"] != "renew" and (event["refused"] or self._structured):
            shown = {key: value for key, value in event.items() if value and key != "ticket"}
            self._send(self._event_kind, shown | {"level": "warning" if event["refused"] else "info"})

    def _has_room(self, time_s: float) -> bool:
        """The log has every override, and the summary counts them."""
        if time_s - self._counted_since_s >= _MINUTE_S:
            self._overrides, self._counted_since_s = 0, time_s
        self._overrides += 1
        return self._overrides <= _MAX_OVERRIDES_SHOWN

    def _send(self, kind: bytes, content: Event) -> None:
        self._display.put(kind, to_json(content).encode())
        self._display.flush()
