"""The operator's demand on the spool: from a scripted lift, a target, a jog or the joystick."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import copysign, inf

from railloop.models.hydraulic.cylinder import Hydraulics
from railloop.runtime.core.loop import Order, Trip
from railloop.runtime.core.snapshot import Stateful, state_field

RULES = ("stroke_limit", "stalled")
# Motion begins this far outside the overlap and ends at its edge, so noise cannot chatter.
_OPENING_M = 0.3e-3
_LEAVING_M = 5e-3  # from a stroke limit, before motion towards it is allowed again
_JOG_SHARE = 1 / 3  # of full speed
_STALL_S = 5.0
_PROGRESS_M = 1e-3


@dataclass
class Demand(Stateful):
    """Turns the operator's orders and joystick into a spool position, within the stroke limits."""

    hydraulics: Hydraulics
    travel_m: tuple[float, float]
    script_m: Sequence[float] = ()  # the target of each episode, in a simulation
    episode: int = state_field("episode", 0)
    target_m: float | None = state_field("target_m", None)
    jog_m: float = state_field("jog_m", 0.0)
    direction: int = state_field("direction", 0)
    blocked_direction: int = state_field("barred", 0)  # towards a stroke limit that it has reached
    arrived: bool = state_field("arrived", False)
    nearest_m: float = state_field("nearest_m", inf)
    nearer_at_s: float = state_field("nearer_at_s", inf)

    def __post_init__(self) -> None:
        self._arrival_m = self.hydraulics.arrival_m
        self._overlap_m = self.hydraulics.spool_overlap_m
        self._limit_m = self.hydraulics.spool_limit_m

    def refusal(self, order: Order) -> str | None:
        low_m, high_m = self.travel_m
        if order.kind == "target" and not low_m <= order.value <= high_m:
            return f"The target must be from {low_m:g} to {high_m:g} m (safety.min_ and max_position_m)."
        if order.kind in ("speed", "zero", "probe"):
            return f"The hydraulic loop has no {order.kind}. Use `railloop ctl target`."
        if order.kind == "jog" and not abs(order.value) > 0:
            return "A jog needs a direction: forward lifts, and back lowers."
        return None

    def apply_order(self, order: Order) -> None:
        if order.kind == "target":
            self._aim(order.value)
        elif order.kind == "jog":
            self.target_m = None
            self.jog_m = copysign(
                self._overlap_m + _JOG_SHARE * (self._limit_m - self._overlap_m), order.value
            )
        elif order.kind == "start" and self.script_m and self.target_m is None:
            self._aim(self.script_m[self.episode % len(self.script_m)])
        elif order.kind in ("episode", "reset"):
            episode = self.episode + 1 if order.kind == "episode" else 0
            self.reset()
            self.episode = episode

    def is_centred(self, joystick: float) -> bool:
        return abs(joystick) * self._limit_m <= self._overlap_m + _OPENING_M

    def update(self, position_m: float, joystick: float, now_s: float, overrides: list[str]) -> float:
        """Return the demand, which is 0 within the overlap (rule 1) and at a stroke limit."""
        if joystick and not self.is_centred(joystick):
            self.target_m = None  # the joystick has priority over a target
        if self.target_m is not None:
            demand_m = self._towards(self.target_m - position_m, now_s)
        else:
            demand_m = self.jog_m or min(max(joystick, -1.0), 1.0) * self._limit_m
        low_m, high_m = self.travel_m
        if not low_m < position_m < high_m:
            self.blocked_direction = 1 if position_m >= high_m else -1
        elif self.blocked_direction and min(high_m - position_m, position_m - low_m) > _LEAVING_M:
            self.blocked_direction = 0
        direction = 1 if demand_m > 0 else -1
        if abs(demand_m) <= self._overlap_m + (0.0 if self.direction else _OPENING_M):
            direction = 0
        elif direction == self.blocked_direction:
            overrides.append("stroke_limit")
            direction = 0
        elif direction == -self.direction:  # the valves stop it before it turns round
            direction = 0
        self.direction = direction
        return demand_m if direction else 0.0

    def reason_to_stop(self, now_s: float) -> Trip | None:
        if self.arrived and self.script_m:
            return Trip("target", "reached", is_fault=False)
        if self.target_m is not None and now_s - self.nearer_at_s > _STALL_S:
            return Trip("stalled", f"it has stood {self.nearest_m:.3f} m from its target for {_STALL_S:g} s")
        return None

    def _aim(self, target_m: float) -> None:
        self.target_m = target_m
        self.jog_m = 0.0
        self.arrived = False
        self.nearest_m = inf
        self.nearer_at_s = inf

    def _towards(self, to_go_m: float, now_s: float) -> float:
        distance_m = abs(to_go_m)
        if distance_m <= self._arrival_m:
            self.target_m = None
            self.arrived = True
            return 0.0
        if distance_m < self.nearest_m - _PROGRESS_M:
            self.nearest_m = distance_m
            self.nearer_at_s = now_s
        return self.hydraulics.demand_m(to_go_m)
