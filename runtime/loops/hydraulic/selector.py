"""Rule 2: the mode for lifting is the policy's best among those that can bear the load."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from railloop.models.hydraulic.cylinder import CLOSED, MODES, Hydraulics
from railloop.runtime.core.snapshot import Stateful, state_field

_TOO_WEAK = ("mode_too_weak", "overload")  # the mode, or every mode
RULES = (*_TOO_WEAK, "mode_chatter")
_HYSTERESIS = 1.03  # a refused mode is permitted again only with this much to spare, so noise cannot chatter


@dataclass
class Selector(Stateful):
    """Chooses the mode for lifting. Modes grow weaker with their number: 2 to `weakest` are permitted."""

    hydraulics: Hydraulics
    stay_decisions: int
    mode: int = state_field("mode", MODES[0])
    weakest: int = state_field("weakest", MODES[-1])
    # The rule that changed the policy's choice. It stands until the next decision.
    refusal: str | None = state_field("refusal", None)
    previous_mode: int = state_field("left", CLOSED)
    decisions: int = state_field("decisions", 0)  # since the last switch

    def __post_init__(self) -> None:
        self._capacities_n = {CLOSED: inf} | {mode: self.hydraulics.capacity_n(mode) for mode in MODES}

    def decide(self, scores: Sequence[float], load_n: float, position_m: float, present: int) -> None:
        ahead_n = self.hydraulics.load_ahead_n(load_n, position_m)
        unchanged = min(self.weakest, self._weakest_for(ahead_n))
        self.weakest = max(self._weakest_for(ahead_n * _HYSTERESIS), unchanged)
        mode = MODES[scores.index(max(scores))]
        self.refusal = None
        if mode > self.weakest:  # among equals, the nearest to its choice
            permitted = range(self.weakest, CLOSED, -1)
            mode = max(permitted, key=lambda each: scores[each - MODES[0]], default=CLOSED)
            self.refusal = _TOO_WEAK[mode == CLOSED]
        self.decisions += 1
        undoes = mode == self.previous_mode and self.decisions <= self.stay_decisions
        if undoes and CLOSED < present <= self.weakest:
            mode = present
            self.refusal = "mode_chatter"
        if mode != present:
            self.previous_mode = present
            self.decisions = 0
        self.mode = mode

    def permitted(self, load_n: float, overrides: list[str]) -> int:
        if load_n > self._capacities_n[self.mode]:
            self.previous_mode = self.mode
            self.decisions = 0
            self.weakest = self._weakest_for(load_n)
            self.mode = self.weakest
            self.refusal = _TOO_WEAK[self.mode == CLOSED]
        if self.refusal:
            overrides.append(self.refusal)
        return self.mode

    def _weakest_for(self, load_n: float) -> int:
        return max(mode for mode, capacity_n in self._capacities_n.items() if not load_n > capacity_n)
