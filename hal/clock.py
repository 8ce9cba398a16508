"""Time, real or simulated."""

from typing import Protocol

DEFAULT_RATE_HZ = 100.0
MIN_RATE_HZ = 50
MAX_RATE_HZ = 500
KEY_TICK_S = 0.01  # the unit of the config keys that count ticks, at any `rate_hz`


class Clock(Protocol):
    """A source of time that can also wait."""

    paced: bool  # whether waiting takes real time

    def now_s(self) -> float:
        """Return seconds from an arbitrary start. They never run backwards."""

    def sleep_until(self, time_s: float) -> None:
        """Give up the processor until about this time."""

    def spin_until(self, time_s: float) -> float:
        """Keep the processor until this time, and return the time then."""
