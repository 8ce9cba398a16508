"""Finds a frozen joystick. A hand can hold it still, but cannot stop the noise in its signal."""

from dataclasses import dataclass
from math import inf

from railloop.runtime.core.snapshot import Stateful, state_field

_FROZEN_S = 0.25
_LEARNING_S = 0.5
_NOISY_SHARE = 0.3  # of ticks in which it turns round. Noise gives two thirds, and a trembling hand a sixth


@dataclass
class JoystickCheck(Stateful):
    """Learns whether the signal is noisy. A quiet one that freezes looks like a steady hand."""

    tick_s: float
    value: float = state_field("value", 0.0)
    sampled_at_s: float = state_field("sampled_at_s", -inf)
    change: float = state_field("change", 0.0)
    farthest: tuple[float, float] = state_field("farthest", (0.0, 0.0))
    turning_share: float = state_field("turning_share", 0.0)
    unchanged_s: float = state_field("unchanged_s", 0.0)
    was_noisy: bool = state_field("was_noisy", False)  # at its last change

    def is_frozen(self, value: float, sampled_at_s: float) -> bool:
        change = value - self.value
        self.turning_share += ((change * self.change < 0) - self.turning_share) * self.tick_s / _LEARNING_S
        if change:
            self.value = value
            self.change = change
            self.farthest = (min(self.farthest[0], value), max(self.farthest[1], value))
            self.unchanged_s = 0.0
            self.was_noisy = self.turning_share > _NOISY_SHARE
        elif sampled_at_s > self.sampled_at_s:
            self.unchanged_s += self.tick_s
        self.sampled_at_s = sampled_at_s
        # At the end of its range, an input cuts the noise off.
        return self.unchanged_s > _FROZEN_S and self.was_noisy and value not in self.farthest
