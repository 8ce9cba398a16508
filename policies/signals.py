"""The inputs and outputs of each loop."""

from railloop.policies.policy import Signals

_WHEELSET = (
    "y_m",  # Eq. 30: from the rail's chord, so it reads Ls²/(8R) outward in a curve
    "yaw_rad",
    "spin_rad_per_s",  # half of the left wheel's speed less the right one's
    "y_rate_m_per_s",
    "yaw_rate_rad_per_s",
    "spin_rate_rad_per_s2",
)

STEERING = Signals(
    loop="steering",
    rate_hz=100.0,
    inputs=(*(f"{axle}_{name}" for axle in ("front", "rear") for name in _WHEELSET), "speed_m_per_s"),
    outputs=("front_torque_nm", "rear_torque_nm"),
)

HYDRAULIC = Signals(
    loop="hydraulic",
    rate_hz=1.25,
    inputs=(
        "previous_mode",  # 1 to 6
        "demand_m",  # of the spool, before rule 3
        "pressure_a_pa",
        "pressure_b_pa",
        "pressure_c_pa",
        "supply_pressure_pa",
        "other_load_pressure_pa",
        "speed_m_per_s",
        "position_m",
    ),
    outputs=tuple(f"mode_{mode}_score" for mode in range(2, 7)),  # the best permitted one is taken
    discrete=True,
)

MAGLEV = Signals(
    loop="maglev",
    rate_hz=100.0,
    inputs=(
        # Position and speed come as errors, because float32 has no millimetres left at 10 km.
        "error_m",  # position less reference
        "speed_error_m_per_s",
        "reference_m",
        "reference_m_per_s",
        "reference_m_per_s2",
    ),
    outputs=("force_n",),  # on the benchmark, u
)

SIGNALS = {signals.loop: signals for signals in (STEERING, HYDRAULIC, MAGLEV)}
