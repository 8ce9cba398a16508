"""SDO transfers, as generators that yield while they wait."""

from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

from railloop.drivers.canopen import protocol as can
from railloop.drivers.canopen.bus import BusLink

Result = TypeVar("Result")
Job = Generator[None, None, Result]


class NodeError(Exception):
    """The node cannot be used. It ends a job, and its message gives the cause and the remedy."""


class SdoAbort(NodeError):
    """The node answered with an SDO abort."""


class SdoClient:
    """Reads and writes one node's objects, one request at a time."""

    def __init__(self, bus: BusLink, node: int) -> None:
        self._bus, self._node = bus, node
        self._awaited: tuple[str, int, int] | None = None
        self._reply: can.SdoReply | None = None

    def until(self, condition: Callable[[], object], timeout_s: float) -> Job[bool]:
        deadline_s = self._bus.now_s() + timeout_s
        while not condition():
            if self._bus.now_s() >= deadline_s:
                return False
            yield
        return True

    def take(self, reply: can.SdoReply) -> None:
        """Keep a reply only if it is to the request in flight."""
        if self._awaited and reply[1:3] == self._awaited[1:] and reply.kind in (self._awaited[0], "aborted"):
            self._reply = reply

    def read(self, index: int, sub: int = 0) -> Job[int]:
        return self._ask("read", index, sub, can.sdo_read(index, sub))

    def write(self, index: int, sub: int, size: int, value: int) -> Job[int]:
        return self._ask("written", index, sub, can.sdo_write(index, sub, size, value))

    def optional(self, request: Job[int]) -> Job[int | None]:
        try:
            return (yield from request)
        except SdoAbort:
            return None

    def map_pdos(self, first: int, layouts: Sequence[Sequence[int]], transmission_type: int) -> Job[None]:
        """Give the first PDOs these entries, and switch the other standard ones off."""
        flags = []
        for record in range(first, first + 4):
            read = self.read(record, 1)
            stored = yield from (read if record - first < len(layouts) else self.optional(read))
            if stored is None:
                break
            flags.append(stored & can.NO_REMOTE_REQUEST)
            if not stored & can.PDO_OFF:
                yield from self.write(record, 1, 4, stored | can.PDO_OFF)
        for record, (entries, flag) in enumerate(zip(layouts, flags, strict=False), first):
            yield from self.write(record, 2, 1, transmission_type)
            if first == can.TPDO:
                yield from self.optional(self.write(record, 3, 2, 0))  # the inhibit time
            yield from self.write(record + can.MAPPING, 0, 1, 0)
            for sub, entry in enumerate(entries, 1):
                yield from self.write(record + can.MAPPING, sub, 4, entry)
            yield from self.write(record + can.MAPPING, 0, 1, len(entries))
            yield from self.write(record, 1, 4, flag | can.pdo_id(record, self._node))

    def _ask(self, kind: str, index: int, sub: int, request: bytes) -> Job[int]:
        self._awaited, self._reply = (kind, index, sub), None
        self._bus.send(can.SDO_REQUEST + self._node, request)
        yield from self.until(lambda: self._reply, self._bus.settings.sdo_timeout_s)
        return self._outcome(f"0x{index:04X}:{sub}", kind)

    def _outcome(self, entry: str, kind: str) -> int:
        reply, self._awaited = self._reply, None
        if reply is None:
            remedy = (
                "Check its power, node id and bit rate and the bus's termination, or raise sdo_timeout_s."
            )
            raise NodeError(f"no answer for {entry}. {self._bus.transport.problem or remedy}")
        if reply.kind == "aborted":
            cause = f"abort 0x{reply.value:08X}, {can.ABORTS.get(reply.value, 'a code of its own')}"
            raise SdoAbort(f"{entry} cannot be {kind} ({cause}). Look that object up in the device's manual.")
        return reply.value
