"""Finds the values under which the measurements are likeliest, and how sure they are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from railloop.config.model import TICK_S
from railloop.models.kernel import Floats
from railloop.models.vehicle import Vehicle
from railloop.training.steering.identification.disturbances import ErrorModel, Filter, Noise, error_model
from railloop.training.steering.identification.motor import LAG_RANGE_S, Motor
from railloop.training.steering.identification.recording import Stretch
from railloop.training.steering.identification.response import Response, Sensors, speed_ladder, step_matrices


class Unknown(NamedTuple):
    """The search is over a coordinate that is 0 at the configured value, or for the lag at its least."""

    form: str  # log: of the ratio; inverse: of the ratio, less 1; sum: the difference, in units
    doubt: float  # its standard deviation before any data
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
_DOUBTS = np.array([unknown.doubt for unknown in UNKNOWNS.values()])
_BOUNDS = tuple(np.array([(unknown.low, unknown.high) for unknown in UNKNOWNS.values()]).T)
# Times the least. Under large disturbances predictions are short, so a poor first guess does no harm.
_ROUGH_NOISE = np.array([20.0, 1.0, 125.0, 125.0, 125.0])
_MOST_ROUNDS = 8
_BLOCK_TICKS = 50
_TUNING_STRETCHES = 4


class Fit:
    def __init__(self, stretches: Sequence[Stretch], vehicle: Vehicle, drives: Motor) -> None:
        self._vehicle = vehicle
        self._configured = vehicle.model_dump() | Sensors()._asdict() | {"motor_lag_s": LAG_RANGE_S[0]}
        self._units = dict.fromkeys(("motor_lag_s", "scan_late_s", "angle_late_s"), TICK_S)
        self._units["drag_nm"] = vehicle.torque_limit_nm
        is_lag = np.array(list(UNKNOWNS)) == "motor_lag_s"
        self._expected = is_lag * (drives.lag_s - LAG_RANGE_S[0]) / TICK_S
        # Motion alone can take the motor's lag for the wheelset's own. A report with no lag may be an echo.
        trusted = np.isfinite(drives.lag_deviation_s) and drives.lag_s > 0.1 * TICK_S
        self._doubts = np.where(is_lag & trusted, 0.05 * drives.lag_s / TICK_S, _DOUBTS)
        self._speeds_m_per_s = speed_ladder(stretches)
        self.responses = [
            Response(each, vehicle, drives.delay_ticks, self._speeds_m_per_s) for each in stretches
        ]
        self._filters = [Filter(response, vehicle) for response in self.responses]
        self._least_noise = np.array(Noise.least(vehicle))
        self._noise = {each.log: _ROUGH_NOISE for each in stretches}
        self.point, self.deviations = self._expected, _DOUBTS

    def value(self, name: str, deviations: float = 0.0) -> float:
        """Return a fitted value, or the one so many standard deviations from it."""
        index = list(UNKNOWNS).index(name)
        return self._value(name, self.point[index] + deviations * self.deviations[index])

    def solve(self) -> None:
        """Fit the values and the size of the disturbances in turn, until the values stay."""
        for turn in range(_MOST_ROUNDS):
            if turn:
                self._tune_noise(5.0 if turn == 1 else 2.5)
            self._settle(self.point)
            found = least_squares(
                self._weighted,
                self.point,
                self._slopes,
                _BOUNDS,
                x_scale="jac",
                ftol=1e-2 if turn == 0 else 1e-3,
                max_nfev=6,
            )
            moved, self.point = np.linalg.norm(found.jac @ (found.x - self.point)), found.x
            if turn > 1 and moved < 1.5:
                break
        self.deviations = self._deviations(found.jac, found.fun)

    def predictions(self) -> list[Floats]:
        """Return each stretch's channels. The held-out ticks are simulated from the torques alone."""
        self._settle(self.point)
        model, simulated = self._simulate(self.point)
        parts = zip(self.responses, self._filters, simulated, strict=True)
        return [response.measured - each.errors(model, path) for response, each, path in parts]

    def _value(self, name: str, coordinate: float) -> float:
        return UNKNOWNS[name].value(coordinate, self._configured[name], self._units.get(name, 1.0))

    def _simulate(self, point: Floats, most: int | None = None) -> tuple[ErrorModel, list[Floats]]:
        values = {name: self._value(name, at) for name, at in zip(UNKNOWNS, point, strict=True)}
        sensors = Sensors(*map(values.pop, Sensors._fields))
        vehicle = self._vehicle.model_copy(update=values)
        matrices = step_matrices(vehicle, self._speeds_m_per_s)
        simulated = [each.simulated(matrices, vehicle, sensors) for each in self.responses[:most]]
        return error_model(vehicle, self._speeds_m_per_s, sensors.profiler_gain), simulated

    def _settle(self, point: Floats) -> None:
        model = self._simulate(point, 0)[0]
        for each in self._filters:
            each.advance_policies(model, Noise(*self._noise[each.log] * self._least_noise))

    def _weighted(self, point: Floats) -> Floats:
        """Return each error of prediction over its spread, then each unknown over its doubt."""
        model, simulated = self._simulate(point)
        parts = zip(self._filters, simulated, strict=True)
        errors = [(each.errors(model, path) / each.spread)[each.used] for each, path in parts]
        return np.concatenate([*errors, (point - self._expected) / self._doubts])

    def _slopes(self, point: Floats) -> Floats:
        here, steps = (
            self._weighted(point),
            np.where(point > _BOUNDS[1] / 2, -1e-5, 1e-5) * _DOUBTS.clip(max=1),
        )
        changes = np.column_stack([self._weighted(point + step) - here for step in np.diag(steps)])
        return np.asarray(changes / steps)

    def _tune_noise(self, factor: float) -> None:
        """Each log has its own disturbances: another day may mean another rail."""
        model, simulated = self._simulate(self.point)
        for log, noise in self._noise.items():
            own = [part for part in zip(self._filters, simulated, strict=True) if part[0].log == log]
            self._noise[log] = self._likelier(noise, model, own[:: -(-len(own) // _TUNING_STRETCHES)], factor)

    def _likelier(
        self, noise: Floats, model: ErrorModel, parts: Sequence[tuple[Filter, Floats]], factor: float
    ) -> Floats:
        """Scale each disturbance while that makes the measurements likelier."""

        def cost(noise: Floats) -> float:
            total = 0.0
            for each, path in parts:
                each.advance_policies(model, Noise(*noise * self._least_noise))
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

    def _deviations(self, slopes: Floats, errors: Floats) -> Floats:
        """Take the larger of the likelihood's and the one that the scatter between half seconds shows.

        The second holds even where the errors are coloured or uneven, as under an imperfect model.
        """
        data = slice(-len(UNKNOWNS))
        inverse = np.linalg.inv(slopes.T @ slopes)
        starts = np.arange(0, len(errors[data]), 6 * _BLOCK_TICKS)
        scores = np.add.reduceat(slopes[data] * errors[data, None], starts)
        scatter = inverse @ (scores.T @ scores + np.diag(self._doubts**-2.0)) @ inverse
        return np.asarray(np.sqrt(np.maximum(inverse.diagonal() * max(1, errors.var()), scatter.diagonal())))
