"""The multi-mass train's equations. A state holds the cars' travels, their speeds and the motor's force."""

from math import tanh
from typing import NamedTuple

import numpy as np

from railloop.models.kernel import Floats, kernel
from railloop.models.maglev.machines import CREEP_M_PER_S, MAGNETIC_RESISTANCE, Train
from railloop.models.vehicle import GRAVITY_M_PER_S2

_GENERATOR_KNEE_M_PER_S = 150 / 3.6


class Constants(NamedTuple):
    """A train's parameters, in a form that a kernel can take."""

    cars: int
    car_mass_kg: float
    car_length_m: float
    coupler_n_per_m: float
    coupler_n_s_per_m: float
    drag_area_m2: float
    air_kg_per_m3: float
    generator_drag_n: float
    force_rate_n_per_s: float
    motor_lag_s: float
    brake_n: float

    @classmethod
    def of(cls, train: Train) -> "Constants":
        return cls(*(getattr(train, name) for name in cls._fields))


@kernel
def resistance_n(train: Constants, speed_m_per_s: float) -> float:
    """Eq. 6, for the whole train. Eq. 5 says km/h, but its two branches meet only in m/s."""
    generator_n = train.generator_drag_n
    if speed_m_per_s >= _GENERATOR_KNEE_M_PER_S:
        generator_n *= (146 / speed_m_per_s - 0.2) / 3.3
    air_n = 0.5 * train.drag_area_m2 * train.air_kg_per_m3 * speed_m_per_s**2
    return air_n + train.cars * (MAGNETIC_RESISTANCE * train.car_mass_kg * GRAVITY_M_PER_S2 + generator_n)


@kernel
def coupler_n(train: Constants, state: Floats, car: int) -> float:
    """Eq. 11: the pull of the coupler behind a car."""
    cars = train.cars
    if car == cars - 1:
        return 0.0
    stretch_m, rate_m_per_s = state[car] - state[car + 1], state[cars + car] - state[cars + car + 1]
    return float(train.coupler_n_per_m * stretch_m + train.coupler_n_s_per_m * rate_m_per_s)


@kernel
def _up_to(integral: Floats, place_m: float) -> float:
    """Interpolate a table of places and values, which is level beyond its ends."""
    low, high = 0, integral.shape[1] - 1
    if not integral[0, low] < place_m < integral[0, high]:
        return float(integral[1, low if place_m <= integral[0, low] else high])
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if integral[0, middle] <= place_m else (low, middle)
    share = (place_m - integral[0, low]) / (integral[0, high] - integral[0, low])
    return float(integral[1, low] + share * (integral[1, high] - integral[1, low]))


@kernel
def _line_n(train: Constants, integral: Floats, state: Floats, car: int) -> float:
    """Eq. 7 to 10: a share of the car's weight, averaged over its length."""
    front_m = state[car] - car * train.car_length_m
    share = (_up_to(integral, front_m) - _up_to(integral, front_m - train.car_length_m)) / train.car_length_m
    return train.car_mass_kg * GRAVITY_M_PER_S2 * share


@kernel
def _rates(
    train: Constants,
    heights: Floats,
    losses: Floats,
    state: Floats,
    asked_n: float,
    brake_n: float,
    out: Floats,
) -> None:
    cars, ahead_n = train.cars, 0.0
    for car in range(cars):
        speed, behind_n = state[cars + car], coupler_n(train, state, car)
        against_n = resistance_n(train, abs(speed)) / cars + _line_n(train, losses, state, car)
        own_n = (state[-1] - brake_n) / cars - against_n * tanh(speed / CREEP_M_PER_S)
        out[car] = speed
        out[cars + car] = (
            own_n - _line_n(train, heights, state, car) + ahead_n - behind_n
        ) / train.car_mass_kg
        ahead_n = behind_n
    out[-1] = min(
        max((asked_n - state[-1]) / train.motor_lag_s, -train.force_rate_n_per_s), train.force_rate_n_per_s
    )


@kernel
def _mean_speed(cars: int, state: Floats) -> float:
    total = 0.0
    for car in range(cars):
        total += state[cars + car]
    return total / cars


@kernel
def advance(
    train: Constants,
    heights: Floats,
    losses: Floats,
    state: Floats,
    asked_n: float,
    braking: bool,
    step_s: float,
    steps: int,
    scratch: Floats,
) -> float:
    """Take RK4 steps in place. Return the largest coupler force. The brake is dry friction, so it holds."""
    cars, size, trial, rates, mean = train.cars, len(state), scratch[0], scratch[1], scratch[2]
    for _ in range(steps):
        way = _mean_speed(cars, state)
        held = False
        if braking and way == 0.0:
            way = state[-1]
            for car in range(cars):
                way -= _line_n(train, heights, state, car)
            held = abs(way) <= train.brake_n
        brake_n = np.sign(way) * train.brake_n * braking
        for index in range(size):
            rates[index] = mean[index] = 0.0
        for reach, weight in ((0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)):
            for index in range(size):
                trial[index] = state[index] + reach * step_s * rates[index]
            _rates(train, heights, losses, trial, asked_n, brake_n, rates)
            for index in range(size):
                mean[index] += weight / 6 * rates[index]
        for index in range(size - 1 if held else 0, size):
            state[index] += step_s * mean[index]
        if braking and way * _mean_speed(cars, state) < 0.0:
            for car in range(cars):
                state[cars + car] = 0.0
    largest_n = 0.0
    for car in range(cars):
        largest_n = max(largest_n, abs(coupler_n(train, state, car)))
    return largest_n
