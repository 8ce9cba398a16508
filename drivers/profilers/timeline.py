"""Dates a profiler's packets by the sender's clock."""

from collections import Counter
from math import inf

_DRIFT = 500e-6  # between two crystals, with room for time synchronisation to slew the host's
_LATE_S = 0.02
_EARLY_S = 0.05
_QUIET_S = 0.1  # a sender cannot restart faster than this
_MAX_TRANSIT_S = 15.0  # no network holds a packet for longer
_HALF_COUNTER_RANGE = 1 << 31


class Timeline:
    """Orders a sender's packets, and converts their time stamps to the host's clock.

    The fastest packet so far sets the offset between the clocks. A slower one is older by its extra delay.
    """

    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._clock_s, self._counter, self.heard_at_s = -inf, 0, -inf
        self._offset_s = self._window_s = inf
        self._suspect_clock_s = inf
        self._late_s = 0.0
        self.measured_at_s = -inf

    @property
    def late_s(self) -> float:
        """How much later than usual the newest packet was read, or 0 if it matters little."""
        return self._late_s if self._late_s > _LATE_S else 0.0

    def skip(self, packets: int, counter: int) -> bool:
        """Take these packets as seen, if they are exactly those between the newest and this counter."""
        if (counter - self._counter - 1) & 0xFFFFFFFF != packets or self._offset_s == inf:
            return False
        self._counter += packets
        return True

    def accept(self, counter: int, clock_s: float, after_s: float, now_s: float) -> bool:
        """Tell whether a packet that arrived between these times is the newest, and if so date it."""
        quiet_s = now_s - self.heard_at_s
        skipped = (counter - self._counter - 1) & 0xFFFFFFFF
        early_s = clock_s + self._offset_s - self._window_s - now_s
        if clock_s <= self._clock_s:
            # If the sender's clock shows less than the length of the silence, the sender has restarted.
            delayed = self._clock_s - clock_s < _MAX_TRANSIT_S and clock_s > quiet_s
            if delayed or quiet_s < _QUIET_S or not self._confirms(clock_s):
                self._counts["reordered"] += 1
                return False
            self._restart()
        elif self._offset_s == inf:
            pass  # the first packet
        elif skipped >= _HALF_COUNTER_RANGE and quiet_s >= _QUIET_S:
            self._restart()
        elif early_s > _EARLY_S + _DRIFT * quiet_s and not self._confirms(clock_s):
            self._counts["clock jumps"] += 1
            return False
        else:
            if 0 < skipped < _HALF_COUNTER_RANGE:
                self._counts["lost"] += skipped
            if self._late_s <= _LATE_S or quiet_s > 1.0:  # otherwise a lasting delay would be taken for drift
                self._offset_s += _DRIFT * quiet_s
        if now_s - clock_s < self._offset_s:
            self._offset_s = now_s - clock_s
        # An arrival is known only to lie in a window, so the offset is too large by up to the shortest.
        if now_s - after_s < self._window_s:
            self._window_s = now_s - after_s
        self._clock_s, self._counter, self.heard_at_s = clock_s, counter, now_s
        self._late_s = now_s - clock_s - self._offset_s
        self.measured_at_s = now_s - self._late_s - self._window_s
        return True

    def _confirms(self, clock_s: float) -> bool:
        """Tell whether this packet agrees with the last suspect one. A clock jump needs two that agree."""
        step_s, self._suspect_clock_s = clock_s - self._suspect_clock_s, clock_s
        return 0 < step_s < 1.0

    def _restart(self) -> None:
        self._offset_s = self._window_s = self._suspect_clock_s = inf
        self._counts["restarts"] += 1
