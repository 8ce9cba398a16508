"""From rail offsets and wheel angles to the policy's inputs (Eq. 24). NaN marks what is unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isnan, nan

from railloop.calibration.steering.wheelset import wheelset_pose
from railloop.models.vehicle import Vehicle
from railloop.runtime.core.snapshot import Stateful, state_field
from railloop.runtime.loops.steering.arithmetic import differences, map_four

# Where each quantity stands among the inputs.
FRONT_Y = 0
FRONT_YAW = 1
REAR_Y = 6
REAR_YAW = 7
SPEED = 12
POSES = (FRONT_Y, FRONT_YAW), (REAR_Y, REAR_YAW)
_AXLES = (0, 0, 1), (1, 2, 3)  # each one's number, and those of its two profilers or wheels


@dataclass
class Tachometer(Stateful):
    """Wheel speeds from the differences between encoder samples."""

    angles_rad: Sequence[float] = state_field("angles_rad", (nan,) * 4)
    stamps_s: Sequence[float] = state_field("stamps_s", (nan,) * 4)
    speeds_rad_per_s: Sequence[float] = state_field("speeds_rad_per_s", (nan,) * 4)

    def update(self, angles_rad: Sequence[float], stamps_s: Sequence[float]) -> Sequence[float]:
        """Return each wheel's speed, which stays as it was until a newer sample comes."""
        turns_rad = differences(angles_rad, self.angles_rad)
        gaps_s = differences(stamps_s, self.stamps_s)
        self.speeds_rad_per_s = map_four(_rate, turns_rad, gaps_s, self.speeds_rad_per_s)
        self.angles_rad = angles_rad
        self.stamps_s = stamps_s
        return self.speeds_rad_per_s


@dataclass
class WindowTachometer(Stateful):
    """Wheel speeds over the last few ticks. In one short tick, an encoder count is a large step of speed."""

    ticks: int
    samples: Sequence[Sequence[Sequence[float]]] = state_field("samples", ())  # angles and their stamps

    def update(
        self, angles_rad: Sequence[float], stamps_s: Sequence[float], latest_rad_per_s: Sequence[float]
    ) -> Sequence[float]:
        """Return each wheel's speed, or its latest if the window holds no new sample."""
        first_rad, first_s = self.samples[0] if self.samples else (angles_rad, stamps_s)
        self.samples = (*self.samples, (angles_rad, stamps_s))[-self.ticks :]
        turns_rad = differences(angles_rad, first_rad)
        return map_four(_rate, turns_rad, differences(stamps_s, first_s), latest_rad_per_s)


def _rate(change: float, gap_s: float, last_rate: float) -> float:
    return change / gap_s if gap_s > 0.0 else last_rate


@dataclass
class Observer(Stateful):
    """Gives each wheelset's offset, yaw and spin, their rates, and the vehicle's speed."""

    vehicle: Vehicle
    # Each axle's last known y, yaw and their time, then its last known spin and that time.
    poses: Sequence[Sequence[float]] = state_field("poses", ((0.0, 0.0, -inf),) * 2)
    spins: Sequence[Sequence[float]] = state_field("spins", ((0.0, -inf),) * 2)
    pose_rates: Sequence[Sequence[float]] = state_field("pose_rates", ((0.0, 0.0),) * 2)

    def __post_init__(self) -> None:
        self._spacing_m = self.vehicle.profiler_spacing_m
        self._radius_m = self.vehicle.wheel_radius_m

    def observe(
        self,
        rail_offsets_m: Sequence[float],
        wheel_speeds_rad_per_s: Sequence[float],
        now_s: float,
        scans_at_s: Sequence[float] | None = None,
    ) -> list[float]:
        """Return the 13 inputs. A rate spans any gap since its last known value, and starts at zero.

        The rates of offset and yaw go by the scans' own times, if given, and hold until a newer scan comes.
        """
        inputs: list[float] = []
        poses = list(self.poses)
        spins = list(self.spins)
        pose_rates = list(self.pose_rates)
        for axle, first, second in _AXLES:
            y_m, yaw_rad = wheelset_pose(rail_offsets_m[first], rail_offsets_m[second], self._spacing_m)
            at_s = (scans_at_s[first] + scans_at_s[second]) / 2 if scans_at_s else now_s
            last_y_m, last_yaw_rad, last_at_s = poses[axle]
            gap_s = at_s - last_at_s
            if gap_s > 0 and not isnan(y_m):
                pose_rates[axle] = (y_m - last_y_m) / gap_s, (yaw_rad - last_yaw_rad) / gap_s
                poses[axle] = y_m, yaw_rad, at_s
            y_rate, yaw_rate = (nan, nan) if isnan(y_m) else pose_rates[axle]
            spin = (wheel_speeds_rad_per_s[first] - wheel_speeds_rad_per_s[second]) / 2
            last_spin, spin_at_s = spins[axle]
            if not isnan(spin):
                spins[axle] = spin, now_s
            inputs += y_m, yaw_rad, spin, y_rate, yaw_rate, (spin - last_spin) / (now_s - spin_at_s)
        self.poses = poses
        self.spins = spins
        self.pose_rates = pose_rates
        inputs.append(self.speed_m_per_s(wheel_speeds_rad_per_s))
        return inputs

    def speed_m_per_s(self, speeds_rad_per_s: Sequence[float]) -> float:
        """Return the mean of the wheels whose speed is known."""
        total = sum(speeds_rad_per_s)
        if not isnan(total):
            return self._radius_m * total / 4
        known = [speed for speed in speeds_rad_per_s if not isnan(speed)]
        return self._radius_m * sum(known) / len(known) if known else nan
