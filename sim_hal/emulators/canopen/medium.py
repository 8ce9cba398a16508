"""The time that frames take between the master and the nodes."""

from collections import deque
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from railloop.drivers.canopen.timing import frame_s, serial_s

MASTER = 0  # as a sender; a node is its id
_MAX_QUEUED = 256  # for each sender; a real controller also drops frames once it is full


class TimedFrame(NamedTuple):
    """A frame on its way."""

    identifier: int
    data: bytes
    sampled_s: float  # when the sample in it was taken; for the master's, the sample that it had then


class CanMedium:
    """A bus, and the serial line between it and the master, if the adapter has one.

    One frame is on the bus at a time. Each sender keeps its own order, and the lowest id wins between them.
    """

    def __init__(self, bitrate: float, baud: int | None) -> None:
        self._bitrate, self._baud = bitrate, baud or inf
        self._queues: dict[int, deque[tuple[float, TimedFrame]]] = {}  # each with the time that it is ready
        self._to_master: deque[tuple[float, TimedFrame]] = deque()
        self._bus_free_s = self._line_out_free_s = self._line_in_free_s = -inf

    def put(self, sender: int, frame: TimedFrame, sent_s: float) -> None:
        queue = self._queues.setdefault(sender, deque())
        if len(queue) == _MAX_QUEUED:
            return
        if sender == MASTER:
            sent_s = max(sent_s, self._line_out_free_s) + serial_s(len(frame.data), self._baud)
            self._line_out_free_s = sent_s
        queue.append((sent_s, frame))

    def to_nodes(self, now_s: float) -> Iterator[tuple[float, TimedFrame]]:
        """Run the bus until now, and yield the master's frames with their times of arrival.

        The answers that are put in meanwhile take part in the arbitration.
        """
        while self._queues:
            heads = [(*queue[0], sender) for sender, queue in self._queues.items()]
            start_s = max(self._bus_free_s, min(head[0] for head in heads))
            _, frame, sender = min((head for head in heads if head[0] <= start_s), key=_priority)
            end_s = start_s + frame_s(len(frame.data), self._bitrate)
            if end_s > now_s:
                return
            self._bus_free_s = end_s
            self._queues[sender].popleft()
            if not self._queues[sender]:
                del self._queues[sender]
            if sender == MASTER:
                yield end_s, frame
            elif len(self._to_master) < _MAX_QUEUED:
                self._line_in_free_s = max(end_s, self._line_in_free_s) + serial_s(
                    len(frame.data), self._baud
                )
                self._to_master.append((self._line_in_free_s, frame))

    def to_master(self, now_s: float) -> Iterator[TimedFrame]:
        while self._to_master and self._to_master[0][0] <= now_s:
            yield self._to_master.popleft()[1]

    def idle_at_s(self) -> float:
        """Return when the frames on the bus, or else those on the serial line, will have arrived."""
        if not self._queues:
            return self._line_in_free_s if self._to_master else inf
        end_s = self._bus_free_s
        for ready_s, frame in sorted(each for queue in self._queues.values() for each in queue):
            end_s = max(end_s, ready_s) + frame_s(len(frame.data), self._bitrate)
        return end_s


def _priority(head: tuple[float, TimedFrame, int]) -> int:
    return head[1].identifier & 0x7FF
