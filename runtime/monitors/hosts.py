"""The loop's side of its monitors: in a process of their own, or in turn with the ticks on simulated time."""

import json
from collections import deque
from collections.abc import Sequence
from struct import Struct

from railloop.runtime.core.listeners import BatchListener, Listener, Summary
from railloop.runtime.core.sidecar import Sidecar
from railloop.runtime.core.supervisor import Event
from railloop.runtime.monitors.monitor import Findings, MonitorGroup, MonitorSpec, failure_event
from railloop.runtime.monitors.process import BEGIN, END, SETUP, TICKS

_PACED_BATCH_S = 0.085  # from a batch's first tick to its last
_UNPACED_BATCH_TICKS = 500
_STALLED_BYTES = 8 << 20  # over a minute of ticks at 100 Hz


class InlineMonitors(Listener):
    """Runs the monitors in the loop's thread, on simulated time, so their events are repeatable."""

    def __init__(self, specs: Sequence[MonitorSpec], columns: Sequence[str], notices: deque[Event]) -> None:
        self._group = MonitorGroup(specs, columns)
        self._notices = notices
        self._rows: list[Sequence[float]] = []

    @property
    def findings(self) -> dict[str, Findings]:
        return self._group.findings

    def begin(self, label: str) -> None:
        self._group.begin()

    def tick(self, row: Sequence[float]) -> None:
        self._rows.append(row)
        if len(self._rows) == _UNPACED_BATCH_TICKS:
            self._process_batch(last=False)

    def end(self, summary: Summary) -> None:
        self._process_batch(last=True)
        summary["monitors"] = self._group.findings

    def close(self) -> None: ...

    def _process_batch(self, *, last: bool) -> None:
        self._group.take(self._rows, last=last)
        self._notices += self._group.events
        self._rows = []
        self._group.events = []


class SidecarMonitors(BatchListener):
    """Runs the monitors in another process. It never waits, so a summary may lack the last batch or two."""

    def __init__(self, specs: Sequence[MonitorSpec], columns: Sequence[str], notices: deque[Event]) -> None:
        self._names = [spec.name for spec in specs]
        self._notices = notices
        self._setup = json.dumps({"specs": specs, "columns": columns}).encode()
        self._pack = Struct(f"{len(columns)}d").pack
        self._rows: list[bytes] = []
        self._send_at_s = 0.0
        self._run = 0
        self._running = False
        self.findings: dict[str, Findings] = {}
        self._start()

    def begin(self, label: str) -> None:
        if not self._process.alive:
            self._process.close()
            self._start()  # nothing moves yet
        self.findings = {name: {} for name in self._names}
        self._run = self._run + 1
        self._running = True
        self._process.put_unbounded(BEGIN, str(self._run).encode())

    def tick(self, row: Sequence[float]) -> None:
        if self._running:
            if not self._rows:
                self._send_at_s = row[0] + _PACED_BATCH_S
            self._rows.append(self._pack(*row))
            if row[0] >= self._send_at_s:
                self._exchange(TICKS)
        elif self._process.backlog_bytes:
            self._process.flush()

    def end(self, summary: Summary) -> None:
        if self._running:
            self._exchange(END)
        self._running = False
        summary["monitors"] = self.findings

    def close(self) -> None:
        self._process.close()

    def _start(self) -> None:
        self._process = Sidecar("railloop.runtime.monitors.process")
        self._process.put_unbounded(SETUP, self._setup)
        self._process.flush()

    def _exchange(self, kind: bytes) -> None:
        process = self._process
        process.put_unbounded(kind, b"".join(self._rows))
        self._rows.clear()
        process.flush()
        for answer in map(json.loads, process.lines()):
            self._notices += answer["events"]
            if answer["run"] == self._run:
                self.findings |= answer["findings"]
        if not process.alive or process.backlog_bytes > _STALLED_BYTES:
            cause = "Their process has stalled." if process.alive else "Their process has ended."
            self._notices.append(failure_event(cause))
            self._running = False
            self.findings = {name: {"failure": cause} for name in self._names}
