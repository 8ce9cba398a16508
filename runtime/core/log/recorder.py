"""The loop's side of the log. The files themselves are written by another process."""

import json
import os
import time
from collections.abc import Sequence
from math import inf
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

from railloop.runtime.core.listeners import Listener, Summary
from railloop.runtime.core.log import layout as log
from railloop.runtime.core.log.folder import claim_file, new_stem, require_folder
from railloop.runtime.core.log.scan_ring import ScanRing
from railloop.runtime.core.log.settings import LogSettings
from railloop.runtime.core.sidecar import Sidecar
from railloop.runtime.core.supervisor import Event
from railloop.runtime.core.ticker import Ticker

_FLUSH_PERIOD_S = {True: 0.05, False: 2.0}  # by whether the clock is paced
_FLUSH_BYTES = {True: 16 << 10, False: 256 << 10}
_STALLED_BYTES = 48 << 20  # beside the policy; at 100 Hz, over ten minutes of ticks, or 20 s with all scans
_START_TIMEOUT_S = 10.0


class InFolder(NamedTuple):
    """Stands for a new file in `log.folder`. It bears the run's label, or else this name."""

    name: str = ""


def _snapshot_text(controller: Any, policy: Any, fallback: Any) -> str:
    """Text within the message, since it holds NaN and infinity, which strict JSON cannot."""
    parts = {"controller": controller, "policy": policy, "fallback": fallback}
    try:
        return to_json(parts, inf_nan_mode="constants", fallback=methodcaller("tolist")).decode()
    except (ValueError, AttributeError):  # a user's policy may return anything
        return to_json(parts | {"policy": None}, inf_nan_mode="constants").decode()


