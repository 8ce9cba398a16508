"""Hands each tick and event to whoever listens, and counts the overrides."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from railloop.runtime.core.controller import Step
from railloop.runtime.core.loop import State
from railloop.runtime.core.supervisor import Event

Summary = dict[str, Any]


class Listener:
    """Takes ticks and events. It may not wait on a paced clock. A service also ticks between runs."""

    def begin(self, label: str) -> None:
        """A run starts with the next tick."""

    def event(self, event: Event) -> None:
        """Take one of a tick's events. They come before its values."""

    def tick(self, row: Sequence[float]) -> str | None:
        """Take one tick's values. Return a problem, once, if they can no longer be kept."""

    def end(self, summary: Summary) -> None:
        """The run is over. A listener may add to the summary, for those after it."""


def _sentence(time_s: float, event: Event) -> str:
    return f"{event['rule']} at {time_s:.2f} s: {event['detail']}"


class EventDispatcher:
    """Calls the listeners in their order, and keeps what a run's summary tells of its events."""

    def __init__(self, listeners: Sequence[Listener], rules: Sequence[str]) -> None:
        self.listeners = listeners
        self._bits = {rule: 1 << index for index, rule in enumerate(rules)}
        self._acting: Sequence[str] = ()
        self.overrides: Counter[str] = Counter()
        self.fallback: str | None = None  # why the policy was first dismissed, other than during a stop
        self.warnings: dict[str, str] = {}  # the first of each rule

    def note(self, time_s: float, step: Step) -> int:
        """Report a step's events. Return the rules that acted, as one bit each."""
        for event in step.events:
            self.emit(time_s, event)
            if event["event"] == "fallback" and step.state == State.DEGRADED:
                self.fallback = self.fallback or _sentence(time_s, event)
            elif event["event"] == "sensor_warning":
                self.warnings.setdefault(event["rule"], _sentence(time_s, event))
        bits = 0
        for rule in step.overrides:
            self.overrides[rule] += 1
            bits |= self._bits[rule]
            if rule not in self._acting:
                both = {"requested": list(step.requested), "applied": list(step.applied)}
                self.emit(time_s, {"event": "override", "level": "warning", "rule": rule, **both})
        self._acting = step.overrides
        return bits

    def tick(self, row: Sequence[float]) -> None:
        for listener in self.listeners:
            if problem := listener.tick(row):
                self.emit(row[0], {"event": "listener_failed", "level": "error", "detail": problem})

    def emit(self, time_s: float, event: Event) -> None:
        for listener in self.listeners:
            listener.event({"time_s": round(time_s, 6), **event})
