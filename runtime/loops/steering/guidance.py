"""Judges how well the wheelsets are steered."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from railloop.runtime.core.loop import Trip
from railloop.runtime.core.memory import Stateful, remembered
from railloop.runtime.loops.steering import rules
from railloop.runtime.loops.steering.observer import FRONT_Y, FRONT_YAW, REAR_Y, REAR_YAW, SPEED
from railloop.runtime.loops.steering.settings import Limits

_OSCILLATION_MEMORY_S = 0.2
_LOOK_AHEAD_S = 0.1


@dataclass
class Guidance(Stateful):
    limits: Limits
    tick_s: float
    nearest_m: tuple[float, float] = remembered(
        "nearest_m", (inf, inf)
    )  # each wheelset's least offset on this run
    requested_nm: Sequence[float] = remembered("requested_nm", ())
    mean_change_nm: float = remembered("mean_change_nm", 0.0)

    def update(self, inputs: Sequence[float], moving: bool) -> None:
        front_m, rear_m = self.nearest_m if moving else (inf, inf)
        self.nearest_m = min(front_m, abs(inputs[FRONT_Y])), min(rear_m, abs(inputs[REAR_Y]))

    def forget_policy(self) -> None:
        self.requested_nm, self.mean_change_nm = (), 0.0

    def flange_reached(self, inputs: Sequence[float]) -> Trip | None:
        y_m = inputs[FRONT_Y], inputs[REAR_Y]
        return rules.off_centre("flange_reached", y_m, self.nearest_m, self.limits.stop_y_m)

    def lateral_limit(self, inputs: Sequence[float]) -> Trip | None:
        y_m = self._heading_for_m(inputs)
        return rules.off_centre("lateral_limit", y_m, self.nearest_m, self.limits.hand_over_y_m)

    def stray(self, inputs: Sequence[float]) -> float:
        """Return the worse wheelset's share of the lateral limit."""
        return max(map(abs, self._heading_for_m(inputs))) / self.limits.hand_over_y_m

    def _heading_for_m(self, inputs: Sequence[float]) -> tuple[float, float]:
        """Yaw shows where a wheelset is going some ticks before its offset does."""
        ahead_m = min(inputs[SPEED] * _LOOK_AHEAD_S, self.limits.look_ahead_m)
        return inputs[FRONT_Y] + ahead_m * inputs[FRONT_YAW], inputs[REAR_Y] + ahead_m * inputs[REAR_YAW]

    def oscillation(self, requested_nm: Sequence[float]) -> Trip | None:
        front_nm, rear_nm = self.requested_nm or requested_nm
        change_nm = max(abs(requested_nm[0] - front_nm), abs(requested_nm[1] - rear_nm))
        change_nm = min(change_nm, self.limits.torque_nm)  # one wild request is for the torque limit
        self.mean_change_nm += (change_nm - self.mean_change_nm) * self.tick_s / _OSCILLATION_MEMORY_S
        self.requested_nm = requested_nm
        return rules.policy_oscillates(self.mean_change_nm, self.limits)
