"""The maglev loop's laws: one backstepping law, with three ways to learn the force that it must cancel."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, fsum, isfinite, nan
from operator import mul
from typing import NamedTuple

import numpy as np

from railloop.hal.clock import KEY_TICK_S
from railloop.models.kernel import Floats
from railloop.models.maglev.machines import Machine
from railloop.policies.maglev.delay import split_delay
from railloop.policies.policy import Policy, Signals

_FLOOR = 0.01  # of the barrier's square. Beyond the barrier, the term would otherwise push outward
_CENTRES = (-1.0, -0.5, 0.0, 0.5, 1.0)
_WIDTH = 1.5
_FIRST_WEIGHT = 0.2


class Gains(NamedTuple):
    """The gains of the backstepping law."""

    k1_per_s: float
    k2_per_s: float
    kappa: float  # the weight of the barrier's term
    learning: float  # the network's gamma, or the share of its error that an estimate corrects in 10 ms


def basis(position_m: float, speed_m_per_s: float) -> list[float]:
    """Eq. 25. The paper's five centres are scalars, so each serves both inputs."""
    offsets = ((position_m - centre, speed_m_per_s - centre) for centre in _CENTRES)
    return [exp(-(x * x + v * v) / (2 * _WIDTH**2)) for x, v in offsets]


@dataclass
class _Law(Policy):
    name: str
    signals: Signals
    machine: Machine
    barrier_m: float
    gains: Gains
    _state: Sequence[float] = ()

    def __post_init__(self) -> None:
        self.engine, self._tick_s = "builtin", 1 / self.signals.rate_hz
        self._share = self.gains.learning  # of its error that an estimate corrects in one tick
        if self._tick_s != KEY_TICK_S:
            self._share = 1 - (1 - self._share) ** (self._tick_s / KEY_TICK_S)
        self._mass_kg, self._barrier_m2, self._out = self.machine.mass_kg, self.barrier_m**2, np.zeros(1)
        self.reset()

    @abstractmethod
    def reset(self) -> None: ...

    def snapshot(self) -> list[float]:
        return list(self._state)

    def restore(self, snapshot: Sequence[float]) -> None:
        self._state = snapshot

    def _force(self, error_m: float, speed_error: float, ahead_m_per_s2: float) -> Floats:
        """`ahead_m_per_s2` is the reference's acceleration less the estimate of f."""
        k1, k2, kappa, _ = self.gains
        room_m2 = self._barrier_m2 - error_m * error_m
        if room_m2 < _FLOOR * self._barrier_m2:  # quicker than a call of max
            room_m2 = _FLOOR * self._barrier_m2
        feedback = k1 * speed_error + k2 * (speed_error + k1 * error_m) + kappa * error_m / room_m2
        self._out[0] = (ahead_m_per_s2 - feedback) * self._mass_kg
        return self._out


class BarrierRbf(_Law):
    """The paper's law as printed, sampled. Its state is the network's weights."""

    def reset(self) -> None:
        self._state = (_FIRST_WEIGHT,) * len(_CENTRES)

    def act(self, inputs: Floats) -> Floats:
        error_m, speed_error, reference_m, speed, acceleration = inputs.tolist()
        estimate = fsum(map(mul, self._state, basis(reference_m + error_m, speed + speed_error)))
        return self._force(error_m, speed_error, acceleration - estimate)

    def advance(self, inputs: Floats, applied: Sequence[float]) -> None:
        error_m, speed_error, reference_m, speed, _ = inputs.tolist()
        if isfinite(z2 := speed_error + self.gains.k1_per_s * error_m):
            pairs = zip(self._state, basis(reference_m + error_m, speed + speed_error), strict=True)
            self._state = [w + self._tick_s * self.gains.learning * (z2 * phi - w) for w, phi in pairs]


class BarrierObserver(_Law):
    """The same law with an observer for the network, taken at the moment when its command will act.

    Its state is the estimate of f, the last tick's speed error and reference acceleration, and what the
    motor gives in that tick and each one of the delay.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        machine = self.machine
        self._pending, self._oldest_share = split_delay(machine, self._tick_s)
        self._motor_share = 1 - exp(-self._tick_s / machine.motor_lag_s) if machine.motor_lag_s else 1.0
        self._motor_step = self._tick_s * machine.force_rate_n_per_s / self._mass_kg

    def reset(self) -> None:
        self._state = (0.0, nan, nan)

    def act(self, inputs: Floats) -> Floats:
        error_m, speed_error, _, _, acceleration = inputs.tolist()
        estimate, rise_per_tick = self._estimate(speed_error, acceleration), acceleration - self._state[2]
        ticks = self._oldest_share
        for coming in self._state[4:]:
            step_s, rise = ticks * self._tick_s, ticks * rise_per_tick
            gain_m_per_s = step_s * (coming + estimate - acceleration - rise / 2)
            error_m += step_s * (speed_error + gain_m_per_s / 2)
            speed_error += gain_m_per_s
            acceleration += rise
            ticks = 1.0
        return self._force(error_m, speed_error, acceleration - estimate)

    def advance(self, inputs: Floats, applied: Sequence[float]) -> None:
        _, speed_error, _, _, acceleration = inputs.tolist()
        asked, estimate = applied[0] / self._mass_kg, self._estimate(speed_error, acceleration)
        if motor := self._state[3:]:
            change = min(max((asked - motor[-1]) * self._motor_share, -self._motor_step), self._motor_step)
            self._state = (estimate, speed_error, acceleration, *motor[1:], motor[-1] + change)
        else:  # the first command primes the delay, and nothing moves before it acts
            self._state = (estimate, nan, acceleration, *(asked,) * (self._pending + 1))

    def _estimate(self, speed_error: float, acceleration: float) -> float:
        """It goes by the speed's error and not the speed, so that a missed tick does not disturb it."""
        state = self._state
        seen = (speed_error - state[1]) / self._tick_s + (acceleration + state[2]) / 2
        if not isfinite(seen):
            return state[0]
        motor = state[3]
        if self._oldest_share < 1:  # the next command took over within the last tick
            motor += (1 - self._oldest_share) * (state[4] - motor)
        return state[0] + self._share * (seen - motor - state[0])


class Feedback(_Law):
    """PID with the reference's acceleration fed forward.

    Its integral is a slow mean of the applied force that did not go into acceleration. So it cannot
    wind up, and it knows the load when it takes over, even from a policy that was pushing wrongly.
    """

    def reset(self) -> None:
        self._state = (0.0,)

    def act(self, inputs: Floats) -> Floats:
        error_m, speed_error, _, _, acceleration = inputs.tolist()
        return self._force(error_m, speed_error, acceleration + self._load(speed_error))

    def advance(self, inputs: Floats, applied: Sequence[float]) -> None:
        _, speed_error, _, _, acceleration = inputs.tolist()
        if isfinite(surplus := applied[0] / self._mass_kg - acceleration - self._load(speed_error)):
            self._state = (self._state[0] + self._share * surplus,)

    def _load(self, speed_error: float) -> float:
        return self._state[0] - self._share * speed_error / self._tick_s
