"""The full-size vehicle's design, which expects misaligned track."""

from dataclasses import dataclass

import numpy as np

from railloop.models.kernel import Floats
from railloop.models.steering import dynamics as d
from railloop.models.vehicle import Vehicle
from railloop.policies.steering import lqg_model as m
from railloop.policies.steering import rough_model as r
from railloop.policies.steering.lqg_design import Problem, initial_covariance


@dataclass(frozen=True)
class RoughWeights:
    """The tuning at one speed. Lengths are in half wheelbases, and torques in torque limits."""

    # Regulator: an error of each of these sizes has a cost of 1.
    front_y: float  # from the centreline
    rear_y: float
    front_rail_y: float
    rear_rail_y: float
    yaw: float
    extra_torque: float  # at the front, beyond what the curve needs
    torque_step: float  # in 10 ms
    # Filter: random walks, as the standard deviation after one half wheelbase of travel.
    curvature: float
    curvature_ramp: float
    cant_ramp: float
    drag: float
    # Filter: white process noise, as the standard deviation in 10 ms.
    torque_noise: float
    spin_noise: float  # of the wheels' own speed: it stands for errors in creep and conicity


_SLIP = 1e-6  # of each offset and yaw in 10 ms
# The weights were tuned by search at these shares of the top speed, and blend in between.
_SHARES = (0.25, 2 / 3, 0.82, 0.95)
_CENTRELINE = {
    "front_y": (5.2e-4, 9e-5, 3.9e-4, 1.6e-3),
    "rear_y": (3.5e-3, 1.1e-3, 7.5e-4, 8.1e-4),
    "front_rail_y": (0.017, 6e-4, 5.4e-3, 0.033),
    "rear_rail_y": (5.2e-3, 0.029, 0.023, 0.018),
    "yaw": (0.021, 2.6e-3, 6e-4, 3.5e-4),
    "extra_torque": (0.094, 0.013, 0.044, 0.12),
    "torque_step": (0.062, 6.6e-3, 7.1e-3, 7.3e-3),
    "curvature": (1.8e-5, 9.7e-6, 6.2e-6, 1.2e-5),
    "curvature_ramp": (7e-5, 4.5e-6, 4.1e-6, 3.7e-6),
    "cant_ramp": (4e-5, 2.5e-5, 2.4e-5, 1.6e-5),
    "drag": (9.6e-4, 0.014, 2.9e-3, 1.1e-3),
    "torque_noise": (0.03, 0.16, 0.025, 6.8e-3),
    "spin_noise": (9.7e-5, 1.5e-3, 1.1e-3, 6.9e-4),
}
_RAIL = {
    "front_y": (0.047, 0.57, 0.043, 0.014),
    "rear_y": (0.16, 0.017, 0.23, 0.47),
    "front_rail_y": (4.3e-4, 3.2e-3, 2.1e-3, 2.1e-3),
    "rear_rail_y": (9e-4, 6.2e-3, 0.025, 0.036),
    "yaw": (8.3e-3, 5e-3, 0.024, 0.032),
    "extra_torque": (0.21, 0.5, 0.82, 1.7),
    "torque_step": (0.075, 0.96, 0.26, 0.27),
    "curvature": (8.8e-6, 1.2e-6, 3.7e-7, 8.8e-7),
    "curvature_ramp": (1.7e-4, 5.7e-6, 3.7e-6, 2.1e-7),
    "cant_ramp": (3.5e-4, 3.7e-5, 2.3e-5, 3.3e-5),
    "drag": (3.1e-4, 2.4e-4, 5.9e-5, 1.3e-5),
    "torque_noise": (0.12, 6.1e-3, 5.7e-3, 9.4e-3),
    "spin_noise": (6.3e-5, 1.7e-4, 4.7e-4, 4.4e-4),
}


def rough_problem(vehicle: Vehicle, speeds: Floats, tick_s: float, *, centreline: bool) -> Problem:
    model = r.rough_model(vehicle, speeds, tick_s, centreline=centreline)
    moving = np.maximum(speeds, speeds[1])
    each = [_weights(share, centreline) for share in moving / m.top_speed_for(vehicle)]
    process = [_variances(vehicle, model, *pair) for pair in zip(moving, each, strict=True)]
    return Problem(
        model.tick,
        np.array([_errors(vehicle, model, own) for own in each[1:]]),
        vehicle.torque_limit_nm * np.array([own.torque_step for own in each[1:]]) * (tick_s / m.TUNED_TICK_S),
        np.array(process),
        m.white_noise(vehicle, tick_s) ** 2,
        initial_covariance(vehicle, len(process[0])) + model.alignment_covariance,
        start_speed=-1,  # a slower filter expects steep transitions, and would take misalignment for one
        filter_doublings=15,  # at a crawl, the longest wave takes minutes to pass
    )


def _weights(share: float, centreline: bool) -> RoughWeights:
    table = _CENTRELINE if centreline else _RAIL
    return RoughWeights(**{key: np.exp(np.interp(share, _SHARES, np.log(row))) for key, row in table.items()})


def _errors(vehicle: Vehicle, model: r.RoughModel, weights: RoughWeights) -> Floats:
    state = np.eye(model.rail_y.shape[1])
    lengths = np.array([[weights.front_y], [weights.rear_y], [weights.front_rail_y], [weights.rear_rail_y]])
    offsets = np.vstack([state[m.AXLE_Y], model.rail_y]) / (lengths * vehicle.half_wheelbase_m)
    torque = m.extra_torque(vehicle, len(state)) / (weights.extra_torque * vehicle.torque_limit_nm)
    return np.vstack([offsets, state[m.AXLE_YAW] / weights.yaw, torque])


def _variances(vehicle: Vehicle, model: r.RoughModel, speed_m_per_s: float, weights: RoughWeights) -> Floats:
    length_m, limit_nm = vehicle.half_wheelbase_m, vehicle.torque_limit_nm
    tick_s = model.tick.tick_s
    ticks = tick_s / m.TUNED_TICK_S
    walk, white = np.zeros((2, model.rail_y.shape[1]))
    walk[m.CURVATURE_AHEAD] = weights.curvature / length_m
    walk[r.CURVATURE_RAMP] = weights.curvature_ramp / length_m**2
    walk[r.CANT_RAMP] = weights.cant_ramp / length_m
    walk[r.SHAPING] = (model.roughness * length_m) ** 0.5
    walk[m.DRAG : m.DRAG + 2] = weights.drag * limit_nm
    white[m.MOTOR : m.MOTOR + 2] = weights.torque_noise * limit_nm
    white[m.MEAN_SPIN : m.MEAN_SPIN + 2] = weights.spin_noise * speed_m_per_s / vehicle.wheel_radius_m
    white[m.MEAN_SPIN : m.MEAN_SPIN + 2] /= ticks  # a mean over a shorter time varies more
    white[[*m.AXLE_Y, d.BODY + d.Y]] = _SLIP * length_m
    white[m.AXLE_YAW] = _SLIP
    return speed_m_per_s * tick_s / length_m * walk**2 + white**2 * ticks
