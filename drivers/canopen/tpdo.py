"""Matches TPDOs to the SYNCs that they answer, and unwraps the position in them."""

from collections import Counter
from collections.abc import Callable
from math import inf, nan
from struct import Struct

_MAX_PROBES = 3  # in one cycle
_MAX_PREDICTION_S = 0.03  # for this long, a position is taken to go on at its last speed
_MIN_STEP_COUNTS = 4  # a smaller step in a cycle tells too little
_unpack_position = Struct("<I").unpack_from


class PositionUnwrapper:
    """Follows the position in the last four bytes of a TPDO."""

    def __init__(self) -> None:
        self.restart(2**32)
        self._total = self._step = 0

    def restart(self, range_counts: int) -> None:
        """Call when the device may have a new origin. The total continues from its present value."""
        self._range, self._half_range = range_counts, range_counts // 2
        self._last: int | None = None

    def total(self, data: bytes) -> int:
        """Return the counts since the first position."""
        (position,) = _unpack_position(data, -4)
        self._step = 0 if self._last is None else self._distance(self._last, position)
        self._total, self._last = self._total + self._step, position
        return self._total

    def is_behind(self, data: bytes, other: bytes) -> bool:
        return self._distance(*_unpack_position(other, -4), *_unpack_position(data, -4)) * self._step < 0

    def steps_to(self, data: bytes) -> float:
        """Return the distance from the last position, in units of the last step. NaN if that was small."""
        if self._last is None or abs(self._step) < _MIN_STEP_COUNTS:
            return nan
        return self._distance(self._last, *_unpack_position(data, -4)) / self._step

    def _distance(self, start: int, end: int) -> int:
        """Return the shortest signed distance from `start` to `end`, in counts."""
        return (end - start + self._half_range) % self._range - self._half_range


class TpdoStream:
    """One TPDO's frames. A frame is accepted only if it is known to answer the newest SYNC.

    Frames carry no number, so they are counted against the SYNCs. After a missing frame, the next may be
    that one, late. It is held until all missing frames have come, or an SDO probe shows no backlog.
    A probe can overtake a frame, so around one a position must also fit the last speed.
    """

    def __init__(
        self, size: int, counts: Counter[str], changed: Callable[[], None], position: PositionUnwrapper | None
    ) -> None:
        self._size, self._counts, self._changed, self._position = size, counts, changed, position
        self.restart()

    def restart(self) -> None:
        self.data, self.at_s = self._held, self._sync_s = self._before = b"", -inf
        self._expected = self._received = self._probes = self.silent_cycles = 0
        self._no_backlog = self._was_late = False
        self._doubt_until_s = -inf
        self._cycle_s = self._step_s = inf  # between the last two SYNCs, and the last two samples

    def after_sync(self, syncs: int, sync_s: float) -> None:
        if self.at_s == self._sync_s:
            self._expected, self.silent_cycles, self._was_late = syncs, 0, False
        else:
            self._counts["late" if self._received else "missed"] += 1
            self.silent_cycles = 0 if self._received else self.silent_cycles + 1
            self._was_late = self._received > 0
            self._expected = syncs + (0 if self._no_backlog else max(0, self._expected - self._received))
        self._cycle_s = sync_s - self._sync_s
        self._before, self._sync_s = (self.data, self.at_s), sync_s
        self._received, self._probes, self._no_backlog = 0, 0, False

    def take(self, data: bytes) -> None:
        if len(data) != self._size:
            self._counts["wrong length"] += 1
        elif self._sync_s < self._doubt_until_s and self._looks_older(data):
            self._counts["overtaken"] += 1  # it was given up for lost
        elif self._expected == 1 and not self._received and not self._no_backlog:  # as on a healthy bus
            self._held, self._received = data, 1
            self._set_sample(data, self._sync_s, 1)
        elif self._expected:
            overtaken = self._received and self._position and self._position.is_behind(data, self._held)
            self._held, self._received = self._held if overtaken else data, self._received + 1
            self._update_sample()

    def wants_probe(self) -> bool:
        ambiguous = self._expected > max(1, self._received) and (self._received == 1 or self._was_late)
        if not ambiguous or self._no_backlog or self._probes == _MAX_PROBES:
            return False
        self._probes += 1
        return True

    def confirm_no_backlog(self) -> None:
        """Call when a request sent after the newest SYNC is answered: no older frame can still come."""
        if self._received < self._expected:
            self._no_backlog, self._doubt_until_s = True, self._sync_s + _MAX_PREDICTION_S
            self._update_sample()

    def _update_sample(self) -> None:
        if self._no_backlog and self._received == 1 and self._looks_older(self._held):
            self._no_backlog = False  # the probe has overtaken this SYNC's answer
        if self._received == (1 if self._no_backlog else self._expected):
            self._set_sample(self._held, self._sync_s, 1)
        else:  # with one frame too many, either may be the late one, so go back to the previous sample
            self._set_sample(*self._before, -1)

    def _set_sample(self, data: bytes, at_s: float, counted: int) -> None:
        if at_s != self.at_s or data != self.data:
            self._step_s = at_s - self.at_s
            self.data, self.at_s = data, at_s
            self._counts["samples"] += counted
            self._changed()

    def _looks_older(self, data: bytes) -> bool:
        """Tell whether a frame's position fits an earlier SYNC better than the newest."""
        gap_s = self._sync_s - self.at_s
        if not self._position or gap_s > _MAX_PREDICTION_S:
            return False
        return self._position.steps_to(data) * self._step_s < gap_s - self._cycle_s / 2
