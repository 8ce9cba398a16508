"""The push-pull probe: the front wheels drive while the rear ones brake, and their creep shows the grip.

A wheel near its limit along the rail has little grip left across it. So each period is sized by the creep
of the one before, and is given up as soon as a wheel or a wheelset strays.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import cos, hypot, tau

from railloop.models.steering.adhesion import GENTLE_DEMAND, PROBE_DEMAND, PROBE_TICKS, PROBE_WAVE
from railloop.runtime.core.loop import Order
from railloop.runtime.core.snapshot import Stateful, state_field

MIN_SPEED_M_PER_S = 0.9  # any slower, a dry rail's creep is under one encoder count a tick
_WANTED_CREEP = 0.0012  # every level carries about a quarter of its friction there
_MAX_CREEP = 0.003
_MAX_STRAY = 0.4  # of the way to the lateral limit
# These four are shares of the wheel load.
_MAX_LOAD = 0.17  # on top of steering and traction, it stays short of what a low rail holds
_BUSY = 0.02  # steering and traction take more only in a curve, or while the speed changes
_BUSY_DEMAND = 0.04
_TIGHT = 0.08  # a curve that takes this much has nothing to spare if a low rail comes
_BUSY_MEMORY_TICKS = 5
_SKID_TICKS, _RECOIL_TICKS = 12, 3  # as long as a skid lasts, and as a push goes on once it is sent
_USUAL_PERIODS, _MAX_PERIODS = 5, 100


@dataclass
class Probe(Stateful):
    load_nm: float  # the torque whose force equals the wheel load
    always: bool
    allowed: bool = state_field("allowed", False)
    periods_left: int = state_field("periods_left", 0)  # of those ordered, not yet begun
    tick: int = state_field("tick", -1)  # within the period
    demand: float = state_field("demand", 0.0)  # as sent, over the wheel load
    size: float = state_field("size", 0.0)  # this period's amplitude, or 0 once it has given way
    used: float = state_field("used", 0.0)  # by steering and traction, of late
    skid_ticks: int = state_field(
        "skid_ticks", 0
    )  # left of a skid that a strong push began, on meeting a worse rail
    first_creep: float = state_field("first_creep", 0.0)  # with no push, which unequal radii cause
    creep_wave: Sequence[float] = state_field("creep_wave", (0.0, 0.0))  # this period's sine and cosine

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
            self.periods_left = (int(order.value) or _USUAL_PERIODS) + (self.tick < 0)

    def permit(self, healthy: bool, speed_m_per_s: float) -> None:
        """Call on every tick. An order does not outlast what interrupts it."""
        self.allowed = healthy and speed_m_per_s >= MIN_SPEED_M_PER_S
        if self.allowed and 0 <= self.tick < PROBE_TICKS - 1:
            self.tick += 1
        elif self.allowed and (self.always or self.periods_left):
            self.tick, self.periods_left = 0, max(self.periods_left - 1, 0)
            bearable = self.size * _WANTED_CREEP / max(hypot(*self.creep_wave), 1e-9)
            most = _BUSY_DEMAND if self.used > _BUSY / 1.5 else PROBE_DEMAND
            self.size, self.creep_wave = max(min(bearable, most), GENTLE_DEMAND), (0.0, 0.0)
        else:
            self.tick, self.periods_left, self.skid_ticks = -1, 0, 0
            self.demand = self.size = 0.0

    def watch(self, spins: Sequence[float], stray: float, slipped: bool) -> None:
        """Take a tick's wheel speeds, and the wheelsets' share of their lateral limit. NaN gives way too."""
        front, rear = spins[0] + spins[1], spins[2] + spins[3]
        creep = (front - rear) / max(front + rear, 1e-9)
        if not self.tick:
            self.first_creep = creep
        creep, strong = creep - self.first_creep, self.size > _BUSY_DEMAND
        self.skid_ticks = max(self.skid_ticks - 1, 0) if stray < _MAX_STRAY else 0
        if strong and abs(creep) > _MAX_CREEP and creep * self.demand > 0:
            self.skid_ticks, self.demand = _SKID_TICKS, -self.demand
        calm = stray < _MAX_STRAY and abs(creep) <= _MAX_CREEP
        if slipped or not calm or self.used > (_BUSY if strong else _TIGHT):
            self.size, self.creep_wave = 0.0, (0.0, 0.0)
        else:
            (sine, cosine), share = self.creep_wave, 2 * creep / PROBE_TICKS
            turn = tau * self.tick / PROBE_TICKS
            self.creep_wave = sine + share * PROBE_WAVE[self.tick], cosine + share * cos(turn)

    def torque_nm(self, used_nm: float, max_nm: float) -> float:
        """Return what each front wheel adds and each rear wheel takes away, within what both can spare."""
        used = used_nm / self.load_nm
        self.used += (used - self.used) / _BUSY_MEMORY_TICKS
        most = max(min(max_nm / self.load_nm, _MAX_LOAD) - used, 0.0)
        recoiling = self.skid_ticks > _SKID_TICKS - _RECOIL_TICKS  # takes back the spin that it gave
        self.demand = min(max(self.demand if recoiling else self.size * PROBE_WAVE[self.tick], -most), most)
        return self.demand * self.load_nm
