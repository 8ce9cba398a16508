"""Rule 2: the mode for lifting is the policy's best among those that can bear the load."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from railloop.models.hydraulic import CLOSED, MODES, Hydraulics
from railloop.runtime.core.memory import Stateful, remembered

RULES = ("mode_too_weak", "overload")
_RELIEF = 1.03  # a refused mode is permitted again only with this much to spare, so noise cannot chatter


@dataclass
class Selector(Stateful):
    """Modes grow weaker with their number, so those permitted are 2 up to `weakest`."""

    hydraulics: Hydraulics
    mode: int = remembered(MODES[0])
    weakest: int = remembered(MODES[-1])
    refused: bool = remembered(False)  # the policy's wish, until the next decision

    def __post_init__(self) -> None:
        self._capacities_n = {CLOSED: inf} | {mode: self.hydraulics.capacity_n(mode) for mode in MODES}

    def decide(self, scores: Sequence[float], load_n: float, position_m: float) -> None:
        ahead_n = self.hydraulics.load_ahead_n(load_n, position_m)
        self.weakest = max(
            self._weakest_for(ahead_n * _RELIEF), min(self.weakest, self._weakest_for(ahead_n))
        )
        self.mode = MODES[scores.index(max(scores))]
        self.refused = self.mode > self.weakest
        if self.refused:  # among equals, the nearest to its wish
            permitted = range(self.weakest, CLOSED, -1)
            self.mode = max(permitted, key=lambda mode: scores[mode - MODES[0]], default=CLOSED)

    def permitted(self, load_n: float, overrides: list[str]) -> int:
        if load_n > self._capacities_n[self.mode]:
            self.mode = self.weakest = self._weakest_for(load_n)
            self.refused = True
        if self.refused:
            overrides.append("overload" if self.mode == CLOSED else "mode_too_weak")
        return self.mode

    def _weakest_for(self, load_n: float) -> int:
        return max(mode for mode, capacity_n in self._capacities_n.items() if not load_n > capacity_n)
