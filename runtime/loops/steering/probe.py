"""The push-pull probe: the front wheels drive while the rear ones brake, and their creep shows the grip.

A wheel near its limit along the rail has little grip left across it. So each period is sized by the creep
of the one before, and is given up as soon as a wheel creeps too much or a wheelset goes off centre.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import cos, hypot, sin, tau

from railloop.hal.clock import KEY_TICK_S
from railloop.models.steering.adhesion import GENTLE_DEMAND, PROBE_DEMAND, PROBE_TICKS
from railloop.runtime.core.loop import Order
from railloop.runtime.core.snapshot import Stateful, state_field
from railloop.runtime.loops.steering.arithmetic import clamp

MIN_SPEED_M_PER_S = 0.9  # any slower, a dry rail's creep is under one encoder count in 10 ms
_WANTED_CREEP = 0.0012  # every level carries about a quarter of its friction there
_MAX_CREEP = 0.003
_MAX_LATERAL_USAGE = 0.4  # of the lateral limit
# These four are shares of the wheel load.
_MAX_LOAD = 0.17  # on top of steering and traction, it stays short of what a low rail holds
_BUSY = 0.02  # steering and traction take more only in a curve, or while the speed changes
_BUSY_DEMAND = 0.04
_TIGHT = 0.08  # a curve that takes this much has nothing to spare if a low rail comes
_BUSY_MEMORY_S = 0.05
_SKID_S = 0.12
_RECOIL_S = 0.03  # a push goes on this long once it is sent
_USUAL_PERIODS = 5
_MAX_PERIODS = 100


@dataclass
class Probe(Stateful):
    """Decides when the probe runs, and how hard it pushes."""

    load_nm: float  # the torque whose force equals the wheel load
    tick_s: float
    always: bool
    allowed: bool = state_field("allowed", False)
    periods_left: int = state_field("periods_left", 0)  # of those ordered, not yet begun
    tick: int = state_field("tick", -1)  # within the period
    demand: float = state_field("demand", 0.0)  # as sent, over the wheel load
    size: float = state_field("size", 0.0)  # this period's amplitude, or 0 once it has been given up
    used: float = state_field("used", 0.0)  # recently, by steering and traction
    skid_ticks: int = state_field("skid_ticks", 0)  # left of a skid, from a strong push on a worse rail
    first_creep: float = state_field("first_creep", 0.0)  # with no push, which unequal radii cause
    creep_wave: Sequence[float] = state_field("creep_wave", (0.0, 0.0))  # this period's sine and cosine

    def __post_init__(self) -> None:
        self._period_ticks = round(PROBE_TICKS * KEY_TICK_S / self.tick_s)
        self._whole_skid_ticks = round(_SKID_S / self.tick_s)
        self._recoil_ticks = round(_RECOIL_S / self.tick_s)

    @property
    def running(self) -> bool:
        return self.tick >= 0

    @property
    def logged_tick(self) -> int:
        """The place in the period, from 0 to 62 at any rate, or -1."""
        return self.tick * PROBE_TICKS // self._period_ticks if self.tick >= 0 else -1

    def refusal(self, order: Order) -> str | None:
        if order.kind != "probe":
            return None
        if order.value not in range(_MAX_PERIODS + 1):
            return f"The probe runs for a whole number of periods, up to {_MAX_PERIODS}."
        if not self.allowed:
            return f"The probe needs a run at {MIN_SPEED_M_PER_S:g} m/s or more, with no stop or fallback."
        return None

    def apply_order(self, order: Order) -> None:
        if order.kind == "probe":  # the gentle period that it begins with does not count
            self.periods_left = (int(order.value) or _USUAL_PERIODS) + (not self.running)

    def advance(self, healthy: bool, speed_m_per_s: float) -> None:
        """Call on every tick. An interruption cancels the periods that were ordered."""
        self.allowed = healthy and speed_m_per_s >= MIN_SPEED_M_PER_S
        if self.allowed and 0 <= self.tick < self._period_ticks - 1:
            self.tick += 1
        elif self.allowed and (self.always or self.periods_left):
            self._begin_period()
        elif self.tick >= 0 or self.periods_left:
            self.tick = -1
            self.periods_left = 0
            self.skid_ticks = 0
            self.demand = 0.0
            self.size = 0.0

    def watch(self, spins: Sequence[float], lateral_usage: float, slipped: bool) -> None:
        """Take a tick's wheel speeds, and the wheelsets' share of their lateral limit. NaN ends the push."""
        front = spins[0] + spins[1]
        rear = spins[2] + spins[3]
        creep = (front - rear) / max(front + rear, 1e-9)
        if not self.tick:
            self.first_creep = creep
        creep -= self.first_creep
        strong = self.size > _BUSY_DEMAND
        centred = lateral_usage < _MAX_LATERAL_USAGE
        self.skid_ticks = max(self.skid_ticks - 1, 0) if centred else 0
        if strong and abs(creep) > _MAX_CREEP and creep * self.demand > 0:
            self.skid_ticks = self._whole_skid_ticks
            self.demand = -self.demand
        if slipped or not (centred and abs(creep) <= _MAX_CREEP) or self.used > (_BUSY if strong else _TIGHT):
            self.size = 0.0
        else:
            sine, cosine = self.creep_wave
            share = 2 * creep / self._period_ticks
            self.creep_wave = sine + share * sin(self._phase_rad), cosine + share * cos(self._phase_rad)

    def torque_nm(self, used_nm: float, max_nm: float) -> float:
        """Return what each front wheel adds and each rear wheel takes away, within what both can spare."""
        used = used_nm / self.load_nm
        self.used += (used - self.used) / (_BUSY_MEMORY_S / self.tick_s)
        spare = max(min(max_nm / self.load_nm, _MAX_LOAD) - used, 0.0)
        # A reversed push takes back the spin that the push gave.
        recoiling = self.skid_ticks > self._whole_skid_ticks - self._recoil_ticks
        self.demand = clamp(self.demand if recoiling else self.size * sin(self._phase_rad), -spare, spare)
        return self.demand * self.load_nm

    @property
    def _phase_rad(self) -> float:
        return tau * self.tick / self._period_ticks

    def _begin_period(self) -> None:
        self.tick = 0
        self.periods_left = max(self.periods_left - 1, 0)
        bearable = self.size * _WANTED_CREEP / max(hypot(*self.creep_wave), 1e-9)
        max_size = _BUSY_DEMAND if self.used > _BUSY / 1.5 else PROBE_DEMAND
        self.size = clamp(bearable, GENTLE_DEMAND, max_size)
        self.creep_wave = (0.0, 0.0)
