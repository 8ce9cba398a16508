from math import isnan
from typing import Any

from railloop.drivers.modbus.settings import Channel
from railloop.sim_hal.emulators.modbus.device import ModbusDevice

_UNDER_RANGE, _OVER_RANGE = 0x0003, 0x7FFB


class IoTerminal:
    """Connects one place in an emulated coupler's image to a channel of the physics model."""

    def __init__(self, channel: Channel, source: Any, device: ModbusDevice) -> None:
        self._channel, self._source, self._index = channel, source, channel.index
        self._image: list[int] = getattr(device, f"{channel.kind}s")
        self._counts, self._range = channel.counts or [0, 1], channel.range or [0.0, 1.0]
        self.service = self._measure if "input" in channel.kind else self._drive

    def _measure(self) -> None:
        sample = self._source.read()
        self._image[self._index] = self._word(sample.value if sample else float("nan"))

    def _word(self, value: float) -> int:
        (low, high), (start, end), channel = self._counts, self._range, self._channel
        share = (value - start) / (end - start)
        if channel.broken_wire == "status_bits":
            if not -0.02 < share < 1.02:
                return _OVER_RANGE if share > 1 else _UNDER_RANGE
            return round((low + min(max(share, 0.0), 1.0) * (high - low)) / 8) * 8 & 0xFFFF
        if isnan(share):  # no current flows
            return 0
        share = 1 - share if channel.inverted else share
        return round(low + min(max(share, 0.0), 1.0) * (high - low)) & 0xFFFF

    def _drive(self) -> None:
        (low, high), (start, end), word = self._counts, self._range, self._image[self._index]
        count = word - 0x10000 if word > 0x7FFF >= high else word
        self._source.write(start + (min(max(count, low), high) - low) / (high - low) * (end - start))
