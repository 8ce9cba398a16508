"""The rig's channels, read and written as one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from railloop.hal.devices import Link
from railloop.hal.samples import ValueSample
from railloop.models.hydraulic.devices import HYDRAULIC_INPUTS
from railloop.runtime.channels.io import ChannelIO, Measured


class Correction(NamedTuple):
    """An input's value is its reading less `zero`, times `span`."""

    zero: float = 0.0
    span: float = 1.0


def column(channel: str) -> str:
    unit = "_pa" if "pressure" in channel else "_m" if channel in ("position", "spool") else ""
    return channel + unit


class HydraulicIO(ChannelIO):
    """The rig's channels with their calibration: the inputs, then the spool, then the valves.

    `extra_overlap_m` is by how much the real spool's overlap exceeds the believed one: lifting, lowering.
    """

    def __init__(
        self,
        channels: Mapping[str, Any],
        links: Sequence[Link] = (),
        corrections: Mapping[str, Correction] | None = None,
        extra_overlap_m: tuple[float, float] = (0.0, 0.0),
    ) -> None:
        outputs = [column(name) for name in channels if name not in HYDRAULIC_INPUTS]
        super().__init__({column(name): channel for name, channel in channels.items()}, outputs, links)
        self.measured_columns = (*map(column, channels), *(f"{name}_at_s" for name in channels))
        self._extra_overlap_m = extra_overlap_m
        self._corrections = [(list(channels).index(name), *it) for name, it in (corrections or {}).items()]

    def estimate(self, samples: Sequence[ValueSample]) -> Measured:
        values: Any
        values, at_s = zip(*samples)  # noqa: B905  # a keyword makes this call slower
        if self._corrections:
            values = list(values)
            for index, zero, span in self._corrections:
                values[index] = (values[index] - zero) * span
        return Measured(values, at_s)

    def write(self, command: Sequence[float]) -> Sequence[float]:
        if spool_m := command[0]:
            extra_m = self._extra_overlap_m[0] if spool_m > 0 else -self._extra_overlap_m[1]
            command = (spool_m + extra_m, *command[1:])
        return super().write(command)
