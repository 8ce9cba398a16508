"""Sets the train's motion against its motor's force: to weigh it, and to see motion that sensors miss."""

from dataclasses import dataclass
from math import exp, inf, nan, tanh

from railloop.models.maglev.machines import CREEP_M_PER_S, Train
from railloop.runtime.core.snapshot import Stateful, state_field
from railloop.runtime.loops.maglev.capability import MAX_LOAD
from railloop.runtime.loops.maglev.io import Measured

_DRAG_ERROR_M_PER_S2 = 0.02
_BALANCE_S = 0.3
_SETTLING_S = 10.0  # so that a small error in the balance never adds up under a train that truly stands
_DRIVE_ERROR_SHARE = 0.25  # of the force limit
_DRIVE_ERROR_S = 0.5


@dataclass
class Motor(Stateful):
    """The force that the commands should give. The drive's own report may be wrong too."""

    train: Train
    commanded_n: float = state_field("asked_n", 0.0)
    force_n: float = state_field("force_n", 0.0)
    differs_s: float = state_field("differs_s", 0.0)  # for so long, the drive has reported another force

    @property
    def disagrees(self) -> bool:
        return self.differs_s > _DRIVE_ERROR_S

    def update(self, commanded_n: float, reported_n: float, gap_s: float) -> None:
        train = self.train
        change_n = (self.commanded_n - self.force_n) * (1 - exp(-gap_s / train.motor_lag_s))
        max_n = train.force_rate_n_per_s * gap_s
        self.force_n += min(max(change_n, -max_n), max_n)
        self.commanded_n = commanded_n
        differs = abs(reported_n - self.force_n) > _DRIVE_ERROR_SHARE * train.force_limit_n
        self.differs_s = self.differs_s + gap_s if differs else 0.0

    def is_at_its_limit(self, commanded_n: float, direction: float) -> bool:
        """Tell whether a larger command would give no more force in this direction, and no sooner."""
        train = self.train
        fastest_n = direction * self.force_n + train.force_rate_n_per_s * train.motor_lag_s
        return direction * commanded_n >= min(fastest_n, train.force_limit_n)

    def run_on_m_per_s(self, direction: float) -> float:
        """Return the speed that the motor still adds in this direction, once its command is 0."""
        train = self.train
        force_n = max(0.0, direction * self.force_n)
        return force_n * (train.motor_lag_s + force_n / (2 * train.force_rate_n_per_s)) / train.mass_kg


@dataclass
class Weighing(Stateful):
    """Estimates the load. The mass is the motor's impulse over the speed gained, less gradients and drag.

    Each sample is weighted by the force that the reference needs then, which is free of noise.
    """

    train: Train
    impulse: float = state_field("impulse", 0.0)
    gain: float = state_field("gain", 0.0)
    error: float = state_field("error", 0.0)  # the most that the gain may be wrong by

    @property
    def load(self) -> float:
        """The most that the true mass can be, over the configured one. It is never below 1."""
        if self.gain <= 2 * self.error:
            return MAX_LOAD
        return max(1.0, self.impulse / (self.gain - self.error))

    def update(
        self, force_n: float, speed: float, change: float, gravity: float, planned: float, gap_s: float
    ) -> None:
        """`gravity` and `planned` are accelerations: the gradient's loss, and the reference's."""
        train = self.train
        direction = tanh(speed / CREEP_M_PER_S)
        by_weight = train.drag_m_per_s2(inf)
        net_n = force_n - direction * (train.air_drag_n(speed) + train.cars * train.generator_drag_n)
        weight = planned + gravity
        self.impulse += weight * net_n / train.mass_kg * gap_s
        self.gain += weight * (change + (gravity + direction * by_weight) * gap_s)
        self.error += abs(weight) * _DRAG_ERROR_M_PER_S2 * gap_s


@dataclass
class UnseenMotion(Stateful):
    """While the position repeats one value, this is how far the force should have moved the train.

    A levitated train has no static friction, so any change of force moves it.
    """

    train: Train
    travel_m: float = state_field("travel_m", nan)  # as last read
    travel_at_s: float = state_field("travel_at_s", nan)
    balance_m_per_s2: float = state_field("balance_m_per_s2", nan)  # the force that gives no acceleration
    held_m_per_s2: float = state_field("held_m_per_s2", 0.0)  # the same, from before the repeats
    speed_m_per_s: float = state_field("speed_m_per_s", 0.0)
    moved_m: float = state_field("moved_m", 0.0)
    error_m: float = state_field("error_m", 0.0)  # the balance is only as good as the speed sensor

    @property
    def possible_m(self) -> float:
        return abs(self.moved_m) + self.error_m

    def begin(self, gravity_m_per_s2: float) -> None:
        self.reset()
        self.balance_m_per_s2 = gravity_m_per_s2

    def update(self, measured: Measured, force_n: float, change: float, noise: float, gap_s: float) -> None:
        """`change` and `noise` are of the measured speed."""
        push = force_n / self.train.mass_kg
        drag = self.train.drag_m_per_s2()
        surplus = push - drag * tanh(measured.speed_m_per_s / CREEP_M_PER_S) - self.balance_m_per_s2
        self.balance_m_per_s2 += (surplus * gap_s - change) / max(gap_s, _BALANCE_S)
        gap_s = measured.travel_at_s - self.travel_at_s  # the position may come less often than the speed
        if not gap_s:
            return
        self.travel_at_s = measured.travel_at_s
        if measured.travel_m != self.travel_m:
            self.travel_m = measured.travel_m
            self.held_m_per_s2 = self.balance_m_per_s2
            self.speed_m_per_s = measured.speed_m_per_s
            self.moved_m = 0.0
            self.error_m = 0.0
            return
        self.held_m_per_s2 += (self.balance_m_per_s2 - self.held_m_per_s2) * gap_s / _SETTLING_S
        min_drag = drag / 2 * tanh(self.speed_m_per_s / CREEP_M_PER_S)
        self.speed_m_per_s += (push - self.held_m_per_s2 - min_drag) * gap_s
        self.moved_m += self.speed_m_per_s * gap_s
        self.error_m += 2 * noise * gap_s
