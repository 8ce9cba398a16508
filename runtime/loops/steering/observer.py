"""From rail offsets and wheel angles to the policy's inputs (Eq. 24). NaN marks what is unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, nan

from railloop.calibration.steering.wheelset import wheelset_pose
from railloop.models.vehicle import Vehicle
from railloop.runtime.core.snapshot import Stateful, state_field

# Where each quantity stands among the inputs.
FRONT_Y, FRONT_YAW, REAR_Y, REAR_YAW, SPEED = 0, 1, 6, 7, 12
POSES = (FRONT_Y, FRONT_YAW), (REAR_Y, REAR_YAW)


@dataclass
class Tachometer(Stateful):
    """Wheel speeds from the differences between encoder samples."""

    angles_rad: Sequence[float] = state_field("angles_rad", (nan,) * 4)
    stamps_s: Sequence[float] = state_field("stamps_s", (nan,) * 4)
    speeds_rad_per_s: Sequence[float] = state_field("speeds_rad_per_s", (nan,) * 4)

    def update(self, angles_rad: Sequence[float], stamps_s: Sequence[float]) -> Sequence[float]:
        """Return each wheel's speed, which stays as it was until a newer sample comes."""
        speeds = list(self.speeds_rad_per_s)
        for wheel in range(4):
            elapsed_s = stamps_s[wheel] - self.stamps_s[wheel]
            if elapsed_s > 0.0:
                speeds[wheel] = (angles_rad[wheel] - self.angles_rad[wheel]) / elapsed_s
        self.angles_rad, self.stamps_s, self.speeds_rad_per_s = angles_rad, stamps_s, speeds
        return speeds


@dataclass
class Observer(Stateful):
    vehicle: Vehicle
    # Each axle's last known y, yaw and their time, then its last known spin and that time.
    poses: Sequence[Sequence[float]] = state_field("poses", ((0.0, 0.0, -inf),) * 2)
    spins: Sequence[Sequence[float]] = state_field("spins", ((0.0, -inf),) * 2)

    def observe(
        self, rail_offsets_m: Sequence[float], wheel_speeds_rad_per_s: Sequence[float], now_s: float
    ) -> list[float]:
        """Return the 13 inputs. A rate spans any gap since its last known value, and starts at zero."""
        inputs: list[float] = []
        poses, spins = list(self.poses), list(self.spins)
        spacing_m = self.vehicle.profiler_spacing_m
        for axle in (0, 1):
            y_m, yaw_rad = wheelset_pose(rail_offsets_m[2 * axle], rail_offsets_m[2 * axle + 1], spacing_m)
            spin = (wheel_speeds_rad_per_s[2 * axle] - wheel_speeds_rad_per_s[2 * axle + 1]) / 2
            last_y_m, last_yaw_rad, pose_at_s = poses[axle]
            last_spin, spin_at_s = spins[axle]
            elapsed_s = now_s - pose_at_s
            inputs += (
                y_m,
                yaw_rad,
                spin,
                (y_m - last_y_m) / elapsed_s,
                (yaw_rad - last_yaw_rad) / elapsed_s,
                (spin - last_spin) / (now_s - spin_at_s),
            )
            if y_m == y_m:
                poses[axle] = (y_m, yaw_rad, now_s)
            if spin == spin:
                spins[axle] = (spin, now_s)
        self.poses, self.spins = poses, spins
        known = [speed for speed in wheel_speeds_rad_per_s if speed == speed]
        inputs.append(self.vehicle.wheel_radius_m * sum(known) / len(known) if known else nan)
        return inputs
