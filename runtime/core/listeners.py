"""Hands each tick and event to whoever listens, and counts the overrides."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from railloop.runtime.core.controller import Step
from railloop.runtime.core.loop import State
from railloop.runtime.core.supervisor import Event

Summary = dict[str, Any]

_BATCH_S = 0.095  # of ticks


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


class BatchListener(Listener):
    """A listener that needs nothing but the ticks' values, and can take them a little later.

    After a sleep the caches are cold, and the first call costs several times as much as the next.
    """


def _sentence(time_s: float, event: Event) -> str:
    return f"{event['rule']} at {time_s:.2f} s: {event['detail']}"


class EventDispatcher:
    """Calls the listeners in their order, and keeps what a run's summary tells of its events."""

    def __init__(self, listeners: Sequence[Listener], rules: Sequence[str]) -> None:
        self.listeners = listeners
        ticking = [each for each in listeners if getattr(each.tick, "__func__", None) is not Listener.tick]
        self._batched = [each for each in ticking if isinstance(each, BatchListener)]
        self._immediate = [each for each in ticking if not isinstance(each, BatchListener)]
        self._batch: list[Sequence[float]] = []
        self._batch_due_s = 0.0
        self._bits = {rule: 1 << index for index, rule in enumerate(rules)}
        self._acting: Sequence[str] = ()
        self.overrides: Counter[str] = Counter()
        self.fallback: str | None = None  # why the policy was first dismissed, other than during a stop
        self.warnings: dict[str, str] = {}  # the first of each rule

    def begin(self, label: str) -> None:
        self._pass_batch()
        self.overrides = Counter()
        self.fallback = None
        self.warnings = {}
        for listener in self.listeners:
            listener.begin(label)

    def end(self, summary: Summary) -> None:
        self._pass_batch()
        for listener in self.listeners:
            listener.end(summary)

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
        for listener in self._immediate:
            if problem := listener.tick(row):
                self.emit(row[0], {"event": "listener_failed", "level": "error", "detail": problem})
        self._batch.append(row)
        if row[0] >= self._batch_due_s:
            self._batch_due_s = row[0] + _BATCH_S
            self._pass_batch()

    def emit(self, time_s: float, event: Event) -> None:
        self._pass_batch()
        for listener in self.listeners:
            listener.event({"time_s": round(time_s, 6), **event})

    def _pass_batch(self) -> None:
        for listener in self._batched:
            for row in self._batch:
                listener.tick(row)
        self._batch.clear()
