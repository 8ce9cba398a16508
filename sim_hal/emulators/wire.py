import heapq
import random
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Generic, TypeVar

from railloop.sim_hal.faults import Fault

KINDS = ("silent", "delay", "loss", "reorder", "garbage", "reboot")
_REBOOT_S = 0.5  # unless the fault has a length
_REORDER_S = 0.005

Message = TypeVar("Message")


class Wire(Generic[Message]):
    """Applies scripted faults to what an emulated device sends. `script_s` gives the script's time."""

    def __init__(
        self, faults: Sequence[Fault] = (), script_s: Callable[[], float] = float, seed: int = 0
    ) -> None:
        self._faults = [
            fault.model_copy(update={"for_s": fault.for_s or _REBOOT_S}) if fault.kind == "reboot" else fault
            for fault in faults
        ]
        self._script_s = script_s
        self._queue: list[tuple[float, int, Message]] = []
        self._order = count()
        self.random = random.Random(seed)

    def has(self, *kinds: str) -> Fault | None:
        """Return the fault of one of these kinds that is acting now, if any."""
        if not self._faults:
            return None
        active = (each for each in self._faults if each.kind in kinds and each.is_active(self._script_s()))
        return next(active, None)

    def put(self, message: Message, now_s: float, garble: Callable[[Message], Message]) -> None:
        """Send a message. Under `garbage`, a share of them arrive as `garble` leaves them."""
        if self.has("silent", "reboot") or self._hits("loss"):
            return
        due_s = now_s + (delay.delay_s if (delay := self.has("delay")) else 0.0)
        due_s += _REORDER_S * self._hits("reorder")
        message = garble(message) if self._hits("garbage") else message
        heapq.heappush(self._queue, (due_s, next(self._order), message))

    def due(self, now_s: float) -> Iterator[Message]:
        return (message for _, message in self.due_with_times(now_s))

    def due_with_times(self, now_s: float) -> Iterator[tuple[float, Message]]:
        while self._queue and self._queue[0][0] <= now_s:
            due_s, _, message = heapq.heappop(self._queue)
            yield due_s, message

    def _hits(self, kind: str) -> bool:
        fault = self.has(kind)
        return fault is not None and self.random.random() < fault.share
