"""Finds a frozen joystick. A hand can hold it still, but its signal is still noisy."""

from dataclasses import dataclass
from math import inf

from railloop.runtime.core.snapshot import Stateful, state_field

_FROZEN_S = 0.25
_LEARNING_S = 0.5
_NOISY_SHARE = 0.3  # of samples at which the signal reverses. Noise gives two thirds
_MAX_TREMOR_REVERSALS_PER_S = 24.0  # of a trembling hand, at 12 Hz


@dataclass
class JoystickCheck(Stateful):
    """Learns whether the signal is noisy. A quiet one that freezes looks like a steady hand."""

    value: float = state_field("value", 0.0)
    sampled_at_s: float = state_field("sampled_at_s", inf)
    change: float = state_field("change", 0.0)
    extremes: tuple[float, float] = state_field("farthest", (0.0, 0.0))
    reversal_share: float = state_field("turning_share", 0.0)
    unchanged_s: float = state_field("unchanged_s", 0.0)
    was_noisy: bool = state_field("was_noisy", False)  # at its last change

    def is_frozen(self, value: float, sampled_at_s: float) -> bool:
        gap_s = max(sampled_at_s - self.sampled_at_s, 0.0)  # 0 for a repeated sample
        self.sampled_at_s = sampled_at_s
        change = value - self.value
        reverses = change * self.change < 0
        self.reversal_share += (reverses - self.reversal_share) * min(gap_s / _LEARNING_S, 1.0)
        if change:
            self.value = value
            self.change = change
            self.extremes = (min(self.extremes[0], value), max(self.extremes[1], value))
            self.unchanged_s = 0.0
            self.was_noisy = self.reversal_share > max(_NOISY_SHARE, _MAX_TREMOR_REVERSALS_PER_S * gap_s)
        else:
            self.unchanged_s += gap_s
        # At the end of its range, an input cuts the noise off.
        return self.unchanged_s > _FROZEN_S and self.was_noisy and value not in self.extremes