class Recorder(Listener):
    """Sends ticks, events and scans to the writer's process.

    On a paced clock it never waits, and leaves a gap if it must. Otherwise it waits and drops nothing.
    """

    def __init__(
        self,
        where: Path | InFolder,
        settings: LogSettings,
        header: dict[str, Any],
        ticker: Ticker[Any],
        scans: ScanRing,
    ) -> None:
        self._where = where
        self._ticker = ticker
        self._scans = scans
        self._folder = Path(os.path.expanduser(settings.folder))  # noqa: PTH111 - Path's raises for ~nobody
        self._paced = ticker.clock.paced
        named = isinstance(where, Path)
        if isinstance(where, Path):
            claim_file(where)
        else:
            require_folder(self._folder)
        self._part_bytes = inf if named else settings.part_bytes
        header = {"format_version": log.FORMAT_VERSION} | header
        self._setup = log.to_json({"header": header, "budget_mb": None if named else settings.budget_mb})
        self._pack = log.tick_struct(ticker.columns).pack
        self._first_policy = ticker.controller.policy
        self._paths: list[str] = []  # this run's parts
        self._running = False
        self._writing = False
        self._rows: list[Sequence[float]] = []  # not yet sent
        self._ticks_per_flush = int(_FLUSH_PERIOD_S[self._paced] / ticker.tick_s + 1e-6)
        self._ticks_to_flush = 1
        self.error: str | None = None  # why this run's log is incomplete
        self._start_writer()
        if self._paced:  # a kill would take all that piled up while it starts
            self._writer.flush(_START_TIMEOUT_S)
            self._writer.lines(_START_TIMEOUT_S)

    def begin(self, label: str) -> None:
        self._read_notices()
        if not self._writer.alive:
            self._start_writer()  # this takes a moment, but nothing moves yet
        self._running = True
        self._paths = []
        self.error = None
        self._stem = new_stem(label or (self._where.name if isinstance(self._where, InFolder) else ""))
        self._run = {"label": label, "started_unix_ns": time.time_ns(), "start_time_s": self._next_time_s()}
        self._scans.begin()
        self._keep_writing()

    def event(self, event: Event) -> None:
        if self._running:
            self._scans.event(event)
        if self._writing:
            self._send_rows()
            if event["event"] == "order" and event["kind"] == "policy" and not event["refused"]:
                self._send(log.STATE, log.to_json({"time_s": event["time_s"], **self._policy()}).encode())
            self._send(log.EVENT, log.to_json(event).encode())

    def tick(self, row: Sequence[float]) -> None:
        scans = self._scans.tick(row[0]) if self._running else ()
        if self._writing:
            if scans:
                self._send_rows()
                for message in scans:
                    self._send(log.SCANS, message)
            self._rows.append(row)
        self._ticks_to_flush -= 1
        if not self._ticks_to_flush or self._writer.backlog_bytes > _FLUSH_BYTES[self._paced]:
            self._ticks_to_flush = self._ticks_per_flush
            self._send_rows()
            self._writer.flush(0.0 if self._paced else None)
            self._read_notices()
            if self._running:
                self._keep_writing()

    def end(self, summary: Summary) -> None:
        self._send_rows()
        summary["log"] = self._paths[-1] if self._paths else None
        if len(self._paths) > 1:
            summary["log_parts"] = self._paths
        if self.error:
            summary["log_error"] = self.error
        if self._paths:
            self._close_file({log.SUMMARY_RECORD: summary})
        self._running = False
        self._writing = False
        self._scans.drain()

    def close(self) -> None:
        """Wait for the disk. What it has to report is left in the ticker's notices."""
        self._send_rows()
        problem = self._writer.close()
        self._read_notices()
        if problem:
            self._fail(f"the recorder failed: {problem}")

    def _start_writer(self) -> None:
        self._writer = Sidecar("railloop.runtime.core.log.writer")
        self._writer.put_unbounded(log.SETUP, self._setup.encode())

    def _next_time_s(self) -> float:
        return self._ticker.next_tick * self._ticker.tick_s

    def _send(self, kind: bytes, payload: bytes) -> None:
        self._writer.put_unbounded(kind, payload)
        self._written_bytes += len(payload)

    def _send_rows(self) -> None:
        if self._rows:
            self._send(log.TICK, b"".join([self._pack(log.CDR_LITTLE_ENDIAN, *row) for row in self._rows]))
            self._rows.clear()

    def _keep_writing(self) -> None:
        """Between two ticks: pause, or start again from a snapshot, in a new file if one is due."""
        behind_bytes = self._writer.backlog_bytes - len(self._ticker.controller.policy.source or b"")
        if not self._writer.alive:
            self._writing = False
            self._fail("the recorder failed: its process has ended")
        elif behind_bytes > (_STALLED_BYTES if self._writing else _STALLED_BYTES / 2):
            self._writing = False
            self._fail("ticks were dropped while the disk stalled")
        elif (due := not self._paths or self._written_bytes >= self._part_bytes) or not self._writing:
            if due:
                self._open_file()
            self._writing = True
            self._send_snapshot()

    def _open_file(self) -> None:
        part = len(self._paths) + 1
        name = f"{self._stem}{f'.part{part}' if part > 1 else ''}.mcap"
        path = str(self._where if isinstance(self._where, Path) else self._folder / name)
        if self._paths:
            self._close_file({log.NEXT_PART_RECORD: name})
        self._paths.append(path)
        self._attached: list[bytes] = []
        self._written_bytes = 0
        self._writer.put_unbounded(log.OPEN, log.to_json({"path": path, "part": part, **self._run}).encode())

    def _close_file(self, records: dict[str, Any]) -> None:
        for message in self._scans.drain():
            self._writer.put_unbounded(log.SCANS, message)
        self._writer.put_unbounded(log.CLOSE, log.to_json(records).encode())

    def _policy(self) -> dict[str, Any]:
        """Describe the policy in charge, and attach its file unless this log has it."""
        policy = self._ticker.controller.policy
        attachment = None
        if policy.source:
            if not (self._attached and self._attached[-1] is policy.source):
                self._attached.append(policy.source)
                self._attachment = f"policy-{len(self._attached)}".removesuffix("-1")
                self._writer.put_unbounded(log.ATTACHMENT_NAME, self._attachment.encode())
                self._writer.put_unbounded(log.ATTACHMENT, policy.source)
            attachment = self._attachment
        swapped = policy is not self._first_policy
        return {"policy": policy.name, "engine": policy.engine, "attachment": attachment, "swapped": swapped}

    def _send_snapshot(self) -> None:
        controller = self._ticker.controller
        snapshot = _snapshot_text(
            controller.snapshot(), controller.policy.snapshot(), controller.fallback.snapshot()
        )
        state = {"time_s": self._next_time_s(), **self._policy(), "snapshot": snapshot}
        self._writer.put_unbounded(log.STATE, json.dumps(state).encode())

    def _read_notices(self) -> None:
        for notice in map(json.loads, self._writer.lines()):
            if "event" in notice:
                self._ticker.notices.append(notice)
            elif notice:
                problem = f"{notice['failed']} could not be written: {notice['cause']}"
                if notice["failed"] in self._paths:
                    self.error = self.error or problem
                self._report(problem)

    def _fail(self, problem: str) -> None:
        if not self.error:
            self.error = problem
            self._report(problem)

    def _report(self, problem: str) -> None:
        detail = f"{problem}. Control goes on; check the disk."
        self._ticker.notices.append({"event": "log_failed", "level": "error", "detail": detail})
