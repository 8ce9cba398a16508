"""A straight line through samples that arrive one by one."""

from dataclasses import dataclass
from math import inf

from railloop.runtime.core.snapshot import Stateful, state_field

_MIN_SAMPLES = 10  # with fewer, their scatter is a poor guess of the noise


@dataclass
class LineFit(Stateful):
    """A least-squares fit of y on x, from running sums."""

    count: int = state_field("count", 0)
    sum_x: float = state_field("sum_x", 0.0)
    sum_y: float = state_field("sum_y", 0.0)
    sum_xx: float = state_field("sum_xx", 0.0)
    sum_xy: float = state_field("sum_xy", 0.0)
    sum_yy: float = state_field("sum_yy", 0.0)

    def add(self, x: float, y: float) -> None:
        self.count += 1
        self.sum_x += x
        self.sum_y += y
        self.sum_xx += x * x
        self.sum_xy += x * y
        self.sum_yy += y * y

    def slope(self) -> tuple[float, float]:
        """Return the slope and its variance, which is infinite while the slope is unknown."""
        count = self.count
        if count < _MIN_SAMPLES or (spread_xx := self.sum_xx - self.sum_x * self.sum_x / count) <= 0:
            return 0.0, inf
        spread_xy = self.sum_xy - self.sum_x * self.sum_y / count
        slope = spread_xy / spread_xx
        residual = self.sum_yy - self.sum_y * self.sum_y / count - slope * spread_xy
        return slope, max(residual, 0.0) / (count - 2) / spread_xx
