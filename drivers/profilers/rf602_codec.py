"""RIFTEK RF602/603 binary requests and answers."""

from itertools import groupby
from typing import NamedTuple

IDENTIFY, START_STREAM, STOP_STREAM = 1, 7, 8
IDENTITY_BYTES, RESULT_BYTES = 16, 4
FULL_SCALE = 16384


class Answer(NamedTuple):
    """One decoded answer of the sensor."""

    value: int
    is_new: bool
    counter: int  # modulo 4


class Unit(NamedTuple):
    """The sensor's identification: its model, serial number and measuring range."""

    kind: int
    firmware: int
    serial: int
    base_mm: int
    range_mm: int

    @classmethod
    def of(cls, value: int) -> "Unit":
        return cls(value & 0xFF, value >> 8 & 0xFF, value >> 16 & 0xFFFF, value >> 32 & 0xFFFF, value >> 48)

    def distance_m(self, value: float) -> float:
        """From the sensor's face."""
        return 1e-3 * (self.base_mm + value * self.range_mm / FULL_SCALE)


def request(node: int, code: int) -> bytes:
    return bytes([node, 0x80 | code])


class Framer:
    """Finds answers of one size: runs of exactly so many bytes with the same high nibble."""

    def __init__(self, size: int) -> None:
        self._size, self._run = size, b""
        self.broken = 0  # runs that were no answer

    def feed(self, data: bytes) -> list[Answer]:
        if not data:
            return []
        # The last run is kept even if whole, so that more of the same is not taken for a new answer.
        reported = len(self._run) == self._size
        *ended, last = (bytes(run) for _, run in groupby(self._run + data, lambda byte: byte >> 4))
        self._run = last[: self._size + 1]
        self.broken += sum(not self._is_answer(run) for run in ended)
        return [self._decode(run) for run in [*ended, last][reported:] if self._is_answer(run)]

    def _decode(self, run: bytes) -> Answer:
        value = sum((byte & 15) << 4 * at for at, byte in enumerate(run))
        return Answer(value, bool(run[0] & 0x40), run[0] >> 4 & 3)

    def _is_answer(self, run: bytes) -> bool:
        return len(run) == self._size and run[0] >= 0x80
