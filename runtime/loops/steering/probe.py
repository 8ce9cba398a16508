"""The push-pull probe: the front wheels drive while the rear ones brake, and their creep shows the grip."""

from dataclasses import dataclass

from railloop.models.adhesion import PROBE_DEMAND, PROBE_TICKS, PROBE_WAVE
from railloop.runtime.core.loop import Order
from railloop.runtime.core.memory import Stateful, remembered

MIN_SPEED_M_PER_S = 0.9  # any slower, a dry rail's creep is under one encoder count a tick
_MOST_LOAD = 0.235  # on top of steering and traction, it stays short of what a medium rail holds
_USUAL_PERIODS, _MAX_PERIODS = 5, 100


@dataclass
class Probe(Stateful):
    load_nm: float  # the torque whose force equals the wheel load
    always: bool
    allowed: bool = remembered(False)
    periods_left: int = remembered(0)  # of those ordered, not yet begun
    tick: int = remembered(-1)  # within the period
    demand: float = remembered(0.0)  # as sent, over the wheel load

    def refusal(self, order: Order) -> str | None:
        if order.kind != "probe":
            return None
        if order.value not in range(_MAX_PERIODS + 1):
            return f"The probe runs for a whole number of periods, up to {_MAX_PERIODS}."
        if not self.allowed:
            return f"The probe needs a run at {MIN_SPEED_M_PER_S:g} m/s or more, with no stop or fallback."
        return None

    def obey(self, order: Order) -> None:
        if order.kind == "probe":
            self.periods_left = int(order.value) or _USUAL_PERIODS

    def permit(self, healthy: bool, speed_m_per_s: float) -> None:
        """Call on every tick. An order does not outlast what interrupts it."""
        self.allowed = healthy and speed_m_per_s >= MIN_SPEED_M_PER_S
        if self.allowed and 0 <= self.tick < PROBE_TICKS - 1:
            self.tick += 1
        elif self.allowed and (self.always or self.periods_left):
            self.tick, self.periods_left = 0, max(self.periods_left - 1, 0)
        else:
            self.tick, self.periods_left, self.demand = -1, 0, 0.0

    def torque_nm(self, used_nm: float, most_nm: float) -> float:
        """Return what each front wheel adds and each rear wheel takes away, within what both can spare."""
        most = max(min(most_nm / self.load_nm, _MOST_LOAD) - used_nm / self.load_nm, 0.0)
        self.demand = min(max(PROBE_DEMAND * PROBE_WAVE[self.tick], -most), most)
        return self.demand * self.load_nm
