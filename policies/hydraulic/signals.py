"""The hydraulic loop's inputs and outputs."""

from railloop.policies.policy import Signals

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
