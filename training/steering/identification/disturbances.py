"""A Kalman filter for what the torques do not explain: the start, the rail, stray torque and sensor zeros.

What it cannot predict from the past is white, and unknown to the law that chose the torques. So a fit that
makes that small has no closed-loop bias.
"""

from typing import NamedTuple

import numpy as np

from railloop.config.model import TICK_S
from railloop.models.kernel import Floats, kernel
from railloop.models.steering import dynamics as d
from railloop.models.steering.geometry import shape_at
from railloop.models.vehicle import Vehicle
from railloop.policies.steering import lqg_model as m
from railloop.training.steering.identification.response import Response, blend, multiply

_TERMS = 6
_ZEROS = m.SERIES + _TERMS  # one for each channel; a spin angle's is its gain with each metre
_SIZE = _ZEROS + m.MEASURED
_ANGLES, _POSES = np.array([m.MEAN_SPIN, m.MEAN_SPIN + 1]), np.array([0, 1, 3, 4])
_RADIUS_ERROR = 0.003  # of one wheel against its partner
_CURVE_ERROR = 0.02  # of a stated curvature
_PLACE_ERROR = 0.25  # of where a curve begins, in half wheelbases


class Noise(NamedTuple):
    """Each is a standard deviation."""

    profiler_m: float
    angle_rad: float
    rail: float  # of the rail's heading, gained over a metre
    torque_nm: float  # anew in each tick
    drag_nm: float  # gained in each tick

    @classmethod
    def least(cls, vehicle: Vehicle) -> "Noise":
        count_rad, limit_nm = 2 * np.pi / vehicle.encoder_counts_per_turn, vehicle.torque_limit_nm
        return cls(
            5e-6 * vehicle.scale, max(count_rad / 24**0.5, 2e-6), 1e-6, 2e-4 * limit_nm, 1e-6 * limit_nm
        )


class ErrorModel(NamedTuple):
    steps: Floats  # the transposed transition, for each speed
    seen: Floats


def error_model(vehicle: Vehicle, speeds_m_per_s: Floats, profiler_gain: float) -> ErrorModel:
    """Return the steering laws' model, with spin angles in place of speeds, and each sensor's zero."""
    model = m.tick_model(vehicle, speeds_m_per_s, _TERMS)
    steps, seen = np.tile(np.eye(_SIZE), (len(speeds_m_per_s), 1, 1)), np.zeros((m.MEASURED, _SIZE))
    steps[:, :_ZEROS, :_ZEROS] = model.transition[:, :_ZEROS, :_ZEROS]
    steps[:, _ANGLES] *= TICK_S
    steps[:, _ANGLES, _ANGLES] = 1.0
    steps[:, _ANGLES, [_ZEROS + 2, _ZEROS + 5]] = speeds_m_per_s[:, None] * TICK_S
    steps[:, m.CURVATURE_AHEAD] = 0.0  # as for real track, whose curvature is close to white
    seen[:, :_ZEROS] = model.measurement[:, :_ZEROS]
    seen[_POSES] *= profiler_gain
    seen[_POSES, _ZEROS + _POSES] = 1.0
    return ErrorModel(np.ascontiguousarray(steps.mT), seen)


