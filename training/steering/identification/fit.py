"""The maximum-likelihood fit of the vehicle's parameters, with their standard deviations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from railloop.models.kernel import Floats
from railloop.models.vehicle import Vehicle
from railloop.training.steering.identification.disturbances import ErrorModel, Estimator, Noise, error_model
from railloop.training.steering.identification.motor import LAG_RANGE_S, Motor
from railloop.training.steering.identification.recording import TICK_S, LogStretch
from railloop.training.steering.identification.response import Sensors, Simulator, speed_grid, step_matrices


class Unknown(NamedTuple):
    """A fitted parameter. Its search coordinate is 0 at the configured value, or at the shortest lag."""

    form: str  # log: of the ratio; inverse: of the ratio, less 1; sum: the difference, in units
    prior_deviation: float  # its standard deviation before any data
    low: float
    high: float

    def value(self, coordinate: float, configured: float, unit: float) -> float:
        coordinate = min(max(coordinate, self.low), self.high)
        if self.form == "sum":
            return configured + coordinate * unit
        return float(configured * np.exp(coordinate) if self.form == "log" else configured / (1 + coordinate))


# Slip is linear in the inverse of a creep coefficient, so that is where its interval is symmetric.
UNKNOWNS = {
    "kx_n_per_m": Unknown("log", 2.0, -5, 5),
    "cx_n_s_per_m": Unknown("log", 2.0, -6, 5),
    "f11_n": Unknown("inverse", 5.0, -0.95, 50),
    "f22_n": Unknown("inverse", 5.0, -0.95, 50),
    "drag_nm": Unknown("sum", 0.1, -0.5, 0.5),
    "motor_lag_s": Unknown("sum", 0.5, 0, 20),
    # These are fitted only so that an error in them neither biases the others nor narrows their intervals.
    "wheelset_yaw_inertia_kg_m2": Unknown("log", 0.4, -3, 3),
    "body_yaw_inertia_kg_m2": Unknown("log", 0.5, -3, 3),
    "body_mass_kg": Unknown("log", 0.2, -1, 1),
    "ky_n_per_m": Unknown("log", 1.0, -3, 3),
    "cy_n_s_per_m": Unknown("log", 1.0, -4, 3),
    "conicity": Unknown("sum", 0.1, -1, 1),
    "profiler_gain": Unknown("log", 0.03, -0.5, 0.5),
    "scan_late_s": Unknown("sum", 1.0, -10, 10),
    "angle_late_s": Unknown("sum", 1.0, -10, 10),
}
_PRIORS = np.array([unknown.prior_deviation for unknown in UNKNOWNS.values()])
_BOUNDS = tuple(np.array([(unknown.low, unknown.high) for unknown in UNKNOWNS.values()]).T)
# In multiples of `Noise.minimum`. With large noise the filter follows the data, so a poor start is harmless.
_INITIAL_NOISE = np.array([20.0, 1.0, 125.0, 125.0, 125.0])
_MAX_ROUNDS = 8
_BLOCK_TICKS = 50
_TUNING_STRETCHES = 4


class Fit:
    """Fits the vehicle's parameters and the disturbances to some stretches."""

    def __init__(self, stretches: Sequence[LogStretch], vehicle: Vehicle, drives: Motor) -> None:
        self._vehicle = vehicle
        self._configured = vehicle.model_dump() | Sensors()._asdict() | {"motor_lag_s": LAG_RANGE_S[0]}
        self._units = dict.fromkeys(("motor_lag_s", "scan_late_s", "angle_late_s"), TICK_S)
        self._units["drag_nm"] = vehicle.torque_limit_nm
        is_lag = np.array(list(UNKNOWNS)) == "motor_lag_s"
        self._expected = is_lag * (drives.lag_s - LAG_RANGE_S[0]) / TICK_S
        # Motion alone confuses the motor's lag with the wheelset's. Feedback with no lag may be the command.
        trusted = np.isfinite(drives.lag_deviation_s) and drives.lag_s > 0.1 * TICK_S
        self._priors = np.where(is_lag & trusted, 0.05 * drives.lag_s / TICK_S, _PRIORS)
        self._speeds_m_per_s = speed_grid(stretches)
        self.responses = [
            Simulator(each, vehicle, drives.delay_s, self._speeds_m_per_s) for each in stretches
        ]
        self._filters = [Estimator(response, vehicle) for response in self.responses]
        self._min_noise = np.array(Noise.minimum(vehicle))
        self._noise = {each.log: _INITIAL_NOISE for each in stretches}
        self.point, self.deviations = self._expected, _PRIORS

    def value(self, name: str, deviations: float = 0.0) -> float:
        """Return a fitted value, or the one so many standard deviations from it."""
        index = list(UNKNOWNS).index(name)
        return self._value(name, self.point[index] + deviations * self.deviations[index])

    def solve(self) -> None:
        """Fit the parameters and the size of the disturbances in turn, until the parameters converge."""
        for turn in range(_MAX_ROUNDS):
            if turn:
                self._tune_noise(5.0 if turn == 1 else 2.5)
            self._compute_gains(self.point)
            options = {"x_scale": "jac", "ftol": 1e-2 if turn == 0 else 1e-3, "max_nfev": 6}
            found = least_squares(self._weighted, self.point, self._jacobian, _BOUNDS, **options)
            moved, self.point = np.linalg.norm(found.jac @ (found.x - self.point)), found.x
            if turn > 1 and moved < 1.5:
                break
        self.deviations = self._deviations(found.jac, found.fun)

    def predictions(self) -> list[Floats]:
        """Return each stretch's channels. The held-out ticks are simulated from the torques alone."""
        self._compute_gains(self.point)
        model, simulated = self._simulate(self.point)
        parts = zip(self.responses, self._filters, simulated, strict=True)
        return [response.measured - each.errors(model, path) for response, each, path in parts]

    def _value(self, name: str, coordinate: float) -> float:
        return UNKNOWNS[name].value(coordinate, self._configured[name], self._units.get(name, 1.0))

    def _simulate(self, point: Floats, count: int | None = None) -> tuple[ErrorModel, list[Floats]]:
        values = {name: self._value(name, at) for name, at in zip(UNKNOWNS, point, strict=True)}
        sensors = Sensors(*map(values.pop, Sensors._fields))
        vehicle = self._vehicle.model_copy(update=values)
        matrices = step_matrices(vehicle, self._speeds_m_per_s)
        simulated = [each.simulated(matrices, vehicle, sensors) for each in self.responses[:count]]
        return error_model(vehicle, self._speeds_m_per_s, sensors.profiler_gain), simulated

    def _compute_gains(self, point: Floats) -> None:
        model = self._simulate(point, 0)[0]
        for each in self._filters:
            each.compute_gains(model, Noise(*self._noise[each.log] * self._min_noise))

    def _weighted(self, point: Floats) -> Floats:
        """Return the innovations and then the distances from the prior, all in standard deviations."""
        model, simulated = self._simulate(point)
        parts = zip(self._filters, simulated, strict=True)
        errors = [(each.errors(model, path) / each.spread)[each.used] for each, path in parts]
        return np.concatenate([*errors, (point - self._expected) / self._priors])

    def _jacobian(self, point: Floats) -> Floats:
        here = self._weighted(point)
        steps = np.where(point > _BOUNDS[1] / 2, -1e-5, 1e-5) * _PRIORS.clip(max=1)
        changes = np.column_stack([self._weighted(point + step) - here for step in np.diag(steps)])
        return np.asarray(changes / steps)

    def _tune_noise(self, factor: float) -> None:
        """Each log has its own disturbances: another day may mean another rail."""
        model, simulated = self._simulate(self.point)
        for log, noise in self._noise.items():
            own = [part for part in zip(self._filters, simulated, strict=True) if part[0].log == log]
            self._noise[log] = self._search_noise(
                noise, model, own[:: -(-len(own) // _TUNING_STRETCHES)], factor
            )

    def _search_noise(
        self, noise: Floats, model: ErrorModel, parts: Sequence[tuple[Estimator, Floats]], factor: float
    ) -> Floats:
        """Scale each disturbance while that makes the measurements likelier."""

        def cost(noise: Floats) -> float:
            total = 0.0
            for each, path in parts:
                each.compute_gains(model, Noise(*noise * self._min_noise))
                errors, spread = each.errors(model, path)[each.used], each.spread[each.used]
                total += np.sum((errors / spread) ** 2 / 2 + np.log(spread))
            return total

        best = cost(noise)
        for index, step in enumerate([factor**0.4] * 2 + [factor] * 3):
            for change in (1 / step, step):
                begun = noise
                while (trial := noise * np.where(np.arange(5) == index, change, 1))[index] > 0.9:
                    if not (trial_cost := cost(trial)) < best - 0.5:
                        break
                    noise, best = trial, trial_cost
                if noise is not begun:
                    break
        return noise

    def _deviations(self, jacobian: Floats, errors: Floats) -> Floats:
        """Return the larger of two standard deviations: the likelihood's, and a sandwich estimate by blocks.

        The second holds even where the errors are coloured or uneven, as under an imperfect model.
        """
        data = slice(-len(UNKNOWNS))
        inverse = np.linalg.inv(jacobian.T @ jacobian)
        starts = np.arange(0, len(errors[data]), 6 * _BLOCK_TICKS)
        scores = np.add.reduceat(jacobian[data] * errors[data, None], starts)
        scatter = inverse @ (scores.T @ scores + np.diag(self._priors**-2.0)) @ inverse
        return np.asarray(np.sqrt(np.maximum(inverse.diagonal() * max(1, errors.var()), scatter.diagonal())))
