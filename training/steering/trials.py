"""Drives a steering policy on the simulated plant, with the runtime's observer and no supervisor."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from railloop.models.kernel import Floats
from railloop.models.steering.track import Track
from railloop.models.vehicle import Vehicle
from railloop.policies.policy import Policy
from railloop.policies.steering.lqg_model import TICK_S
from railloop.runtime.loops.steering.observer import Observer
from railloop.sim_hal.steering.plant import SteeringPlant

FADE_IN_S = 0.1
_SPEED_RESPONSE_S = 0.1


@dataclass(frozen=True)
class Trial:
    plant: Vehicle
    speed_m_per_s: float
    track: Track = field(default_factory=Track)
    # The wanted speed at each time, if it is not the track speed throughout.
    speed_at: Callable[[float], float] | None = None
    duration_s: float | None = None  # by default to the track's end, with time to spare
    start_offset_m: float = 1e-3


@dataclass(frozen=True)
class Outcome:
    """The plant's score, and for every tick what was seen, what was commanded and each true offset."""

    metrics: dict[str, float | None]
    inputs: Floats
    torques_nm: Floats
    y_m: Floats


def drive(policy: Policy, trial: Trial, seed: int) -> Outcome:
    vehicle, random = trial.plant, np.random.default_rng(seed)
    speed_at = trial.speed_at or (lambda _: trial.speed_m_per_s)
    plant = SteeringPlant(
        vehicle,
        trial.track,
        random,
        track_speed_m_per_s=trial.speed_m_per_s,
        start_speed_m_per_s=speed_at(0.0),
        start_offset_m=trial.start_offset_m,
    )
    observer, limit_nm = Observer(vehicle), vehicle.torque_limit_nm
    count_rad = 2 * math.pi / vehicle.encoder_counts_per_turn
    nm_per_m_per_s2 = vehicle.rolling_mass_kg * vehicle.wheel_radius_m / 4
    phases = random.random(4)
    before_s = TICK_S + plant.encoder_age_s
    counts = np.floor(phases - speed_at(0.0) * before_s / vehicle.wheel_radius_m / count_rad)
    duration_s = trial.duration_s or 1.5 * trial.track.lap_m / trial.speed_m_per_s
    policy.reset()
    rows: list[list[float]] = []
    while (now_s := len(rows) * TICK_S) < duration_s and plant.position_m < trial.track.length_m:
        rails_m, angles_rad = plant.sensed()
        counts, before = np.floor(angles_rad / count_rad + phases), counts
        offsets_m = rails_m + random.normal(0.0, vehicle.profiler_noise_m, 4)
        seen = observer.observe(
            offsets_m.tolist(), ((counts - before) * (count_rad / TICK_S)).tolist(), now_s
        )
        inputs, fade = np.array(seen), min((now_s + TICK_S) / FADE_IN_S, 1.0)
        front, rear = (min(max(fade * torque, -limit_nm), limit_nm) for torque in policy.act(inputs).tolist())
        policy.advance(inputs, (front, rear))
        rows.append([*seen, front, rear, *plant.y_m.tolist()])
        wanted_nm = nm_per_m_per_s2 * (speed_at(now_s + _SPEED_RESPONSE_S) - seen[-1]) / _SPEED_RESPONSE_S
        spare_nm = limit_nm - max(abs(front), abs(rear))
        traction = min(max(wanted_nm, -spare_nm), spare_nm)
        plant.tick((traction + front, traction - front, traction + rear, traction - rear))
        if max(map(abs, rows[-1][-2:])) > 2 * vehicle.flange_clearance_m:
            break
    table = np.array(rows)
    return Outcome(plant.metrics(), table[:, :-4], table[:, -4:-2], table[:, -2:])
