"""Vehicles that differ from the one that a controller believes in."""

import numpy as np

from railloop.models.vehicle import Vehicle

# The keys of a row share one factor, whose logarithm is uniform between these bounds.
FACTORS = {
    ("body_mass_kg", "body_yaw_inertia_kg_m2"): (0.8, 1.25),
    ("kx_n_per_m",): (0.8, 1.25),
    ("ky_n_per_m",): (0.8, 1.25),
    ("cx_n_s_per_m",): (0.7, 1.4),
    ("cy_n_s_per_m",): (0.7, 1.4),
    ("friction",): (0.7, 1.4),
    ("f11_n", "f22_n"): (0.6, 1.1),
    ("conicity",): (0.5, 2.0),
    ("profiler_noise_m",): (0.5, 2.0),
}
LATE_SHARE = 0.5  # of the vehicles have 10 ms more delay
_MAX = {"friction": 1.0, "conicity": 1.0, "profiler_noise_m": 0.01}


def randomised(vehicle: Vehicle, random: np.random.Generator, spread: float = 1.0) -> Vehicle:
    """A `spread` below 1 narrows every range towards the vehicle's own value."""
    changes: dict[str, float] = {}
    for (keys, (low, high)), draw in zip(FACTORS.items(), random.random(len(FACTORS)).tolist(), strict=True):
        factor = (low * (high / low) ** draw) ** spread
        changes |= {key: min(getattr(vehicle, key) * factor, _MAX.get(key, np.inf)) for key in keys}
    late = random.random() < LATE_SHARE * spread
    return (vehicle.delayed() if late else vehicle).model_copy(update=changes)
