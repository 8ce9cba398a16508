"""JSON objects, one a line, over a stream socket that never waits."""

import json
import select
import socket
from typing import Any

from railloop.runtime.core.log.layout import to_json

Message = dict[str, Any]

_READ_BYTES = 8192  # at a time, which bounds the work of one `receive`
_MAX_BACKLOG_BYTES = 1 << 20


class JsonLineSocket:
    """A peer that leaves, talks nonsense or stops reading makes it `broken`. Nothing raises."""

    def __init__(self, connection: socket.socket, max_message_bytes: int = 1 << 20) -> None:
        connection.setblocking(False)
        self.socket = connection
        self._max_message_bytes = max_message_bytes
        self._partial = b""
        self.backlog = bytearray()
        self.broken = False
        readable = select.poll()  # far cheaper than a receive that raises
        readable.register(connection, select.POLLIN)
        self.has_input = readable.poll

    def fileno(self) -> int:
        return self.socket.fileno()

    def receive(self) -> list[Message]:
        try:
            data = self.socket.recv(_READ_BYTES)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        parts = (self._partial + data).split(b"\n")
        *whole, self._partial = parts
        try:
            messages = [json.loads(text) for text in whole]
        except (ValueError, RecursionError):
            messages = [None]
        too_long = max(map(len, parts)) > self._max_message_bytes
        if not data or too_long or not all(isinstance(message, dict) for message in messages):
            self.broken = True
            return []
        return messages

    def send(self, message: Message) -> None:
        if not self.broken:
            self.backlog += to_json(message).encode() + b"\n"
            self.flush()

    def flush(self) -> None:
        try:
            del self.backlog[: self.socket.send(self.backlog)]
        except BlockingIOError:
            self.broken |= len(self.backlog) > _MAX_BACKLOG_BYTES
        except OSError:
            self.backlog.clear()  # the peer has left; what it said before may still be read

    def close(self) -> None:
        self.broken = True
        self.socket.close()
