"""The maglev loop's inputs and outputs."""

from railloop.policies.policy import Signals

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
