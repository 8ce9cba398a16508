from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from railloop.models.kernel import Floats
from railloop.runtime.core.supervisor import Event

Findings = dict[str, Any]


class Monitor(ABC):
    """Analyses ticks without acting on the loop. The same monitor serves a live loop and a log."""

    def __init__(self, settings: Mapping[str, Any]) -> None:  # noqa: B027
        """`settings` is JSON data, since it crosses to another process."""

    @abstractmethod
    def begin(self) -> None:
        """A run starts."""

    @abstractmethod
    def take(self, ticks: Mapping[str, Floats]) -> Iterable[Event]:
        """Take the next ticks, by column. Return events, each with `event`, `level` and `time_s`."""

    @abstractmethod
    def findings(self) -> Findings:
        """Return what the run has shown so far, for its summary."""

    def end(self) -> None:  # noqa: B027
        """The run is over."""


class MonitorSpec(NamedTuple):
    """How to make a monitor, as data that can go to another process."""

    name: str
    maker: str  # module:Class
    settings: Mapping[str, Any]


class MonitorGroup:
    """Feeds ticks to several monitors. One that fails is reported, and left out until the next run."""

    def __init__(self, specs: Iterable[MonitorSpec], columns: Sequence[str]) -> None:
        self._specs = list(specs)
        self._columns = columns
        self._monitors: dict[str, Monitor] = {}
        self.events: list[Event] = []
        self.findings: dict[str, Findings] = {}

    def begin(self) -> None:
        self.findings = {}
        for name, maker, settings in self._specs:
            try:
                self._monitors[name] = self._monitors.get(name) or resolve_name(maker)(settings)
                self._monitors[name].begin()
            except Exception as error:
                self._disable(name, error)

    def take(self, rows: Sequence[Sequence[float]] | Floats, *, last: bool = False) -> None:
        ticks = dict(zip(self._columns, np.asarray(rows, float).T, strict=True)) if len(rows) else {}
        for name, monitor in list(self._monitors.items()):
            try:
                self.events += monitor.take(ticks) if ticks else ()
                if last:
                    monitor.end()
                self.findings[name] = monitor.findings()
            except Exception as error:
                self._disable(name, error)

    def _disable(self, name: str, error: Exception) -> None:
        self._monitors.pop(name, None)
        cause = str(error) or type(error).__name__
        self.findings[name] = {"failure": cause}
        self.events.append(failure_event(f"{name}: {cause}"))


def failure_event(cause: str) -> Event:
    return {"event": "monitor_failed", "level": "warning", "detail": f"{cause} Control goes on."}
