"""What is known of the vehicle's speed, and so whether a stop is on time, and over."""

from dataclasses import dataclass
from math import inf, isfinite, nan

from railloop.runtime.core.snapshot import Stateful, state_field
from railloop.runtime.loops.steering.arithmetic import clamp
from railloop.runtime.loops.steering.settings import Limits

_REST_M_PER_S = 0.005
_REST_S = 0.03
_GRIP_M_PER_S2 = 6.0  # no steel wheel speeds a vehicle up or down faster
_STOP_MARGIN_S = 0.5
_LOCKED_M_PER_S2 = 0.14  # locked wheels on the most slippery rail
_SPEED_DOUBT_M_PER_S = 2.0  # a quick stop may begin this much faster than twice the speed last measured
_COASTING_M_PER_S2 = 0.01  # half of what rolling resistance alone gives
_BRAKING_DELAY_S = 0.08  # over a bus, braking shows in the measured speed some 40 ms late


@dataclass
class Motion(Stateful):
    """Follows the speed, and times a stop."""

    limits: Limits
    now_s: float = state_field("now_s", inf)
    gap_s: float = state_field("gap_s", 0.0)
    speed_m_per_s: float = state_field("speed_m_per_s", 0.0)  # the last one known
    speed_at_s: float = state_field("speed_at_s", -inf)
    speed_lost: bool = state_field("speed_lost", False)
    # What traction should have added while no wheel seemed to turn.
    unseen_m_per_s: float = state_field("unseen_m_per_s", 0.0)
    moved_at_s: float = state_field("moved_at_s", inf)
    stop_due_s: float = state_field("stop_due_s", inf)  # when the stop under way should be over
    slippery_s: float = state_field("slippery_s", 0.0)  # of that stop, with too little grip to keep to time
    quick_stop_at_s: float = state_field("quick_stop_at_s", inf)  # since then the drives brake by themselves
    quick_stop_from_m_per_s: float = state_field("quick_stop_from_m_per_s", nan)

    def update(self, speed_m_per_s: float, now_s: float) -> float:
        """Take a speed, or NaN. Return the distance gone since the last tick, as far as it is known."""
        self.gap_s = now_s - self.now_s if now_s > self.now_s else 0.0
        self.now_s = now_s
        if isfinite(speed_m_per_s):
            # A mistimed sample must not trip a rule, nor become what the next ones are judged against.
            reach = _GRIP_M_PER_S2 * (now_s - self.speed_at_s)
            self.speed_m_per_s = clamp(speed_m_per_s, self.speed_m_per_s - reach, self.speed_m_per_s + reach)
            if speed_m_per_s:
                self.unseen_m_per_s = 0.0
            # Wheels that stand under traction may be frozen encoders, so they are no proof of rest.
            if abs(self.unseen_m_per_s) <= _REST_M_PER_S:
                self.speed_at_s = now_s
        if self.speed_at_s < now_s or abs(speed_m_per_s) > _REST_M_PER_S or self.moved_at_s == inf:
            self.moved_at_s = now_s
        self.speed_lost = now_s - self.speed_at_s >= self.limits.max_sample_gap_s
        return 0.0 if self.speed_lost else self.speed_m_per_s * self.gap_s

    def add_unseen(self, gain_m_per_s: float) -> None:
        self.unseen_m_per_s += gain_m_per_s

    @property
    def may_be_moving(self) -> bool:
        return self._max_m_per_s > _REST_M_PER_S

    @property
    def stop_is_late(self) -> bool:
        return self.now_s + self._braking_s > self.stop_due_s + _BRAKING_DELAY_S

    @property
    def at_rest(self) -> bool:
        """With no speed to go by, a quick stop is over once it has had ample time."""
        unmeasured_s = self.now_s - max(self.quick_stop_at_s, self.speed_at_s)
        still_s = self.now_s - self.moved_at_s
        return still_s > _REST_S - 1e-6 or unmeasured_s > self._braking_s + _STOP_MARGIN_S

    @property
    def may_be_skidding(self) -> bool:
        """A quick stop locks the wheels on a slippery rail, and then takes far longer."""
        from_m_per_s = min(
            self.limits.max_speed_m_per_s, 2 * self.quick_stop_from_m_per_s + _SPEED_DOUBT_M_PER_S
        )
        return 0 <= self.now_s - self.quick_stop_at_s < from_m_per_s / _LOCKED_M_PER_S2

    @property
    def quick_stop_overdue(self) -> bool:
        """A speed that falls more slowly than in coasting is an encoder's error, so waiting will not help."""
        slowed_m_per_s = self.quick_stop_from_m_per_s - abs(self.speed_m_per_s)
        coasted_m_per_s = _COASTING_M_PER_S2 * (self.now_s - self.quick_stop_at_s)
        return slowed_m_per_s < coasted_m_per_s and not self.may_be_skidding

    def watch_stop(self, can_brake: bool, slippery: bool = False) -> None:
        """Leave the braking to the drives if the speed is unknown, or is not coming down for all the grip."""
        self.slippery_s += self.gap_s * slippery
        rest_by_s = self.now_s + self._braking_s
        if self.stop_due_s == inf:
            self.stop_due_s = rest_by_s
        late = rest_by_s > self.stop_due_s + self.slippery_s + _STOP_MARGIN_S
        if (self.speed_lost or late or not can_brake) and self.quick_stop_at_s == inf:
            self.quick_stop_at_s = self.now_s
            self.quick_stop_from_m_per_s = abs(self.speed_m_per_s)

    @property
    def _max_m_per_s(self) -> float:
        return abs(self.speed_m_per_s or self.unseen_m_per_s)

    @property
    def _braking_s(self) -> float:
        return self._max_m_per_s / self.limits.braking_m_per_s2
