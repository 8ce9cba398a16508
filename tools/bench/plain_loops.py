"""The hydraulic and maglev loops as a user would write them: the papers' laws and rules in numpy."""

from typing import Any

import numpy as np

from railloop.loops.hydraulic.config import HydraulicConfig
from railloop.loops.maglev.config import MaglevConfig
from railloop.models.hydraulic.cylinder import CLOSED, LOOK_AHEAD_M, MODES
from railloop.models.maglev.route import plan_hop, reference_at
from railloop.policies.hydraulic.signals import HYDRAULIC
from railloop.tools.bench.baseline import PlainNetwork


class PlainHydraulic:
    """A frame is five pressures and the position. The network runs only when a decision is due."""

    columns = (*HYDRAULIC.inputs[2:7], "position_m")

    def __init__(self, config: HydraulicConfig, policy_file: bytes | None, tick_s: float) -> None:
        self._network, self._tick_s = PlainNetwork(policy_file), tick_s
        self._machine = machine = config.hydraulics
        self._areas = np.array(machine.areas_m2)
        self._supply_areas = np.array([machine.supply_area_m2(mode) for mode in MODES])
        self._tank_forces = machine.tank_pressure_pa * (self._areas.sum() - self._supply_areas)
        self._patterns = np.array([machine.pattern(mode) for mode in (CLOSED, *MODES)])
        self._target_m = config.simulation.lifts[0].target_m
        self._ticks, self._mode, self._position_m = 0, CLOSED, None

    def step(self, frame: Any) -> Any:
        machine, samples = self._machine, np.array(frame)
        pressures, position_m, overlap_m = samples[:5], samples[5], machine.spool_overlap_m
        speed = 0.0 if self._position_m is None else (position_m - self._position_m) / self._tick_s
        limit_m, deciding = machine.spool_limit_m, self._ticks % 80 == 0
        demand_m = np.clip(machine.operator_gain * (self._target_m - position_m), -limit_m, limit_m)
        self._ticks, self._position_m = self._ticks + 1, position_m
        if not np.isfinite(samples).all() or abs(demand_m) <= overlap_m:
            return 0.0, self._patterns[0]
        load_n = self._areas @ np.append(pressures[:3], machine.tank_pressure_pa)
        if deciding:
            load_n *= 1 + LOOK_AHEAD_M / (machine.lever_doubling_m + position_m)
        needed = (load_n - self._tank_forces) / self._supply_areas + machine.pump_margin_pa
        permitted = needed <= machine.pump_limit_pa
        if not permitted.any():
            return 0.0, self._patterns[0]
        if demand_m < 0:
            self._mode = machine.lowering_mode
        elif deciding:
            scores = self._network(np.array([self._mode, demand_m, *pressures, speed, position_m]))
            self._mode = MODES[np.argmax(np.where(permitted, scores, -np.inf))]
        elif not permitted[self._mode - MODES[0]]:
            self._mode = MODES[np.flatnonzero(permitted)[-1]]
        ratio = self._supply_areas[self._mode - MODES[0]] / self._supply_areas[0]
        spool_m = np.sign(demand_m) * (overlap_m + (abs(demand_m) - overlap_m) * ratio)
        return spool_m, self._patterns[self._mode - CLOSED]


class PlainMaglev:
    """A frame is the position and speed. The law has no network, so onnxruntime has no part in it."""

    columns = ("travel_m", "speed_m_per_s")

    def __init__(self, config: MaglevConfig, policy_file: bytes | None, tick_s: float) -> None:
        route, self._train, self._tick_s = config.route, config.vehicle, tick_s
        self._barrier_m, self._limit_n = config.safety.barrier_m, config.limits.force_limit_n
        limits = route.speed_limit_m_per_s, route.acceleration_m_per_s2, route.jerk_m_per_s3
        hop = plan_hop(0.0, route.stops[0].at_m, *limits)
        self._reference = np.array([reference_at(hop, time_s) for time_s in np.arange(0, 60, tick_s)])
        self._ticks, self._speed, self._estimate, self._motor = 0, 0.0, 0.0, np.zeros(2)

    def step(self, frame: Any) -> Any:
        train, h, state = self._train, self._tick_s, np.array(frame)
        now, ahead = self._reference[self._ticks : self._ticks + 2]
        self._ticks += 1
        if not np.isfinite(state).all() or abs(state[0] - now[0]) >= self._barrier_m:
            return 0.0
        self._estimate += 0.05 * ((state[1] - self._speed) / h - self._motor[0] - self._estimate)
        self._speed, acceleration = state[1], self._motor[1] + self._estimate
        error, rate = state + h * np.array([state[1] + h * acceleration / 2, acceleration]) - ahead[:2]
        room = max(self._barrier_m**2 - error**2, 0.01 * self._barrier_m**2)
        wanted = (
            ahead[2] - self._estimate - 3 * rate - 3 * (rate + 3 * error) - self._barrier_m**2 * error / room
        )
        force_n = np.clip(wanted * train.mass_kg, -self._limit_n, self._limit_n)
        most = h * train.force_rate_n_per_s / train.mass_kg
        change = (force_n / train.mass_kg - self._motor[1]) * (1 - np.exp(-h / train.motor_lag_s))
        self._motor = np.array([self._motor[1], self._motor[1] + np.clip(change, -most, most)])
        return force_n
