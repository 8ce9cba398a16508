"""Joins a run to systemd and to the kernel's scheduler."""

import time
from collections.abc import Sequence
from typing import Any

from railloop.runtime.core.listeners import Listener, Summary
from railloop.runtime.core.supervisor import Event
from railloop.runtime.core.ticker import Ticker
from railloop.runtime.core.verdict import verdict_of
from railloop.systemd.notify import Notifier
from railloop.systemd.realtime import Realtime, RealtimeSettings

_FEEDS_PER_TIMEOUT = 8


class Priority(Listener):
    """Tells what the kernel granted, as an event and in each run's summary."""

    def __init__(self, settings: RealtimeSettings, ticker: Ticker[Any]) -> None:
        self._realtime, self._ticker = Realtime(settings, ticker.notices.append), ticker

    def ask(self) -> None:
        if self._ticker.clock.paced:  # any other clock never sleeps, and would starve the machine
            self._ticker.priority = self._realtime

    def end(self, summary: Summary) -> None:
        if self._realtime.granted:
            summary["realtime"] = self._realtime.granted


class SystemdFeed(Listener):
    """Only a completed tick reports the loop ready or feeds the watchdog."""

    def __init__(self) -> None:
        self._notifier = Notifier()
        self._unsent = {"READY": "1", "STATUS": "standby"}
        self._feed_due_s = 0.0
        self._state = "standby"
        self._cause = ""
        self._last_run = ""

    def stopping(self) -> None:
        """Say so with the next tick. A signal handler may call this."""
        self._unsent["STOPPING"] = "1"

    def event(self, event: Event) -> None:
        if event["event"] in ("fallback", "safe_stop"):
            self._cause = f": {event['rule']}"
        elif event["event"] == "state":
            if event["state"] in ("standby", "running"):
                self._cause = ""
            self._state = event["state"]
            self._unsent["STATUS"] = self._status()

    def begin(self, label: str) -> None:
        self._last_run = ""

    def end(self, summary: Summary) -> None:
        self._last_run = f"; last run: {verdict_of(summary).headline}"
        self._unsent["STATUS"] = self._status()

    def tick(self, row: Sequence[float]) -> None:
        if (now_s := time.monotonic()) >= self._feed_due_s:
            self._feed_due_s = now_s + self._notifier.watchdog_s / _FEEDS_PER_TIMEOUT
            self._unsent["WATCHDOG"] = "1"
        if self._unsent:
            fields, self._unsent = self._unsent, {}
            if not self._notifier.send(fields):
                self._unsent.update(fields)

    def close(self) -> None:
        # No tick need follow a signal, or a run's end.
        if fields := {key: text for key, text in self._unsent.items() if key in ("STOPPING", "STATUS")}:
            self._notifier.send(fields)
        self._notifier.close()

    def _status(self) -> str:
        return self._state + self._cause + self._last_run
