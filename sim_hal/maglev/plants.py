"""Steps the benchmark and the train. A force of None is a drive that is not following: the brake, if any."""

from collections import deque
from math import ceil, nan

import numpy as np

from railloop.models.maglev.machines import Benchmark, Train, benchmark_reference
from railloop.models.maglev.route import Route
from railloop.models.maglev.score import Score

_BENCHMARK_STEP_S = 0.001
_RK4_REACH = 1.0  # of a step times the fastest rate; it turns unstable at 2.8


class BenchmarkPlant:
    """It waits at its start for a first command, which primes the delay. It freezes when its run ends."""

    coupler_n = nan

    def __init__(self, machine: Benchmark, tick_s: float) -> None:
        self._machine, self._steps = machine, round(tick_s / _BENCHMARK_STEP_S)
        self.score = Score(benchmark=True)
        self.put_back()

    def put_back(self) -> None:
        self.position_m, self.speed_m_per_s = (
            self._machine.start_position_m,
            self._machine.start_speed_m_per_s,
        )
        self.force_n, self._taken = 0.0, 0
        self._coming: deque[float] | None = None

    def step(self, force_n: float | None) -> None:
        if force_n is None:
            self.force_n = 0.0
        elif self._coming is None:
            self._coming = deque([force_n] * self._machine.delay_ticks)
            self.score.add_error(0.0, self.position_m)
        else:
            self._coming.append(force_n)
            self.force_n = self._coming.popleft()
            for _ in range(self._steps):
                self._integrate()
                self._taken += 1
                time_s = self._taken * _BENCHMARK_STEP_S
                self.score.add_error(time_s, self.position_m - benchmark_reference(time_s)[0])

    def _integrate(self) -> None:
        push, drift, h = (
            self._machine.gain_per_kg * self.force_n,
            self._machine.drift_per_m_s,
            _BENCHMARK_STEP_S,
        )
        x, v1 = self.position_m, self.speed_m_per_s
        a1 = push - drift * x * v1
        v2 = v1 + h / 2 * a1
        a2 = push - drift * (x + h / 2 * v1) * v2
        v3 = v1 + h / 2 * a2
        a3 = push - drift * (x + h / 2 * v2) * v3
        v4 = v1 + h * a3
        a4 = push - drift * (x + h * v3) * v4
        self.position_m += h / 6 * (v1 + 2 * v2 + 2 * v3 + v4)
        self.speed_m_per_s += h / 6 * (a1 + 2 * a2 + 2 * a3 + a4)


class TrainPlant:
    """The multi-mass train on its route."""

    def __init__(self, train: Train, route: Route, tick_s: float, steps_per_tick: int = 1) -> None:
        from railloop.models.maglev.dynamics import Constants, advance

        self._train, self._advance = train, advance
        self._model = Constants.of(train), np.array(route.heights()), np.array(route.losses())
        self._substeps = ceil(tick_s / steps_per_tick * train.fastest_rate_per_s / _RK4_REACH)
        self._substep_s = tick_s / steps_per_tick / self._substeps
        self.state, self._scratch = np.zeros(2 * train.cars + 1), np.zeros((3, 2 * train.cars + 1))
        self._coming: deque[float | None] = deque([None] * (train.delay_ticks * steps_per_tick))
        self.score = Score(benchmark=False)  # only the loop knows the reference, so it fills this in
        self.place(route.start_m or 0.0)
        self.step(None)  # compiles it now, and not in a tick

    def place(self, position_m: float) -> None:
        self.state[:] = 0.0
        self.state[: self._train.cars] = self.position_m = position_m
        self.speed_m_per_s = self.force_n = self.coupler_n = 0.0

    def step(self, force_n: float | None) -> None:
        self._coming.append(force_n)
        force_n, limit_n, state = self._coming.popleft(), self._train.force_limit_n, self.state
        asked_n = min(max(force_n or 0.0, -limit_n), limit_n)
        self.coupler_n = self._advance(
            *self._model, state, asked_n, force_n is None, self._substep_s, self._substeps, self._scratch
        )
        self.position_m, self.speed_m_per_s = state.item(0), state.item(self._train.cars)
        self.force_n = state.item(-1)
