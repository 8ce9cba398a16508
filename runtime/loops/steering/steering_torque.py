"""The limits on steering torque, whoever asks for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import copysign

from railloop.hal.clock import KEY_TICK_S
from railloop.runtime.core.snapshot import Stateful, state_field
from railloop.runtime.loops.steering.arithmetic import clamp
from railloop.runtime.loops.steering.settings import Limits

RULES = ("torque_limit", "torque_rate", "blind_hold", "braking_first", "dead_axle")
START_FADE_S = 0.1
_RETURN_FADE_S = 0.04  # short, as the vehicle has been drifting


@dataclass
class SteeringTorque(Stateful):
    """Keeps each axle's steering torque within its limit and its rate."""

    limits: Limits
    last_nm: Sequence[float] = state_field("last_nm", (0.0, 0.0))
    # The torque blends from a held value into the request, so that control resumes with no kick.
    held_nm: Sequence[float] = state_field("held_nm", (0.0, 0.0))
    held_share: float = state_field("held_share", 1.0)
    fade_s: float = state_field("fade_s", START_FADE_S)
    caps_nm: Sequence[float] = state_field("caps_nm", ())  # each axle's, while one is dead or coming back

    def __post_init__(self) -> None:
        self._step_nm = self.limits.max_torque_step_nm * (self.limits.tick_s / KEY_TICK_S)  # in one tick

    def hold(self) -> Sequence[float]:
        """Keep the last torque: in a curve, letting go reaches the flange in a quarter of a second."""
        self.fade_in(_RETURN_FADE_S)
        return self.last_nm

    def fade_in(self, fade_s: float = START_FADE_S) -> None:
        self.held_nm = self.last_nm
        self.held_share = 1.0
        self.fade_s = fade_s

    def fade_out(self) -> Sequence[float]:
        """Return a request that takes the torque to zero, from the limit within a start's fade."""
        return _nearest(
            (0.0, 0.0), self.last_nm, self.limits.torque_limit_nm * self.limits.tick_s / START_FADE_S
        )

    def follow(self, requested_nm: Sequence[float], overrides: list[str]) -> Sequence[float]:
        """Return the nearest allowed torques, and add the rules that acted to `overrides`."""
        max_nm = self.limits.torque_limit_nm
        step_nm = self._step_nm
        front_nm, rear_nm = requested_nm
        if abs(front_nm) > max_nm or abs(rear_nm) > max_nm:
            overrides.append("torque_limit")
            front_nm, rear_nm = _nearest(requested_nm, (0.0, 0.0), max_nm)
        if self.held_share:
            self.held_share = max(0.0, self.held_share - self.limits.tick_s / self.fade_s)
            front_nm += self.held_share * (self.held_nm[0] - front_nm)
            rear_nm += self.held_share * (self.held_nm[1] - rear_nm)
        if abs(front_nm - self.last_nm[0]) > step_nm or abs(rear_nm - self.last_nm[1]) > step_nm:
            # A fast loop spreads an allowed step over its ticks, which is no override.
            change_nm = max(abs(front_nm - self.last_nm[0]), abs(rear_nm - self.last_nm[1]))
            if change_nm > self.limits.max_torque_step_nm:
                overrides.append("torque_rate")
            front_nm, rear_nm = _nearest((front_nm, rear_nm), self.last_nm, step_nm)
        self.last_nm = front_nm, rear_nm
        return self.last_nm

    def clamp(self, max_nm: float, overrides: list[str]) -> Sequence[float]:
        """Cut this tick's torques to leave room for braking: the flange is better than the track's end."""
        if max(map(abs, self.last_nm)) > max_nm:
            overrides.append("braking_first")
            self.last_nm = _nearest(self.last_nm, (0.0, 0.0), max_nm)
        return self.last_nm

    def limit_failed_axles(self, dead: Sequence[bool], overrides: list[str]) -> Sequence[float]:
        """Give a dead axle nothing, and bring it back at the allowed rate."""
        max_nm = self.limits.torque_limit_nm
        caps_nm = [
            0.0 if is_dead else cap_nm + self._step_nm
            for is_dead, cap_nm in zip(dead, self.caps_nm or (max_nm, max_nm), strict=True)
        ]
        self.caps_nm = caps_nm if min(caps_nm) < max_nm else ()
        allowed_nm = [clamp(nm, -cap_nm, cap_nm) for nm, cap_nm in zip(self.last_nm, caps_nm, strict=True)]
        if any(dead) or allowed_nm != list(self.last_nm):
            overrides.append("dead_axle")
        return allowed_nm


def share(steering_nm: float, common_nm: float, max_nm: float) -> tuple[float, float]:
    """Return an axle's left and right torque. Steering comes first, and traction gets the rest."""
    spare_nm = max_nm - abs(steering_nm)
    if abs(common_nm) < spare_nm:
        return common_nm + steering_nm, common_nm - steering_nm
    common_nm = copysign(spare_nm, common_nm)
    # The sums may round up.
    return clamp(common_nm + steering_nm, -max_nm, max_nm), clamp(common_nm - steering_nm, -max_nm, max_nm)


def _nearest(wanted: Sequence[float], centres: Sequence[float], reach: float) -> list[float]:
    return [
        clamp(value, centre - reach, centre + reach) for value, centre in zip(wanted, centres, strict=True)
    ]
