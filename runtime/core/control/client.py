"""Talks to a running loop."""

import select
import socket
import time
from collections import deque

from railloop.hal.errors import DeviceError, InputError
from railloop.runtime.core.control.json_socket import JsonLineSocket, Message

PATIENCE_S = 5.0
_LOADING_S = 130.0


class ConnectionLostError(DeviceError):
    """The loop has ended, or its gateway has."""


class Client:
    """An operator's end of the control socket."""

    def __init__(self, connection: socket.socket) -> None:
        self.line = JsonLineSocket(connection)
        self._heard: deque[Message] = deque()

    def status(self) -> Message:
        self.line.send({"kind": "status"})
        return self._wait_for("status", PATIENCE_S)

    def order(self, kind: str, **details: object) -> Message:
        """Return the order's event, whose `refused` is None if it was obeyed."""
        self.line.send({"kind": kind, **details})
        answer = self._wait_for("answer", _LOADING_S if kind == "policy" else PATIENCE_S)
        if answer.pop("bad_input", False):
            raise InputError(answer["refused"])
        return answer

    def hear(self, timeout_s: float) -> Message | None:
        """Return the loop's next message, if one comes in time."""
        line = self.line
        if not self._heard and not line.broken:
            if select.select([line], [line] if line.backlog else [], [], max(0.0, timeout_s))[1]:
                line.flush()
            self._heard += line.receive()
        if self._heard:
            return self._heard.popleft()
        if line.broken:
            raise ConnectionLostError(
                "The connection to the loop is lost. `railloop ctl status` tells if it runs."
            )
        return None

    def close(self) -> None:
        self.line.close()

    def _wait_for(self, key: str, timeout_s: float) -> Message:
        deadline_s = time.monotonic() + timeout_s
        while (left_s := deadline_s - time.monotonic()) > 0:
            if key in (message := self.hear(left_s) or {}):
                return dict(message[key])
        raise DeviceError(f"The loop has not answered in {timeout_s:g} s. It may be hung: restart it.")
