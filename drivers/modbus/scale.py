from math import isnan, nan

from railloop.drivers.modbus.settings import Channel

_OVER_RANGE = 0.05  # of the span; some terminals read a little beyond their ends


class Scale:
    """Converts between a terminal's 16-bit words and SI values. A digital channel has the range 0 to 1."""

    def __init__(self, channel: Channel) -> None:
        self._low, self._high = channel.counts or (0, 1)
        self._origin, end = channel.range or ((1.0, 0.0) if channel.inverted else (0.0, 1.0))
        self._step = (end - self._origin) / (self._high - self._low)
        self._sign_bit = 0x8000 if self._high <= 0x7FFF else 0
        self._status_bits = channel.broken_wire == "status_bits"
        margin = _OVER_RANGE * (self._high - self._low)
        self._lowest = self._low + 1 if channel.broken_wire == "lowest_count" else self._low - margin
        self._highest = self._high + margin
        self._safe = channel.safe or 0.0
        self.bit_values = self.value(0), self.value(1)

    def value(self, word: int) -> float:
        """Return NaN for an invalid signal."""
        if self._status_bits:
            if word & 3:
                return nan
            word &= 0xFFF8
        count = word - 2 * (word & self._sign_bit)
        return (
            self._origin + (count - self._low) * self._step if self._lowest <= count <= self._highest else nan
        )

    def word(self, value: float | None) -> int:
        """Clamp to the range. None and NaN give the safe value."""
        if value is None or isnan(value):
            value = self._safe
        count = min(max(self._low + (value - self._origin) / self._step, self._low), self._high)
        return round(count) & 0xFFFF
