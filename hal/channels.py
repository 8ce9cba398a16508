"""How a loop describes its scalar channels and its simulated plant."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import Protocol

Values = Mapping[str, float]  # by name, in SI units


@dataclass(frozen=True)
class Sensor:
    """An input channel. A sample outside `low` to `high` is invalid."""

    low: float
    high: float
    noise: float | None = None  # rms, in simulation; by default 0.01% of the range
    frozen_s: float = 0.5  # the same value for longer than this is a fault; inf for a switch


@dataclass(frozen=True)
class Actuator:
    """An output channel. It is held within `low` to `high`, and at `safe` unless the loop runs."""

    low: float
    high: float
    safe: float
    max_rate_per_s: float = inf  # a stop is not slowed by this


class Plant(Protocol):
    """The physics behind simulated channels."""

    def step(self, actuators: Values, step_s: float) -> None:
        """Move on in time, with the actuators at these values."""

    def read(self) -> Values:
        """Return the true value at each sensor, and any others that the log should hold."""
