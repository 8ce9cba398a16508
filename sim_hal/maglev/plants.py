"""Steps the benchmark and the train. A force of None is a drive that is not following: the brake, if any."""

from collections import deque
from collections.abc import Iterator
from math import ceil, nan

import numpy as np

from railloop.models.maglev.machines import Benchmark, Machine, Train, benchmark_reference
from railloop.models.maglev.route import Route
from railloop.models.maglev.score import Score
from railloop.policies.maglev.delay import split_delay

_BENCHMARK_STEP_S = 0.001  # at most
_RK4_REACH = 1.0  # of a step times the fastest rate; it turns unstable at 2.8


class _Delay:
    """The commands on their way to the motor. At first, all of them are `force_n`."""

    def __init__(self, machine: Machine, step_s: float, max_substep_s: float, force_n: float | None) -> None:
        pending, share = split_delay(machine, step_s)
        self._queue = deque([force_n] * (pending + 1), pending + 1)
        parts_s = [part_s for part_s in (share * step_s, (1 - share) * step_s) if part_s]
        counts = [ceil(round(part_s / max_substep_s, 9)) or 1 for part_s in parts_s]
        self._substeps = [(part_s / count, count) for part_s, count in zip(parts_s, counts, strict=True)]

    def step(self, force_n: float | None) -> Iterator[tuple[float | None, tuple[float, int]]]:
        """Take a command. Yield those that act in this step, with their substeps' length and count."""
        self._queue.append(force_n)
        return zip(self._queue, self._substeps, strict=False)


class BenchmarkPlant:
    """The paper's benchmark. It waits for a first command, which fills the delay, and freezes after a run."""

    coupler_n = nan

    def __init__(self, machine: Benchmark, tick_s: float) -> None:
        self._machine, self._tick_s = machine, tick_s
        self.score = Score(benchmark=True)
        self.put_back()

    def put_back(self) -> None:
        self.position_m = self._machine.start_position_m
        self.speed_m_per_s = self._machine.start_speed_m_per_s
        self.force_n = self._time_ms = 0.0
        self._delay: _Delay | None = None

    def step(self, force_n: float | None) -> None:
        if force_n is None:
            self.force_n = 0.0
        elif self._delay is None:
            self._delay = _Delay(self._machine, self._tick_s, _BENCHMARK_STEP_S, force_n)
            self.score.add_error(0.0, self.position_m)
        else:
            for acting_n, (substep_s, count) in self._delay.step(force_n):
                self.force_n = acting_n or 0.0
                for _ in range(count):
                    self._integrate(substep_s)
                    self._time_ms += substep_s * 1e3
                    time_s = self._time_ms * 1e-3
                    self.score.add_error(time_s, self.position_m - benchmark_reference(time_s)[0])

    def _integrate(self, h: float) -> None:
        push, drift = self._machine.gain_per_kg * self.force_n, self._machine.drift_per_m_s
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

    def __init__(self, train: Train, route: Route, step_s: float) -> None:
        from railloop.models.maglev.dynamics import Constants, advance

        self._train, self._advance = train, advance
        self._model = Constants.of(train), np.array(route.heights()), np.array(route.losses())
        self.state, self._scratch = np.zeros(2 * train.cars + 1), np.zeros((3, 2 * train.cars + 1))
        self._delay = _Delay(train, step_s, _RK4_REACH / train.fastest_rate_per_s, None)
        self.score = Score(benchmark=False)  # only the loop knows the reference, so it fills this in
        self.place(route.start_m or 0.0)
        self.step(None)  # compiles it now, and not in a tick

    def place(self, position_m: float) -> None:
        self.state[:] = 0.0
        self.state[: self._train.cars] = self.position_m = position_m
        self.speed_m_per_s = self.force_n = self.coupler_n = 0.0

    def step(self, force_n: float | None) -> None:
        limit_n, state = self._train.force_limit_n, self.state
        for acting_n, substeps in self._delay.step(force_n):
            asked_n, braking = min(max(acting_n or 0.0, -limit_n), limit_n), acting_n is None
            self.coupler_n = self._advance(*self._model, state, asked_n, braking, *substeps, self._scratch)
        self.position_m, self.speed_m_per_s = state.item(0), state.item(self._train.cars)
        self.force_n = state.item(-1)
