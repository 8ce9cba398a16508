"""A linear law on the inputs and their running averages, optimised on the full-size vehicle's tracks."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from railloop.calibration.steering.wheelset import wheelset_pose
from railloop.loops.steering.config import SteeringConfig
from railloop.models.kernel import Floats
from railloop.models.steering import dynamics as d
from railloop.models.steering.score import UNSCORED_S
from railloop.models.vehicle import GRAVITY_M_PER_S2, ROLLING_RESISTANCE, Vehicle
from railloop.policies.steering.lqg_model import TICK_S, measurement_noise, top_speed_for
from railloop.runtime.loops.steering.observer import SPEED
from railloop.sim_hal.steering.plant import SteeringPlant
from railloop.training.steering.distil.linear_loop import Recursion
from railloop.training.steering.distil.static_law import smooth_max
from railloop.training.steering.env import input_scales
from railloop.training.steering.learning.task import INPUTS, memory_matrix

# The loop's state: the plant's, both motors, y from the rail, this tick's six measurements, the last tick's,
# the running averages, and then the commands on their way.
_MOTORS, _RAIL, _NOW, _LAST, _AVERAGES = (d.STATES + offset for offset in (0, 2, 4, 10, 16))
_TICKS, _SCORED_FROM = 1000, round(UNSCORED_S / TICK_S)
_RUNS, _RUNS_OF_A_VARIANT, _VARIANT_SLACK = 10, 1, 1.7
_ITERATIONS, _SMOOTHING = 120, 0.003

# What the law aims for, in SI. The front's offset and yaw depend on the share of top speed.
_SPEED_SHARES, _Y_M, _YAW_RAD = (0.25, 2 / 3, 1.0), (1.2e-3, 1.3e-3, 2.2e-3), (1.6e-3, 1.1e-3, 1.1e-3)
_REAR_Y_M, _START_Y_M = 2.2e-3, 4e-3
_SPARE_TORQUE, _CURVE_MARGIN = 0.1375, 1.15  # of the limit, and on the steady curve's torque
_MOST_TORQUE, _MOST_CHANGE = 0.7, 0.2
_RAIL_SHARE = 0.93  # of the misalignment's rms. A wheelset that ignores it meets the flange now and then


class _Loop:
    """The simulated plant, with endless grip and no flange, is linear. So it is probed, not derived again."""

    def __init__(
        self, config: SteeringConfig, vehicle: Vehicle, runs: int, random: np.random.Generator
    ) -> None:
        self._config, self._vehicle = config, vehicle
        memory, scales = memory_matrix(True).astype(float), input_scales(vehicle)
        waiting = _AVERAGES + memory.shape[1]
        unit = np.eye(waiting + 2 * vehicle.delay_ticks)
        now, last = unit[_NOW:_LAST].reshape(2, 3, -1), unit[_LAST:_AVERAGES].reshape(2, 3, -1)
        inputs = np.hstack([now, (now - last) / TICK_S]).reshape(SPEED, -1) / scales[:SPEED, None]
        features = np.vstack([inputs, np.zeros(len(unit)), unit[_AVERAGES:waiting]])
        probes = np.vstack([np.zeros(_RAIL + 2), np.eye(_RAIL + 2)])
        still, *moved = (self._tick(self._plant(np.random.default_rng(0)), probe) for probe in probes)
        response = (np.array(moved) - still).T
        # Columns of the state, and then of the command.
        moves = np.zeros((len(unit), len(unit) + 2))
        moves[:_LAST, :_RAIL], moves[:_LAST, waiting : waiting + 2] = response[:, :_RAIL], response[:, _RAIL:]
        moves[_LAST:waiting, :-2] = np.vstack([unit[_NOW:_LAST], memory.T @ features])
        moves[waiting:, waiting + 2 :] = np.eye(2 * vehicle.delay_ticks)
        self._moves, self._features = torch.tensor(moves), torch.tensor(features)
        pushes = np.zeros((runs, _TICKS, len(unit)))
        for run in pushes:
            plant = self._plant(random)
            run[0, : d.STATES] = plant.state
            run[1:, :_LAST] = [self._tick(plant, probes[0]) for _ in run[1:]]
        self._misalignment_m = float(np.sqrt(np.mean(pushes[..., _RAIL:_NOW] ** 2)))
        noise = random.normal(0, measurement_noise(vehicle), (runs, _TICKS, _LAST - _NOW))
        noise[:, 1:, 2::3] = (
            np.diff(noise[..., 2::3], axis=1) / 2**0.5
        )  # a count gained now is lost next tick
        pushes[..., _NOW:_LAST] += noise
        self._pushes = torch.tensor(pushes)

    def _plant(self, random: np.random.Generator) -> SteeringPlant:
        config, speed = self._config, self._config.speed_m_per_s
        return SteeringPlant(
            self._vehicle.model_copy(update={"friction": 1e9, "flange_clearance_m": 1e9, "delay_ticks": 0}),
            config.track,
            random,
            track_speed_m_per_s=speed,
            start_speed_m_per_s=speed,
            datum="centreline",
        )

    def _tick(self, plant: SteeringPlant, given: Floats) -> Floats:
        """From the plant's state, the motors' torques and the commands, to the loop's state up to _LAST."""
        vehicle, sides = self._vehicle, np.kron(np.eye(2), [1.0, -1.0])
        cruise_nm = ROLLING_RESISTANCE * vehicle.mass_kg * GRAVITY_M_PER_S2 * vehicle.wheel_radius_m / 4
        plant.state[:], plant.torque_nm[:] = given[:_MOTORS], cruise_nm + given[_MOTORS:_RAIL] @ sides
        plant.wheel_angle_rad[:] = 0.0
        plant.tick((cruise_nm + given[_RAIL:] @ sides).tolist())
        poses = [
            wheelset_pose(lead, trail, vehicle.profiler_spacing_m)
            for lead, trail in plant.rail_offset_m.reshape(2, 2)
        ]
        measured = np.column_stack([poses, sides @ plant.wheel_angle_rad / (2 * TICK_S)])
        return np.concatenate([plant.state, sides @ plant.torque_nm / 2, plant.rail_y_m, measured.ravel()])

    def ratios(self, gain: Tensor) -> Tensor:
        """Return each mean peak against its aim."""
        vehicle, limit_nm = self._config.vehicle, self._vehicle.torque_limit_nm
        feedback = limit_nm * gain @ self._features
        closed = self._moves[:, :-2] + self._moves[:, -2:] @ feedback
        states = Recursion.apply(closed, self._pushes)  # type: ignore[no-untyped-call]
        share = self._config.speed_m_per_s / top_speed_for(vehicle)
        curve_nm = self._vehicle.curve_torque_nm(self._config.track.sharpest_curvature_per_m)
        aims = {
            d.Y: np.interp(share, _SPEED_SHARES, _Y_M),
            d.YAW: np.interp(share, _SPEED_SHARES, _YAW_RAD),
            d.AXLE_STATES + d.Y: _REAR_Y_M,
            _MOTORS: _SPARE_TORQUE * limit_nm + _CURVE_MARGIN * curve_nm,
            _MOTORS + 1: _MOST_TORQUE * limit_nm,
        }
        seen = states[..., [*aims, _RAIL, _RAIL + 1]]
        scored = seen[:, _SCORED_FROM:, :-2] / torch.tensor([*aims.values()])
        changes = (states @ feedback.T)[:, _SCORED_FROM - 1 :].diff(dim=1) / (_MOST_CHANGE * limit_nm)
        start = seen[:, :_SCORED_FROM, [0, 2, 3, 4]] / torch.tensor([_START_Y_M] * 2 + [limit_nm] * 2)
        ratios = [smooth_max(part.abs().transpose(0, 1), 64).mean(0) for part in (scored, changes, start)]
        if self._config.track.irregularity != "none" and len(states) == _RUNS:
            # Cubed, since a little less of it spares many flange contacts.
            ratios.append(
                (seen[..., -2:].square().mean((0, 1)).sqrt() / (_RAIL_SHARE * self._misalignment_m)) ** 3
            )
        return torch.cat(ratios)


