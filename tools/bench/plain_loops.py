"""The three loops' laws and rules as a user would write them, in numpy and onnxruntime."""

import json
from typing import Any

import numpy as np
import onnxruntime

from railloop.loops.hydraulic.config import HydraulicConfig
from railloop.loops.maglev.config import MaglevConfig
from railloop.loops.steering.config import SteeringConfig
from railloop.models.hydraulic.cylinder import CLOSED, LOOK_AHEAD_M, MODES
from railloop.models.maglev.route import plan_hop, reference_at
from railloop.policies import load_policy

_HEAD_DEPTH_MM = 1.0
_MAX_SPIKES = 20  # stray points above the crown
_SPEED_GAIN_PER_S = 6.0
_TARGET_M = 0.4  # as hydraulic-bench orders it


class PlainNetwork:
    """A shipped network in onnxruntime, with its scales."""

    def __init__(self, name: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the faster setting for a network this small
        self._session = onnxruntime.InferenceSession(
            load_policy(name).source, options, ["CPUExecutionProvider"]
        )
        contract = json.loads(self._session.get_modelmeta().custom_metadata_map["railloop.contract"])
        self._input_name = self._session.get_inputs()[0].name
        self._input_scales, self._output_scales = (
            np.array([signal["scale"] for signal in contract[side]]) for side in ("inputs", "outputs")
        )

    def __call__(self, inputs: Any) -> Any:
        feed = {self._input_name: (inputs / self._input_scales).astype(np.float32)[None]}
        return self._session.run(None, feed)[0][0] * self._output_scales


class PlainSteering:
    """A frame is four scans and four wheel angles. A parabola through the crown finds each rail."""

    def __init__(self, config: SteeringConfig) -> None:
        self._network, self._config = PlainNetwork(config.policy), config
        self._angles, self._pose, self._reference = None, None, 0.0

    def step(self, frame: Any) -> Any:
        config, vehicle, tick_s = self._config, self._config.vehicle, self._config.tick_s
        scans, angles = frame
        lead, trail = np.array([_peak_m(*scan) for scan in scans]).reshape(2, 2).T
        speeds = (angles - (angles if self._angles is None else self._angles)) / tick_s
        spin, speed = (speeds[::2] - speeds[1::2]) / 2, speeds.mean() * vehicle.wheel_radius_m
        pose: Any = np.array([-(lead + trail) / 2, -(lead - trail) / vehicle.profiler_spacing_m, spin]).T
        rates = (pose - (pose if self._pose is None else self._pose)) / tick_s
        self._angles, self._pose = angles, pose
        front, rear = self._network(np.append(np.hstack([pose, rates]), speed))
        self._reference = min(self._reference + config.acceleration_m_per_s2 * tick_s, config.speed_m_per_s)
        force_n = vehicle.rolling_mass_kg * _SPEED_GAIN_PER_S * (self._reference - speed)
        torques_nm = force_n * vehicle.wheel_radius_m / 4 + np.array([front, -front, rear, -rear])
        return np.clip(torques_nm, -vehicle.torque_limit_nm, vehicle.torque_limit_nm)


def _peak_m(x_mm: Any, distance_mm: Any) -> float:
    crown_mm = np.partition(distance_mm[distance_mm > 0], _MAX_SPIKES)[_MAX_SPIKES]
    on_head = np.abs(distance_mm - crown_mm) < _HEAD_DEPTH_MM
    curvature, slope, _ = np.polyfit(x_mm[on_head], distance_mm[on_head], 2)
    return float(-slope / (2 * curvature)) / 1e3


class PlainHydraulic:
    """A frame is five pressures and the position. The network runs only when a decision is due."""

    def __init__(self, config: HydraulicConfig) -> None:
        self._network, self._tick_s = PlainNetwork(config.policy), config.tick_s
        self._machine = machine = config.hydraulics
        self._areas = np.array(machine.areas_m2)
        self._supply_areas = np.array([machine.supply_area_m2(mode) for mode in MODES])
        self._tank_forces = machine.tank_pressure_pa * (self._areas.sum() - self._supply_areas)
        self._patterns = np.array([machine.pattern(mode) for mode in (CLOSED, *MODES)])
        self._target_m = _TARGET_M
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

    def __init__(self, config: MaglevConfig) -> None:
        route, self._train, self._tick_s = config.route, config.vehicle, config.tick_s
        self._barrier_m, self._limit_n = config.safety.barrier_m, config.limits.force_limit_n
        limits = route.speed_limit_m_per_s, route.acceleration_m_per_s2, route.jerk_m_per_s3
        hop = plan_hop(0.0, route.stops[0].at_m, *limits)
        self._reference = np.array([reference_at(hop, time_s) for time_s in np.arange(0, 60, self._tick_s)])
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
