import struct

import numpy as np

from railloop.drivers.profilers import keyence_codec as codec
from railloop.drivers.profilers.keyence import Keyence
from railloop.hal.devices import Profiler
from railloop.hal.samples import Scan
from railloop.sim_hal.emulators.emulator import Network
from railloop.sim_hal.emulators.serial_end import TcpEnd
from railloop.sim_hal.emulators.wire import Wire

_BASE_UNIT_M = 1e-8
_Z_UNIT = 50  # 0.5 µm, for ±262 mm
_NO_PEAK, _LARGEST = -524288, 524280
_REQUEST_BYTES = (20, 64)  # shortest and longest
_UNKNOWN_COMMAND, _NO_PROFILE = 0x31, 0xA0


class KeyenceEmulator:
    """Emulates a Keyence LJ-V7000's command port. It ignores `serial`, as the protocol has none."""

    def __init__(
        self, settings: Keyence, source: Profiler, wire: Wire[bytes], network: Network, serial: int
    ) -> None:
        self._source, self._wire, self._end = source, wire, TcpEnd(settings.port, network)
        self._up = 1.0 if settings.z_grows == "up" else -1.0
        self.program = 0
        self.items = {codec.TRIGGER: 0, codec.RATE: len(codec.RATES_HZ) - 1}  # of that program
        self._received, self._connection = b"", 0
        self._booted_at_s, self._is_off = 0.0, False

    def service(self, now_s: float) -> None:
        data = self._end.read()
        if self._connection != self._end.connections:
            self._connection, self._received = self._end.connections, b""
        if self._wire.has("reboot"):  # without power, it cannot even close the connection
            self._booted_at_s, self._is_off = now_s, True
        elif self._is_off:
            self._is_off = False
            self._end.hang_up()
        else:
            self._received += data
            self._answer(now_s)
        for message in self._wire.due(now_s):
            if message.startswith(self._tag()):
                self._end.write(message[4:])

    def close(self) -> None:
        self._end.close()

    def _tag(self) -> bytes:
        """Return a prefix for replies on the wire, so that a late one is dropped after a reconnection."""
        return self._connection.to_bytes(4, "little")

    def _answer(self, now_s: float) -> None:
        while len(self._received) >= 4:
            size = 4 + int.from_bytes(self._received[:4], "little")
            if not _REQUEST_BYTES[0] <= size <= _REQUEST_BYTES[1]:
                self._received = b""
                self._end.hang_up()
            elif len(self._received) < size:
                return
            else:
                request, self._received = self._received[:size], self._received[size:]
                result, payload = self._execute(request, now_s)
                header = (24 + len(payload), 0x00F00001, 12 + len(payload), request[16], result, self.program)
                reply = struct.pack("<II4xIBB6xB3x", *header) + payload
                self._wire.put(self._tag() + reply, now_s, self._garble)

    def _execute(self, request: bytes, now_s: float) -> tuple[int, bytes]:
        if request[16] == codec.SETTING and len(request) > 30:
            value = self.items.get(request[30], 0) if request[28] == 0x10 + self.program else 0
            return 0, value.to_bytes(4, "little")
        if request[16] != codec.PROFILE:
            return _UNKNOWN_COMMAND, b""
        if not (scan := self._source.read()):
            return _NO_PROFILE, b""
        triggers = (now_s - self._booted_at_s) * codec.RATES_HZ[self.items[codec.RATE]]
        return 0, self._encode(scan, 0 if self.items[codec.TRIGGER] else round(triggers) & 0xFFFFFFFF)

    def _encode(self, scan: Scan, triggers: int) -> bytes:
        count = len(scan.x_m)
        left, right = float(scan.x_m[0]) / _BASE_UNIT_M, float(scan.x_m[-1]) / _BASE_UNIT_M
        step = round((right - left) / (count - 1))
        first = round((left + right - step * (count - 1)) / 2)
        z = np.rint(scan.z_m * (self._up / (_Z_UNIT * _BASE_UNIT_M)))
        values = np.where(np.abs(z) <= _LARGEST, z, _NO_PEAK).astype("<i4")
        bits = np.unpackbits(values.view(np.uint8).reshape(count, 4), axis=1, count=20, bitorder="little")
        header = struct.pack("<24xHHii4xI16x", count, _Z_UNIT, first, step, triggers)
        return header + np.packbits(bits, bitorder="little").tobytes() + bytes(4)

    def _garble(self, message: bytes) -> bytes:
        """TCP's checksum catches flipped bits, so cut the reply short or replace it with random bytes."""
        random = self._wire.random
        cut = message[: random.randrange(4, len(message))]
        return random.choice([cut, message[:4] + random.randbytes(64)])
