from math import inf, isfinite

from railloop.drivers.profilers import rf602_codec as codec
from railloop.drivers.profilers.rf602 import Rf602
from railloop.hal.devices import Profiler
from railloop.hal.samples import Scan
from railloop.sim_hal.emulators.emulator import Network
from railloop.sim_hal.emulators.serial_end import open_end
from railloop.sim_hal.emulators.wire import Wire

_KIND, _FIRMWARE, _BASE_MM, _RANGE_MM = 63, 144, 80, 50
_PERIOD_S = 0.005


class Rf602Emulator:
    """Emulates a RIFTEK RF602 with a range of 80 to 130 mm, and the centred rail in the middle of it."""

    def __init__(
        self, settings: Rf602, source: Profiler, wire: Wire[bytes], network: Network, serial: int
    ) -> None:
        self._source, self._wire, self._end = source, wire, open_end(settings.port, network)
        self._node = settings.node
        serial = serial if settings.serial is None else settings.serial
        self._identity = _KIND | _FIRMWARE << 8 | serial << 16 | _BASE_MM << 32 | _RANGE_MM << 48
        self._addressed, self._counter, self._due_s = False, 0, inf

    def service(self, now_s: float) -> None:
        requests = self._end.read()
        if self._wire.has("reboot"):
            requests, self._due_s = b"", inf
        for byte in requests:
            if self._addressed and byte >= 0x80:
                self._due_s = now_s if byte & 0x7F == codec.START_STREAM else inf  # any request ends a stream
                if byte & 0x7F == codec.IDENTIFY:
                    self._answer(self._identity, codec.IDENTITY_BYTES, 0x80, now_s)
            self._addressed = byte in (0, self._node)
        if now_s >= self._due_s - 1e-9:
            self._due_s = now_s + _PERIOD_S
            self._answer(_value(self._source.read()), codec.RESULT_BYTES, 0xC0, now_s)
        for answer in self._wire.due(now_s):
            self._end.write(answer)

    def close(self) -> None:
        self._end.close()

    def _answer(self, value: int, size: int, flags: int, now_s: float) -> None:
        self._counter = (self._counter + 1) % 4
        answer = bytes(flags | self._counter << 4 | value >> 4 * at & 15 for at in range(size))
        self._wire.put(answer, now_s, self._garble)

    def _garble(self, answer: bytes) -> bytes:
        """A byte that fails its parity check is lost, or reads as zero."""
        at = self._wire.random.randrange(len(answer))
        return answer[:at] + self._wire.random.choice([b"", b"\0"]) + answer[at + 1 :]


def _value(scan: Scan | None) -> int:
    """Zero stands for no target."""
    if scan is None or not isfinite(scan.x_m[0] + scan.z_m[0]):
        return 0
    value = round((0.5 + 1e3 * float(scan.x_m[0]) / _RANGE_MM) * codec.FULL_SCALE)
    return value if 0 < value <= codec.FULL_SCALE else 0
