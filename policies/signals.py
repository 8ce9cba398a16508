"""The steering loop's inputs and outputs. This module's path is public."""

from railloop.policies.policy import Signals

_WHEELSET = (
    "y_m",  # Eq. 30: from the rail's chord, so it reads Ls²/(8R) outward in a curve
    "yaw_rad",
    "spin_rad_per_s",  # half of the left wheel's speed less the right one's
    "y_rate_m_per_s",
    "yaw_rate_rad_per_s",
    "spin_rate_rad_per_s2",
)


def _both(*names: str) -> tuple[str, ...]:
    return tuple(f"{axle}_{name}" for axle in ("front", "rear") for name in names)


STEERING = Signals(
    loop="steering",
    rate_hz=100.0,
    inputs=(*_both(*_WHEELSET), "speed_m_per_s"),
    outputs=("front_torque_nm", "rear_torque_nm"),
    first_differences=(*_both("spin_rad_per_s", "y_rate_m_per_s", "yaw_rate_rad_per_s"), "speed_m_per_s"),
    second_differences=_both("spin_rate_rad_per_s2"),
)
