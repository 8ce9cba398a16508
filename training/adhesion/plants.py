"""The two plants that give the classifier its examples. Every parameter is assumed: the paper states none."""

import math

import numpy as np

from railloop.hal.clock import KEY_TICK_S
from railloop.models.kernel import Floats, kernel
from railloop.models.steering.adhesion import PROBE_TICKS, SCALE_STIFFNESS
from railloop.models.steering.creep import creep_force_share
from railloop.models.vehicle import Vehicle
from railloop.runtime.loops.steering.slip import FLAG_SAMPLES, KEPT_SHARE, RESTORE_PER_S, SLIDE_M_PER_S
from railloop.runtime.monitors.adhesion.features import RADIUS_M, WHEEL_LOAD_N

# One side of the 1:5 vehicle.
TICK_S = KEY_TICK_S
_VEHICLE = Vehicle()
_INERTIA_KG_M2, _MASS_KG = _VEHICLE.wheel_spin_inertia_kg_m2, _VEHICLE.mass_kg / 2
_MOTOR_LAG_S, _MAX_DEMAND = _VEHICLE.motor_lag_s, _VEHICLE.friction
_STEPS_PER_TICK = 20

# A full-size solid axle, driven at its first wheel.
AXLE_RADIUS_M, AXLE_LOAD_N, AXLE_SAMPLE_S = 0.5, 6e4, 0.0063
_HALF_GAUGE_M, _CONICITY, _AXLE_STIFFNESS = 0.75, 0.15, 160.0
_STEPS_PER_SAMPLE = 14


@kernel
def _ornstein_uhlenbeck(value: float, deviation: float, steps_per_memory: float, draw: float) -> float:
    """One step of Ornstein-Uhlenbeck noise."""
    kept = math.exp(-1 / steps_per_memory)
    return kept * value + deviation * math.sqrt(1 - kept * kept) * draw


@kernel
def run_vehicle(
    friction: float, slope_share: float, demand: float, speed_m_per_s: float, radii_m: Floats, draws: Floats
) -> Floats:
    """Push and pull, behind a slip limit. `draws[tick, wheel]` holds two normal numbers: load and friction.

    Return `[tick, wheel]` of angle, speed and torque, for the front wheel and the rear.
    """
    out, step_s = np.zeros((len(draws), 2, 3)), TICK_S / _STEPS_PER_TICK
    wheels, noise = np.zeros((2, 3)), np.zeros((2, 2))
    for wheel in range(2):
        wheels[wheel, 1] = speed_m_per_s / radii_m[wheel]
    full_nm, lag = RADIUS_M * WHEEL_LOAD_N, 1 - math.exp(-step_s / _MOTOR_LAG_S)
    limit, sliding_ticks = _MAX_DEMAND, 0
    command = last_command = apart_rad = parting_rad_per_s = 0.0
    for tick in range(len(draws)):
        rate = ((wheels[0, 0] - wheels[1, 0]) / 2 - apart_rad) / TICK_S
        gain = (rate - parting_rad_per_s) / TICK_S
        parting_rad_per_s = rate
        apart_rad += rate * TICK_S
        sliding_ticks = sliding_ticks + 1 if abs(RADIUS_M * rate) > SLIDE_M_PER_S else 0
        if sliding_ticks == FLAG_SAMPLES:
            limit = KEPT_SHARE * abs((command + last_command) / 2 - _INERTIA_KG_M2 * gain / full_nm)
        elif sliding_ticks < FLAG_SAMPLES:
            limit = min(limit + RESTORE_PER_S * TICK_S, _MAX_DEMAND)
        wanted = demand * math.sin(2 * math.pi * tick / PROBE_TICKS)
        last_command, command = command, min(max(wanted, -limit), limit)
        for wheel in range(2):
            noise[wheel, 0] = _ornstein_uhlenbeck(noise[wheel, 0], 0.05, 0.05 / TICK_S, draws[tick, wheel, 0])
            noise[wheel, 1] = _ornstein_uhlenbeck(noise[wheel, 1], 0.05, 0.25 / TICK_S, draws[tick, wheel, 1])
            for quantity in range(3):
                out[tick, wheel, quantity] = wheels[wheel, quantity]
        for _ in range(_STEPS_PER_TICK):
            force_n = 0.0
            for wheel in range(2):
                radius_m, spin = radii_m[wheel], wheels[wheel, 1]
                wheels[wheel, 2] += lag * ((1 - 2 * wheel) * command * full_nm - wheels[wheel, 2])
                slide = max(abs(radius_m * spin - speed_m_per_s), 1e-9)
                grip, stiffness = friction * (1 + noise[wheel, 1]), slope_share * SCALE_STIFFNESS
                share = creep_force_share(slide / speed_m_per_s, speed_m_per_s, grip, stiffness)
                # The contact is stiff, so the step is implicit.
                drag = WHEEL_LOAD_N * (1 + noise[wheel, 0]) * share / slide
                spin = _INERTIA_KG_M2 * spin + step_s * (wheels[wheel, 2] + radius_m * drag * speed_m_per_s)
                wheels[wheel, 1] = spin = spin / (_INERTIA_KG_M2 + step_s * drag * radius_m**2)
                wheels[wheel, 0] += step_s * spin
                force_n += drag * (radius_m * spin - speed_m_per_s)
            speed_m_per_s += step_s * force_n / _MASS_KG
    return out


