"""The text form of CAN frames that serial adapters speak."""

import re
from binascii import Error, a2b_hex, b2a_hex
from collections import Counter
from collections.abc import Iterable
from itertools import filterfalse

from railloop.drivers.canopen.protocol import Frame

BITRATES = {1000 * kbit: b"S%d" % n for n, kbit in enumerate((10, 20, 50, 100, 125, 250, 500, 750, 1000))}
_FRAME = re.compile(rb"t([0-7][0-9A-Fa-f]{2})([0-8])((?:[0-9A-Fa-f]{2})*)")
_ACKNOWLEDGEMENTS = frozenset((b"", b"z", b"Z"))
_OTHER = re.compile(rb"[TxRrdDbB][0-9A-Fa-f]+")  # kinds of frame that CANopen does not use
_LONGEST_LINE = 140


def opening(bitrate: int) -> bytes:
    return b"C\r%s\r\rO\rO\r" % BITRATES[bitrate]


def encode(frames: Iterable[Frame]) -> bytes:
    lines = [b"T%03X%d%s\r" % (identifier, len(data), b2a_hex(data)) for identifier, data in frames]
    return b"".join(lines).upper().replace(b"T", b"t")


def decode(line: bytes) -> Frame | None:
    if match := _FRAME.fullmatch(line):
        identifier, length, digits = match.groups()
        size = 2 * (length[0] - 48)
        if len(digits) - size in (0, 4):  # an adapter may add a time stamp
            return int(identifier, 16), a2b_hex(digits[:size])
    return None


class LineReader:
    """Splits an slcan byte stream into lines. A damaged line does not affect the next."""

    def __init__(self, counts: Counter[str]) -> None:
        self._counts, self._rest = counts, b""
        self._ids: dict[tuple[bytes, int], int] = {}  # by the head and the length of lines that were good

    def lines(self, data: bytes) -> list[bytes]:
        # An adapter refuses a command with a BEL byte, which has no line end.
        *lines, rest = (self._rest + data).replace(b"\a", b"\r").split(b"\r")
        self._rest = rest[:_LONGEST_LINE]
        return lines

    def frames(self, data: bytes) -> list[Frame]:
        frames: list[Frame] = []
        # An adapter may acknowledge each frame that it is sent.
        for line in filterfalse(_ACKNOWLEDGEMENTS.__contains__, self.lines(data)):
            try:
                frames.append((self._ids[line[:5], len(line)], a2b_hex(line[5:])))
            except (KeyError, Error):
                frames += self._decode_new(line)
        return frames

    def _decode_new(self, line: bytes) -> list[Frame]:
        if frame := decode(line):
            if len(line) == 5 + 2 * len(frame[1]):
                self._ids[line[:5], len(line)] = frame[0]
            return [frame]
        if not _OTHER.fullmatch(line):
            self._counts["damaged lines"] += 1
        return []