class Filter:
    """Made for one stretch."""

    def __init__(self, response: Response, vehicle: Vehicle) -> None:
        self._response, self._vehicle, stretch = response, vehicle, response.stretch
        self.log, self.used = stretch.log, np.isfinite(response.measured)
        self.used[stretch.fitted_ticks :] = False
        length_m, places_m = vehicle.half_wheelbase_m, stretch.position_m[:-1]
        places_m = places_m % stretch.track.lap_m if stretch.track.closed else places_m
        behind, ahead = (
            np.array([shape_at(response.pieces, at_m + reach_m)[0] for at_m in places_m.tolist()])
            for reach_m in (-length_m, 2 * length_m)
        )
        # The track as stated is less sure in a curve, and least of all where one begins or ends.
        self._doubt = length_m * ((_CURVE_ERROR * ahead) ** 2 + (_PLACE_ERROR * (ahead - behind)) ** 2)

    def advance_policies(self, model: ErrorModel, noise: Noise) -> None:
        """Work out the gains, and how large each error of prediction should be."""
        vehicle, response = self._vehicle, self._response
        process = np.zeros(_SIZE)
        process[m.MOTOR : m.MOTOR + 2], process[m.DRAG : m.DRAG + 2] = noise.torque_nm, noise.drag_nm
        rough = noise.rail**2 + self._doubt
        curvature = rough / (TICK_S * response.stretch.speed_m_per_s.clip(0.01))
        yaw_rad = noise.profiler_m * 2**0.5 / vehicle.profiler_spacing_m
        sensors = np.tile([noise.profiler_m / 2**0.5, yaw_rad, noise.angle_rad], 2)
        variances = (
            self._start(noise, rough[0]),
            process**2,
            curvature[: response.stretch.fitted_ticks],
            sensors**2,
        )
        self._gains, self.spread = _gains(*model, response.rungs, self.used, *variances)

    def errors(self, model: ErrorModel, simulated: Floats) -> Floats:
        """Return each sample less its prediction. Past the fitted ticks, no sample informs that."""
        response = self._response
        return _errors(*model, response.rungs, self.used, self._gains, response.measured - simulated)

    def _start(self, noise: Noise, rough: float) -> Floats:
        """Return the first tick's covariance. The run-in has settled all but where the vehicle stands."""
        vehicle, start, rigid = self._vehicle, np.zeros(_SIZE), np.zeros((2, _SIZE))
        length_m = vehicle.half_wheelbase_m
        rigid[0, [*m.AXLE_Y, d.BODY + d.Y]] = 0.05 * length_m
        rigid[1, [*m.AXLE_Y, *m.AXLE_YAW, d.BODY + d.YAW]] = 0.01 * np.array([length_m, -length_m, 1, 1, 1])
        start[m.AXLE_YAW], start[m.AXLE_Y] = 3e-3, 2e-5 * length_m
        start[_ANGLES], start[m.CANT] = 0.2, 3e-3
        start[m.MOTOR : m.MOTOR + 2], start[m.DRAG : m.DRAG + 2] = noise.torque_nm, 20 * noise.drag_nm
        window_m = 2 * length_m + vehicle.profiler_spacing_m
        start[m.SERIES : _ZEROS] = np.sqrt(rough * (2 * np.arange(_TERMS) + 1) / window_m)
        start[_ZEROS:] = np.tile([2e-3 * length_m, 2e-3, _RADIUS_ERROR / vehicle.wheel_radius_m], 2)
        return rigid.T @ rigid + np.diag(start**2)


@kernel
def _gains(
    steps: Floats,
    seen: Floats,
    rungs: Floats,
    used: Floats,
    start: Floats,
    process: Floats,
    curvature: Floats,
    sensors: Floats,
) -> tuple[Floats, Floats]:
    gains, spread = np.zeros((len(rungs), m.MEASURED, _SIZE)), np.ones((len(rungs), m.MEASURED))
    covariance, step, half = start.copy(), np.zeros((_SIZE, _SIZE)), np.zeros((_SIZE, _SIZE))
    link = np.zeros(_SIZE)
    for tick in range(len(curvature)):
        for row in range(_SIZE):
            covariance[row, row] += process[row]
            for column in range(row):
                mean = (covariance[row, column] + covariance[column, row]) / 2
                covariance[row, column] = covariance[column, row] = mean
        covariance[m.CURVATURE_AHEAD, m.CURVATURE_AHEAD] += curvature[tick]
        for channel in range(m.MEASURED):
            if used[tick, channel]:
                multiply(seen[channel], covariance, link)
                variance = sensors[channel] + max(_dot(seen[channel], link), 0.0)
                spread[tick, channel] = variance**0.5
                for row in range(_SIZE):
                    gains[tick, channel, row] = gain = link[row] / variance
                    for column in range(_SIZE):
                        covariance[row, column] -= gain * link[column]
        blend(steps, rungs[tick], step)
        np.dot(covariance, step, half)
        np.dot(step.T, half, covariance)
    return gains, spread


@kernel
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@kernel
def _errors(
    steps: Floats, seen: Floats, rungs: Floats, used: Floats, gains: Floats, residuals: Floats
) -> Floats:
    errors, step = np.zeros(residuals.shape), np.zeros((_SIZE, _SIZE))
    state, following = np.zeros(_SIZE), np.zeros(_SIZE)
    for tick in range(len(rungs)):
        for channel in range(m.MEASURED):
            errors[tick, channel] = error = residuals[tick, channel] - _dot(seen[channel], state)
            if used[tick, channel]:
                for row in range(_SIZE):
                    state[row] += gains[tick, channel, row] * error
        blend(steps, rungs[tick], step)
        multiply(state, step, following)
        state, following = following, state
    return errors
