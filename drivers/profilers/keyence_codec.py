"""Keyence LJ-V7000 requests and replies."""

import struct

PROFILE, SETTING = 0x42, 0x31
TRIGGER, RATE = 1, 2  # items of a program's first category
TRIGGERS = ("continuous", "external", "encoder")
RATES_HZ = (10, 20, 50, 100, 200, 500, 1000)
MAX_REPLY_BYTES = 65536  # with the length word, as are the offsets below
_MAX_POINTS = 4096
_STATUS = struct.Struct("<8xB7xBB6xB3x")  # header result, command, result, active program
_PROFILE = struct.Struct("<52xHHii4xI16x")  # points, z unit, first x, x step, trigger count
_RUNNING_AREA = 1
_RESULTS = {0x80: "advanced mode is on", 0x81: "batch mode is on", 0xA0: "it has no profile yet"}


class RequestRefused(ValueError):
    """The controller sent a well-formed reply with an error result."""


def _request(command: int, payload: bytes) -> bytes:
    return struct.pack("<II4xIB3x", 16 + len(payload), 0x00F00001, 4 + len(payload), command) + payload


PROFILE_REQUEST = _request(PROFILE, bytes(8) + bytes([1, 0, 0, 0, 1, 1, 0, 0]))


def setting_request(program: int, item: int) -> bytes:
    return _request(SETTING, struct.pack("<4xB3xBBB5x", _RUNNING_AREA, 0x10 + program, 0, item))


def is_whole(received: bytes) -> bool:
    """Tell whether one reply has come. Raises ValueError if this cannot become exactly one."""
    if len(received) < 4:
        return False
    size = 4 + int.from_bytes(received[:4], "little")
    if size > MAX_REPLY_BYTES or len(received) > size:
        raise ValueError("a reply's length is wrong")
    return len(received) == size


def active_program(reply: bytes, command: int) -> int:
    """Check that this is a good answer to the command, or raise ValueError."""
    header_result, echo, result, program = _STATUS.unpack_from(reply.ljust(_STATUS.size, b"\0"))
    if header_result:
        raise ValueError(f"a reply has header result {header_result:#04x}")
    if echo == command and result:
        raise RequestRefused(
            f"result {result:#04x}, which may mean that {_RESULTS.get(result, 'it is busy')}"
        )
    if echo != command or len(reply) <= _STATUS.size or program > 15:
        raise ValueError("a reply does not answer the request")
    return int(program)


def setting(reply: bytes) -> int:
    return reply[_STATUS.size]


def profile(reply: bytes) -> tuple[int, tuple[int, int, int, int, int]]:
    """Return the trigger count, and the points' first byte, count, first x, x step and z unit."""
    if len(reply) >= _PROFILE.size:
        count, unit, first, step, triggers = _PROFILE.unpack_from(reply)
        if 0 < count <= _MAX_POINTS and unit and step and 8 * (len(reply) - _PROFILE.size) >= 20 * count:
            return triggers, (_PROFILE.size, count, first, step, unit)
    raise ValueError("a reply does not hold the profile that it describes")