def optimise_linear_law(configs: Sequence[SteeringConfig], seed: int) -> dict[float, Floats]:
    """Return a gain for each speed, from the task's features to torque limits. Each starts from the last."""
    random, gains = np.random.default_rng(seed), {}
    gain = np.zeros((2, len(memory_matrix(True))))
    gain[:, : INPUTS - 1] = np.kron(np.eye(2), [0.08, 0.3, 0, 0, 0, 0])
    for speed in sorted({config.speed_m_per_s for config in configs}):
        cases = []
        for config in (config for config in configs if config.speed_m_per_s == speed):
            cases.append((_Loop(config, config.plant, _RUNS, random), 1.0))
            cases += [
                (_Loop(config, other, _RUNS_OF_A_VARIANT, random), _VARIANT_SLACK)
                for other in _others(config.plant)
            ]
        gains[speed] = gain = _optimise(cases, gain)
    return gains


def _others(vehicle: Vehicle) -> list[Vehicle]:
    return [
        vehicle.replace(delay_ticks=min(vehicle.delay_ticks + 1, 10)),
        vehicle.replace(
            f11_n=vehicle.f11_n / 2, f22_n=vehicle.f22_n / 2, cx_n_s_per_m=0.6 * vehicle.cx_n_s_per_m
        ),
    ]


def _optimise(cases: list[tuple[_Loop, float]], start: Floats) -> Floats:
    def value_and_slope(step: Floats) -> tuple[float, Floats]:
        change = torch.tensor(step.reshape(start.shape), requires_grad=True)
        ratios = torch.cat([loop.ratios(torch.tensor(start) + change) / slack for loop, slack in cases])
        value = smooth_max(ratios, 32).log() + _SMOOTHING * change.square().sum()
        return value.item(), torch.autograd.grad(value, change)[0].numpy().ravel()

    step = np.zeros(start.size)
    for first_step in (1e-3, 1e-2):  # a line search gives up where it meets instability
        options = {"maxiter": _ITERATIONS, "hess_inv0": first_step * np.eye(start.size)}
        step = minimize(value_and_slope, step, jac=True, method="BFGS", options=options).x
    return np.asarray(start + step.reshape(start.shape))
