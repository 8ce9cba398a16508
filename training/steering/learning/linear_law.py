"""A linear law on the inputs and their running averages, optimised on the full-size vehicle's tracks."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from railloop.loops.steering.config import SteeringConfig
from railloop.models.kernel import Floats
from railloop.models.steering import dynamics as d
from railloop.models.steering.score import UNSCORED_S
from railloop.models.vehicle import GRAVITY_M_PER_S2, ROLLING_RESISTANCE, Vehicle
from railloop.policies.steering import lqg_model as m
from railloop.runtime.loops.steering.observer import SPEED
from railloop.sim_hal.steering.linear_plant import LinearPlant
from railloop.sim_hal.steering.plant import PlantSetup
from railloop.training.steering.distil.linear_loop import Recursion, input_matrices
from railloop.training.steering.distil.static_law import smooth_max
from railloop.training.steering.env import input_scales
from railloop.training.steering.learning.task import INPUTS, memory_matrix

_NOW, _LAST, _AVERAGES = 2, 2 + m.MEASURED, 2 + 2 * m.MEASURED
_RUN_S, _START_M = 10.0, 1e-3
_RUNS, _RUNS_OF_A_VARIANT, _VARIANT_SLACK = 10, 1, 1.7
_ITERATIONS, _SMOOTHING = 120, 0.003

# What the law aims for, in SI. The front's offset and yaw depend on the share of top speed.
_SPEED_SHARES, _Y_M, _YAW_RAD = (0.25, 2 / 3, 1.0), (1.2e-3, 1.3e-3, 2.2e-3), (1.6e-3, 1.1e-3, 1.1e-3)
_REAR_Y_M, _START_Y_M = 2.2e-3, 4e-3
_SPARE_TORQUE, _CURVE_MARGIN = 0.1375, 1.15  # of the limit, and on the steady curve's torque
_MAX_TORQUE, _MAX_CHANGE = 0.7, 0.2  # of the limit; the change is in 10 ms
_RAIL_SHARE = 0.93  # of the misalignment's rms. A wheelset that ignores it meets the flange now and then


class _Loop:
    """The linear vehicle on the centreline datum, pushed by some runs over a track.

    Its state is y from the rail, this tick's measurements, the last tick's, the averages and the model's own.
    """

    def __init__(
        self, config: SteeringConfig, vehicle: Vehicle, runs: int, random: np.random.Generator
    ) -> None:
        self._config, self._vehicle, tick_s = config, vehicle, config.tick_s
        model = m.with_ages(m.tick_model(vehicle, np.array([config.speed_m_per_s]), tick_s, 1), vehicle)[0]
        own = np.r_[: m.DRAG, m.SERIES + 1 : model.measurement.shape[1]]
        memory = memory_matrix(True, tick_s).astype(float)
        self._own = first = _AVERAGES + memory.shape[1]
        unit = np.eye(first + len(own))
        # From the model's own states, to all of the loop's that follow from them in the same tick.
        spread = unit[:, first:].copy()
        spread[:_NOW], spread[_NOW:_LAST] = np.eye(len(own))[m.AXLE_Y], model.measurement[:, own]
        seen = np.hstack(input_matrices(tick_s)) @ unit[_NOW:_AVERAGES] / input_scales(vehicle)[:SPEED, None]
        features = np.vstack([seen, np.zeros(len(unit)), unit[_AVERAGES:first]])
        # Columns of the state, and then of the command.
        moves = spread @ np.hstack(
            [model.transition[0][np.ix_(own, own)] @ unit[first:], model.command[0][own]]
        )
        moves[_LAST:first, :-2] = np.vstack([unit[_NOW:_LAST], memory.T @ features])
        self._moves, self._features = torch.tensor(moves), torch.tensor(features)

        felt = np.array([self._track_pushes(random) for _ in range(runs)])
        pushes = felt[..., : m.DRAG] @ spread[:, : m.DRAG].T
        pushes[..., :_NOW] = felt[..., m.DRAG :]
        self._misalignment_m = float(np.sqrt(np.mean(pushes[..., :_NOW] ** 2)))
        noise = random.normal(0, m.measurement_noise(vehicle, tick_s), (*pushes.shape[:2], m.MEASURED))
        # A count gained now is lost next tick.
        noise[:, 1:, 2::3] = np.diff(noise[..., 2::3], axis=1) / 2**0.5
        pushes[..., _NOW:_LAST] += noise
        self._pushes = torch.tensor(pushes)

    def _track_pushes(self, random: np.random.Generator) -> Floats:
        """Return what each tick's track does to a centred vehicle's states, and its y from the rail."""
        config = self._config
        vehicle = self._vehicle.model_copy(update={"friction": 1e9, "flange_clearance_m": 1e9})  # so, linear
        cruise_nm = ROLLING_RESISTANCE * vehicle.mass_kg * GRAVITY_M_PER_S2 * vehicle.wheel_radius_m / 4
        plant = LinearPlant(PlantSetup(vehicle, config.track, random, config.speed_m_per_s, _START_M))
        states = [plant.state()]
        for _ in range(round(_RUN_S / config.tick_s) - 1):
            plant.place(0.0, 0.0)
            plant.step([cruise_nm] * 4, config.tick_s)
            states.append(plant.state())
        turned_rad = np.diff([each.wheel_angle_rad for each in states], axis=0, prepend=0.0)
        spins = (turned_rad[:, ::2] - turned_rad[:, 1::2]) / (2 * config.tick_s)
        lateral, rail_y_m = [each.lateral for each in states], [each.rail_y_m for each in states]
        return np.column_stack([lateral, np.zeros_like(spins), spins, rail_y_m])

    def ratios(self, gain: Tensor) -> Tensor:
        """Return each mean peak against its aim."""
        vehicle, limit_nm = self._config.vehicle, self._vehicle.torque_limit_nm
        feedback = limit_nm * gain @ self._features
        closed = self._moves[:, :-2] + self._moves[:, -2:] @ feedback
        states = Recursion.apply(closed, self._pushes)  # type: ignore[no-untyped-call]
        share = self._config.speed_m_per_s / m.top_speed_for(vehicle)
        curve_nm = self._vehicle.curve_torque_nm(self._config.track.sharpest_curvature_per_m)
        aims = {
            d.Y: np.interp(share, _SPEED_SHARES, _Y_M),
            d.YAW: np.interp(share, _SPEED_SHARES, _YAW_RAD),
            d.AXLE_STATES + d.Y: _REAR_Y_M,
            m.MOTOR: _SPARE_TORQUE * limit_nm + _CURVE_MARGIN * curve_nm,
            m.MOTOR + 1: _MAX_TORQUE * limit_nm,
        }
        seen = states[..., [*(self._own + state for state in aims), 0, 1]]
        scored_from, ticks = round(UNSCORED_S / self._config.tick_s), self._config.tick_s / m.TUNED_TICK_S
        scored = seen[:, scored_from:, :-2] / torch.tensor([*aims.values()])
        changes = (states @ feedback.T)[:, scored_from - 1 :].diff(dim=1) / (_MAX_CHANGE * ticks * limit_nm)
        start = seen[:, :scored_from, [0, 2, 3, 4]] / torch.tensor([_START_Y_M] * 2 + [limit_nm] * 2)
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
    gain = np.zeros((2, len(memory_matrix(True, configs[0].tick_s))))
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
        vehicle.delayed(),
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
