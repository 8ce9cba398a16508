"""One run of the plant behind the runtime's own observer, torque limits and speed control."""

import math
from collections.abc import Sequence

import numpy as np

from railloop.loops.steering.config import SteeringConfig
from railloop.models.vehicle import Vehicle
from railloop.runtime.loops.steering.observer import SPEED, Observer, Tachometer
from railloop.runtime.loops.steering.steering_torque import SteeringTorque, share
from railloop.runtime.loops.steering.traction import Traction
from railloop.sim_hal.steering.plant import SteeringPlant

_NOISE_DRAWS = 64


class Episode:
    """Profilers give an offset with noise in place of a scan, and nothing ever takes over."""

    def __init__(self, config: SteeringConfig, vehicle: Vehicle, random: np.random.Generator) -> None:
        simulation, self.config, self._random = config.simulation, config, random
        start_m_per_s = simulation.start_speed_m_per_s
        start_m_per_s = config.speed_m_per_s if start_m_per_s is None else start_m_per_s
        self.plant = SteeringPlant(
            vehicle,
            config.track,
            random,
            track_speed_m_per_s=config.speed_m_per_s,
            start_speed_m_per_s=start_m_per_s,
            start_offset_m=simulation.start_offset_m,
            datum=simulation.datum,
        )
        self.ticks = 0
        self.applied_nm: Sequence[float] = (0.0, 0.0)
        self._tachometer, self._observer = Tachometer(), Observer(config.vehicle)
        self.tick_s = config.tick_s
        self._steering = SteeringTorque(config.limits)
        self._traction = Traction(config.vehicle, config.acceleration_m_per_s2, config.tick_s)
        self._count_rad = 2 * math.pi / vehicle.encoder_counts_per_turn
        self._noise_m: list[list[float]] = []
        self.plant.wheel_angle_rad[:] = random.random(4)
        self._count(
            self.plant.sensed()[1] - start_m_per_s * config.tick_s / vehicle.wheel_radius_m, -config.tick_s
        )
        self.inputs = self._observe()

    def tick(self, requested_nm: Sequence[float]) -> None:
        """Apply the steering torques, and leave the next observation in `inputs`."""
        self.applied_nm = front_nm, rear_nm = self._steering.follow(requested_nm, [])
        common_nm = self._traction.cruise_nm(self.config.speed_m_per_s, self.inputs[SPEED])
        most_nm = self._steering.limits.torque_limit_nm
        self.plant.tick(share(front_nm, common_nm, most_nm) + share(rear_nm, common_nm, most_nm))
        self.ticks += 1
        self.inputs = self._observe()

    def _count(self, angles_rad: np.ndarray, now_s: float) -> Sequence[float]:
        count_rad = self._count_rad
        counted_rad = [angle_rad // count_rad * count_rad for angle_rad in angles_rad.tolist()]
        return self._tachometer.update(counted_rad, (now_s,) * 4)

    def _observe(self) -> list[float]:
        plant, now_s = self.plant, self.ticks * self.tick_s
        if not self._noise_m:
            self._noise_m = self._random.normal(0, plant.vehicle.profiler_noise_m, (_NOISE_DRAWS, 4)).tolist()
        rails_m, angles_rad = plant.sensed()
        offsets_m = list(map(float.__add__, rails_m.tolist(), self._noise_m.pop()))
        return self._observer.observe(offsets_m, self._count(angles_rad, now_s), now_s)
