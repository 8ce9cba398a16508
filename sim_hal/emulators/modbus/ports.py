"""The two ways in to a coupler: TCP connections, and RTU frames on a serial line."""

import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from railloop.drivers.modbus.settings import Coupler
from railloop.sim_hal.emulators.emulator import Network
from railloop.sim_hal.emulators.serial_end import listen, open_end

MAX_CONNECTIONS = 5
_MAX_FRAME_BYTES = 260
_BYTE_COUNT_AT = {15: 6, 16: 6, 23: 10}
_MIN_SILENCE_S = 0.02  # a pseudo-terminal keeps no character timing, so a frame ends by its length


class ModbusRequest(NamedTuple):
    """A received request, and how to answer it."""

    data: bytes  # from the function code on
    host: str
    frame: Callable[[bytes], bytes]  # wraps the answer
    send: Callable[[bytes], None]


def with_crc(frame: bytes) -> bytes:
    crc = 0xFFFF
    for byte in frame:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
    return frame + crc.to_bytes(2, "little")


class _Connection:
    def __init__(self, peer: socket.socket, host: str) -> None:
        peer.setblocking(False)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.peer, self._host, self._pending = peer, host, b""

    def requests(self) -> Iterator[ModbusRequest]:
        try:
            data = self.peer.recv(4096)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._pending += data
        while data and len(self._pending) >= 7:
            number, protocol, length, unit = struct.unpack_from(">HHHB", self._pending)
            if protocol or not 2 <= length <= _MAX_FRAME_BYTES - 6:
                break
            if len(self._pending) < 6 + length:
                return
            body, self._pending = self._pending[7 : 6 + length], self._pending[6 + length :]
            yield self._request(number, unit, body)
        if not data or len(self._pending) >= 7:
            self.peer.close()

    def _request(self, number: int, unit: int, body: bytes) -> ModbusRequest:
        def frame(answer: bytes) -> bytes:
            return struct.pack(">HHHB", number, 0, len(answer) + 1, unit) + answer

        return ModbusRequest(body, self._host, frame, self._send)

    def _send(self, frame: bytes) -> None:
        with suppress(OSError):
            self.peer.send(frame)


class TcpPort:
    """A Modbus TCP server for any unit id. Like a real coupler, it accepts only a few connections."""

    def __init__(self, settings: Coupler, network: Network) -> None:
        self._listener = listen(settings.port, network)
        self.connections: list[_Connection] = []

    def requests(self, now_s: float) -> Iterator[ModbusRequest]:
        for connection in self.connections:
            yield from connection.requests()
        self.connections = [each for each in self.connections if each.peer.fileno() >= 0]
        with suppress(OSError):
            peer, (host, _) = self._listener.accept()
            if len(self.connections) < MAX_CONNECTIONS:
                self.connections.append(_Connection(peer, host))
            else:
                peer.close()

    def hang_up(self, *, reset: bool = True) -> None:
        while self.connections:
            with self.connections.pop().peer as peer:
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))

    def filenos(self) -> list[int]:
        return [self._listener.fileno(), *(each.peer.fileno() for each in self.connections)]

    def close(self) -> None:
        self.hang_up()
        self._listener.close()


class RtuPort:
    """A Modbus RTU server. It ignores damaged frames, and those for another unit."""

    def __init__(self, settings: Coupler, network: Network) -> None:
        self._end, self._unit = open_end(settings.line, network), bytes([settings.unit])
        self._pending, self._heard_at_s = b"", 0.0

    def requests(self, now_s: float) -> Iterator[ModbusRequest]:
        if data := self._end.read():
            self._pending = (self._pending if now_s < self._heard_at_s + _MIN_SILENCE_S else b"") + data
            self._heard_at_s = now_s
        while len(pending := self._pending) >= 8:
            count_at = _BYTE_COUNT_AT.get(pending[1], 0)
            length = count_at + 3 + sum(pending[count_at : count_at + 1]) if count_at else 8
            if len(pending) < length:
                return
            intact = with_crc(pending[: length - 2]) == pending[:length]
            self._pending = pending[length:] if intact else b""
            if intact and pending[:1] == self._unit:
                yield ModbusRequest(pending[1 : length - 2], "", self._frame, self._end.write)

    def hang_up(self) -> None:
        self._pending = b""

    def filenos(self) -> list[int]:
        return self._end.filenos()

    def close(self) -> None:
        self._end.close()

    def _frame(self, answer: bytes) -> bytes:
        return with_crc(self._unit + answer)
