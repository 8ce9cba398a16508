"""The two clocks: the machine's, and one that never waits."""

import time


class MonotonicClock:
    """Real time."""

    paced = True
    now_s = staticmethod(time.monotonic)

    def sleep_until(self, time_s: float) -> None:
        if (remaining_s := time_s - time.monotonic()) > 0:
            time.sleep(remaining_s)

    def spin_until(self, time_s: float) -> float:
        while (now_s := time.monotonic()) < time_s:
            pass
        return now_s


class SimulatedClock:
    """Time that jumps to the end of each wait."""

    paced = False

    def __init__(self) -> None:
        self._now_s = 0.0

    def now_s(self) -> float:
        return self._now_s

    def sleep_until(self, time_s: float) -> None:
        self._now_s = max(self._now_s, time_s)

    def spin_until(self, time_s: float) -> float:
        self.sleep_until(time_s)
        return self._now_s
