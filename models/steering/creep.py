"""Polach's creep law."""

import math

from railloop.models.kernel import kernel


@kernel
def creep_force_share(creepage: float, speed_m_per_s: float, friction: float, stiffness: float) -> float:
    """Return force over wheel load by Polach's law, for magnitudes. `stiffness` is kA times K."""
    friction *= 0.6 * math.exp(-0.4 * creepage * speed_m_per_s) + 0.4
    gradient = stiffness * creepage / friction
    return 2 * friction / math.pi * (gradient / (1 + gradient * gradient) + math.atan(0.4 * gradient))
