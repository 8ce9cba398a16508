"""A helper process that is fed through a pipe, and can stall or die without holding the loop up."""

import contextlib
import fcntl
import os
import select
import struct
import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

from railloop.hal.processes import run_in_background, start_helper

_FRAME = struct.Struct("<cI")
_MAX_BACKLOG_BYTES = 16 << 20
_PIPE_BYTES = 1 << 20
_WRITE_BYTES = 192 << 10  # bounds the time that one write takes
_WRITE_PIECES = 512
_TIMEOUT_S = 10.0
_ahead: dict[str, "subprocess.Popen[bytes]"] = {}


def _start(module: str, pass_fds: Sequence[int] = ()) -> "subprocess.Popen[bytes]":
    process = start_helper(module, pass_fds, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    run_in_background(process.pid)
    return process


@contextlib.contextmanager
def started_ahead(*modules: str) -> Iterator[None]:
    """Let each module's next `Sidecar` load on another core while this process does."""
    _ahead.update({module: _start(module) for module in modules})
    try:
        yield
    finally:
        while _ahead:
            with _ahead.popitem()[1] as unused:
                unused.kill()


class Sidecar:
    """The loop's end of such a process. `module` has its `main`, which reads `frames`."""

    def __init__(self, module: str, pass_fds: Sequence[int] = ()) -> None:
        self._process = _ahead.pop(module) if module in _ahead else _start(module, pass_fds)
        assert self._process.stdin and self._process.stdout
        self._pipe = self._process.stdin.fileno()
        self._stdout = self._process.stdout.fileno()
        os.set_blocking(self._pipe, False)
        os.set_blocking(self._stdout, False)
        with contextlib.suppress(OSError, AttributeError):
            fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._backlog: deque[bytes | memoryview] = deque()
        self._output = b""
        self.backlog_bytes = 0
        self.alive = True

    def put(self, kind: bytes, payload: bytes) -> None:
        """Queue a frame, or drop it if the process is far behind."""
        if self.backlog_bytes < _MAX_BACKLOG_BYTES:
            self.put_unbounded(kind, payload)

    def put_unbounded(self, kind: bytes, payload: bytes) -> None:
        """Queue a frame, however far behind the process is. The payload is not copied."""
        if self.alive:
            self._backlog.extend((_FRAME.pack(kind, len(payload)), payload))
            self.backlog_bytes += _FRAME.size + len(payload)

    def flush(self, timeout_s: float | None = 0.0) -> None:
        """Write until the pipe has taken nothing for `timeout_s`. 0 writes once, and None waits."""
        while self._backlog and self.alive:
            try:
                self._write_once()
            except BlockingIOError:
                if not any(select.select([self._stdout], [self._pipe], [], timeout_s)):
                    return
                self._read_output()  # it may itself be waiting for its output to be read
            except BrokenPipeError:
                self.alive = False
            if timeout_s == 0:
                return

    def lines(self, timeout_s: float = 0.0) -> list[bytes]:
        """Return the lines that the process has printed since the last call."""
        if self.alive and select.select([self._stdout], [], [], timeout_s)[0]:
            self._read_output()
        *lines, self._output = self._output.split(b"\n")
        return lines

    def close(self) -> str | None:
        """Let the process finish. Return what went wrong with it, if anything."""
        self.flush(_TIMEOUT_S)
        self.alive = False
        try:
            self._output += self._process.communicate(timeout=_TIMEOUT_S)[0]
        except subprocess.TimeoutExpired:
            self._process.kill()
            return "it stopped answering"
        return f"it ended with status {self._process.returncode}" if self._process.returncode else None

    def _read_output(self) -> None:
        with contextlib.suppress(BlockingIOError):
            output = os.read(self._stdout, 1 << 16)
            self._output += output
            self.alive = bool(output)

    def _write_once(self) -> None:
        backlog = self._backlog
        pieces = []
        room = _WRITE_BYTES
        for piece in islice(backlog, _WRITE_PIECES):
            pieces.append(piece if len(piece) <= room else memoryview(piece)[:room])
            if (room := room - len(piece)) <= 0:
                break
        written = os.writev(self._pipe, pieces)
        self.backlog_bytes -= written
        while backlog and written >= len(backlog[0]):
            written -= len(backlog.popleft())
        if written:
            backlog[0] = memoryview(backlog[0])[written:]


def frames() -> Iterator[tuple[bytes, bytes]]:
    """In the helper process: yield each kind and payload until the loop's end of the pipe closes."""
    read = sys.stdin.buffer.read
    while len(head := read(_FRAME.size)) == _FRAME.size:
        kind, size = _FRAME.unpack(head)
        if len(payload := read(size)) == size:
            yield kind, payload
