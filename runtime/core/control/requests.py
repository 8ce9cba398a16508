"""What a client may ask, how often, and who is asking."""

import os
import pwd
import socket
import struct
import time
from collections.abc import Sequence
from typing import Any

from railloop.hal.errors import InputError
from railloop.runtime.core.control.json_socket import JsonLineSocket, Message

LEASE_S = 0.75  # rides through one or two retransmissions on Wi-Fi
HEARTBEAT_S = 0.1  # of the gateway, to the loop
MAX_LABEL_CHARS = 200
_MAX_PATH_CHARS = 1024
_MAX_VALUE = 1e9
_MAX_REQUEST_BYTES = 32768
_REQUESTS_PER_S = 100


class TokenBucket:
    """A token bucket that holds one second's worth."""

    def __init__(self, per_s: float) -> None:
        self._per_s = per_s
        self._left = per_s
        self._at_s = time.monotonic()

    def take(self) -> bool:
        now_s = time.monotonic()
        self._left = min(self._per_s, self._left + (now_s - self._at_s) * self._per_s)
        self._at_s = now_s
        granted = self._left >= 1
        self._left -= granted
        return granted


class Caller(JsonLineSocket):
    """A client's connection, as the gateway sees it."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__(connection, _MAX_REQUEST_BYTES)
        self.allowance = TokenBucket(_REQUESTS_PER_S)
        self.polls = False
        self._uid = -1
        if hasattr(socket, "SO_PEERCRED"):
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            self._uid = struct.unpack("iII", credentials)[1]
        self.is_owner = self._uid in (0, os.getuid())

    @property
    def name(self) -> str:
        try:
            return f"ctl ({pwd.getpwuid(self._uid).pw_name})"
        except KeyError:
            return f"ctl (user {self._uid})"


def checked(request: Message, kinds: Sequence[str]) -> dict[str, Any]:
    """Return an order's kind, value, label and folder, or raise InputError."""
    kind = request.get("kind")
    value = request.get("value", 0.0)
    label = request.get("label", "")
    folder = request.get("folder", "/")
    if kind not in kinds:
        raise InputError(f"The kind must be one of status, watch, {', '.join(kinds)}.")
    if type(value) not in (int, float) or not abs(value) <= _MAX_VALUE:
        raise InputError(f"{kind}: the value must be a number within ±{_MAX_VALUE:g}.")
    if kind == "jog" and not value:
        raise InputError("jog: the value must be 1 for forward or -1 for back.")
    if kind == "policy" and not label:
        raise InputError("policy: name one.")
    check_text("label", label, _MAX_PATH_CHARS if kind == "policy" else MAX_LABEL_CHARS)
    check_text("folder", folder, _MAX_PATH_CHARS)
    return {"kind": kind, "value": float(value), "label": label, "folder": folder}


def check_text(name: str, text: Any, max_chars: int) -> None:
    if not isinstance(text, str) or len(text) > max_chars or any(map(_is_control, text)):
        raise InputError(f"The {name} must be one line of plain text, of at most {max_chars} characters.")


def _is_control(char: str) -> bool:
    return char < " " or "\x7f" <= char <= "\x9f" or "\ud800" <= char <= "\udfff"
