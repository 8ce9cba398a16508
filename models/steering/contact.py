"""Creep stiffness of a steel wheel on a steel rail, after Hertz and Kalker's linear theory."""

import math
from typing import Any

import numpy as np

SHEAR_MODULUS_PA = 82e9
POISSON_RATIO = 0.28

# Kalker's coefficients by the ellipse's length over its width, at Poisson's ratios 0, 1/4 and 1/2.
_KALKER = np.array(
    [
        (0.1, 2.51, 3.31, 4.85, 2.51, 2.52, 2.53),
        (0.3, 2.68, 3.44, 4.80, 2.68, 2.75, 2.81),
        (0.5, 2.88, 3.62, 4.83, 2.88, 3.01, 3.14),
        (0.7, 3.09, 3.81, 4.97, 3.09, 3.28, 3.48),
        (1.0, 3.40, 4.12, 5.20, 3.40, 3.67, 3.98),
        (1.25, 3.65, 4.36, 5.42, 3.65, 3.99, 4.39),
        (2.0, 4.37, 5.10, 6.11, 4.37, 4.90, 5.56),
        (5.0, 6.96, 7.78, 8.82, 6.96, 8.14, 9.79),
        (10.0, 10.7, 11.7, 12.9, 10.7, 12.8, 16.0),
    ]
)


def creep_stiffness_n(rolling_semi_axis_m: float, lateral_semi_axis_m: float) -> tuple[float, float]:
    """Return f11 and f22: force per unit of longitudinal and of lateral creepage."""
    aspect = rolling_semi_axis_m / lateral_semi_axis_m
    row = np.array([np.interp(aspect, _KALKER[:, 0], column) for column in _KALKER[:, 1:].T])
    # The reciprocals are close to linear in Poisson's ratio.
    c11, c22 = (1 / np.interp(POISSON_RATIO, (0, 0.25, 0.5), 1 / part) for part in (row[:3], row[3:]))
    stiffness_n = SHEAR_MODULUS_PA * rolling_semi_axis_m * lateral_semi_axis_m
    return float(stiffness_n * c11), float(stiffness_n * c22)


def contact_ellipse_m(load_n: float, wheel_radius_m: float, crown_radius_m: float) -> tuple[float, float]:
    """Return the semi-axes along and across the rail, by Hamrock and Brewe's fit to Hertz."""
    ratio = max(wheel_radius_m, crown_radius_m) / min(wheel_radius_m, crown_radius_m)
    ellipticity = ratio ** (2 / math.pi)
    elliptic_integral = 1 + (math.pi / 2 - 1) / ratio
    radius_m = 1 / (1 / wheel_radius_m + 1 / crown_radius_m)
    modulus_pa = 2 * SHEAR_MODULUS_PA / (1 - POISSON_RATIO)
    minor_m = (6 * elliptic_integral * load_n * radius_m / (math.pi * ellipticity * modulus_pa)) ** (1 / 3)
    major_m = minor_m * ellipticity
    return (major_m, minor_m) if wheel_radius_m >= crown_radius_m else (minor_m, major_m)


def wear_number_n(force_n: Any, yaw_rad: Any, f11_n: float, f22_n: float, grip_n: float) -> Any:
    """One wheel's friction work per metre, for floats or arrays, with its creep force capped at `grip_n`.

    No sensor gives creep, so this is the steady state's, from the driving force and the yaw.
    """
    linear_n = (force_n**2 + (f22_n * yaw_rad) ** 2) ** 0.5
    share = 2 * grip_n / (linear_n + grip_n + abs(linear_n - grip_n))  # over the greater of the two
    return share * (force_n**2 / f11_n + f22_n * yaw_rad**2)
