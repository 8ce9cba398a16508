"""Simulated time for drivers and emulators together, so that a busy machine cannot change a result."""

from collections.abc import Callable

from railloop.sim_hal.emulators.emulator import STEP_S


class LockstepClock:
    """A clock that steps the emulators while a caller sleeps. Loopback sockets deliver at once."""

    paced = False

    def __init__(self, step: Callable[[float], None]) -> None:
        self._step = step
        self._now_s, self._steps = 0.0, 0

    def now_s(self) -> float:
        return self._now_s

    def sleep_until(self, time_s: float) -> None:
        while (self._steps + 1) * STEP_S <= time_s + 1e-7:
            self._steps += 1
            self._now_s = max(self._now_s, self._steps * STEP_S)
            self._step(self._now_s)
        self._now_s = max(self._now_s, time_s)

    def spin_until(self, time_s: float) -> float:
        self.sleep_until(time_s)
        return self._now_s