@kernel
def run_axle(
    friction: float, slope_share: float, demand: float, speed_m_per_s: float, draws: Floats
) -> Floats:
    """Drive the axle under slip control, on track whose alignment takes one normal number a sample.

    Return, for each sample, both wheels' angles, the torque and the lateral position.
    """
    out, step_s = np.zeros((len(draws), 4)), AXLE_SAMPLE_S / _STEPS_PER_SAMPLE
    radius_m, speed = AXLE_RADIUS_M, speed_m_per_s
    angles, spins, along_n = np.zeros(2), np.full(2, speed / radius_m), np.zeros(2)
    y_m = y_rate = yaw_rad = yaw_rate = torque_nm = track_m = 0.0
    for sample in range(len(draws)):
        out[sample, 0], out[sample, 1], out[sample, 2], out[sample, 3] = angles[0], angles[1], torque_nm, y_m
        track_m = _ornstein_uhlenbeck(track_m, 0.002, 0.5 / AXLE_SAMPLE_S, draws[sample])
        for _ in range(_STEPS_PER_SAMPLE):
            across, across_n = yaw_rad - y_rate / speed, 0.0
            for wheel in range(2):
                side = 1 - 2 * wheel
                rolling = (radius_m + side * _CONICITY * (y_m - track_m)) * spins[wheel]
                along = (rolling - speed + side * _HALF_GAUGE_M * yaw_rate) / speed
                creep = max(math.sqrt(along * along + across * across), 1e-12)
                share = creep_force_share(creep, speed, friction, slope_share * _AXLE_STIFFNESS)
                along_n[wheel] = AXLE_LOAD_N * share * along / creep
                across_n += AXLE_LOAD_N * share * across / creep
            shaft_nm = 6e6 * (angles[0] - angles[1]) + 2000 * (spins[0] - spins[1])
            allowed = min(max((0.03 - (radius_m * spins[0] - speed) / speed) / 0.02, 0.0), 1.0)
            torque_nm += step_s * (2 * radius_m * AXLE_LOAD_N * demand * allowed - torque_nm) / 0.05
            spins[0] += step_s * (torque_nm - shaft_nm - radius_m * along_n[0]) / 134
            spins[1] += step_s * (shaft_nm - radius_m * along_n[1]) / 64
            y_rate += step_s * (across_n - 2e5 * y_m - 2e4 * y_rate) / 1250
            yaw_nm = _HALF_GAUGE_M * (along_n[1] - along_n[0]) - 5e6 * yaw_rad - 2e4 * yaw_rate
            yaw_rate += step_s * yaw_nm / 700
            y_m, yaw_rad = y_m + step_s * y_rate, yaw_rad + step_s * yaw_rate
            for wheel in range(2):
                angles[wheel] += step_s * spins[wheel]
    return out
