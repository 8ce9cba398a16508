"""Keeps a gateway running. A dead or silent one is replaced, and the tick never waits for that."""

import os
import select
import socket
import subprocess
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from railloop.hal.errors import DeviceError
from railloop.hal.processes import start_helper
from railloop.runtime.core.control.json_socket import JsonLineSocket
from railloop.runtime.core.control.requests import HEARTBEAT_S
from railloop.runtime.core.control.sockets import listen

MAX_SILENCE_S = 1.0
_MAX_START_S = 20.0  # Python may load from a busy SD card
_RESTART_PERIOD_S = 1.0  # so that one which cannot start does not take a core
_EXIT_TIMEOUT_S = 2.0


class GatewayProcess:
    """The gateway, and the loop's `line` to it.

    The loop holds the listening socket open too. So between two gateways a client waits in the
    socket's queue, and never takes the loop for dead.
    """

    def __init__(self) -> None:
        self._server, self.path = listen()
        self._closing = threading.Event()
        self._next_start_s = 0.0
        self._checked_s = 0.0
        self._restart: Future[None] | None = None
        self._start(*self._connect())
        # Its thread starts now, so it gets neither the loop's core nor its priority.
        self._restarter = ThreadPoolExecutor(1)
        self._restarter.submit(int).result()
        # Nothing may move before a stop can be heard.
        select.select([self._heartbeats], [], [], _MAX_START_S)
        if not self._heard_heartbeat():
            self.close()
            raise DeviceError("The control socket's process did not start. Is the computer out of memory?")

    def replace_if_lost(self) -> str | None:
        """Call this after each tick. If the gateway was lost, return how; `line` then leads to a new one."""
        if self._restart and not self._restart.done():
            return None
        if not (cause := "has ended" if self.line.broken else self._silence()):
            return None
        old_ends = self.line, self._heartbeats
        self._restart = self._restarter.submit(self._replace, *old_ends, *self._connect())
        return f"the control socket's process {cause}"

    def close(self) -> None:
        if self._closing.is_set():
            return
        self._closing.set()
        self._restarter.shutdown()
        self.path.unlink(missing_ok=True)
        self._server.close()
        self.line.close()
        try:
            self.process.wait(_EXIT_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
        os.close(self._heartbeats)

    def _silence(self) -> str | None:
        if (now_s := time.monotonic()) < self._checked_s + HEARTBEAT_S:
            return None
        # A pause of the loop's own does not count: the whole computer may have stood still.
        self._silence_left_s -= min(now_s - self._checked_s, 2 * HEARTBEAT_S)
        self._checked_s = now_s
        return None if self._heard_heartbeat() or self._silence_left_s > 0 else "does not answer"

    def _heard_heartbeat(self) -> bool:
        with suppress(BlockingIOError):
            if os.read(self._heartbeats, 4096):
                self._silence_left_s = MAX_SILENCE_S
                return True
        return False

    def _connect(self) -> tuple[socket.socket, int]:
        """Make a new line and a pipe for heartbeats. Return the gateway's ends."""
        ours, theirs = socket.socketpair()
        self.line = JsonLineSocket(ours)
        self._heartbeats, heartbeat_end = os.pipe()
        os.set_blocking(self._heartbeats, False)
        os.set_blocking(heartbeat_end, False)
        self._checked_s = time.monotonic()
        self._silence_left_s = _MAX_START_S
        return theirs, heartbeat_end

    def _start(self, line_end: socket.socket, heartbeat_end: int) -> None:
        with line_end, open(heartbeat_end, "wb") as heartbeats:
            if not self.path.exists():  # someone has cleared its folder
                self._server.close()
                self._server = listen()[0]
            self.process = start_helper(
                "railloop.runtime.core.control.gateway",
                [line_end.fileno(), self._server.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=heartbeats,
            )

    def _replace(
        self, old_line: JsonLineSocket, old_heartbeats: int, line_end: socket.socket, heartbeat_end: int
    ) -> None:
        """This runs in the thread. If it fails, the new line breaks, and a later tick tries again."""
        self.process.kill()  # first, or it would take the closed line for the loop's end
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_EXIT_TIMEOUT_S)
        old_line.close()
        os.close(old_heartbeats)
        self._closing.wait(self._next_start_s - time.monotonic())
        self._next_start_s = time.monotonic() + _RESTART_PERIOD_S
        self._start(line_end, heartbeat_end)
