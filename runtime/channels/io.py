"""A loop's channels, read and written as one."""

from collections.abc import Mapping, Sequence
from math import inf, nan
from typing import Any, NamedTuple

from railloop.hal.devices import Link, Output
from railloop.hal.samples import ValueSample

_NO_SAMPLE = ValueSample(nan, -inf)


class Measured(NamedTuple):
    """Each channel's newest value and its time stamp. An output's value is what its device confirms."""

    values: Sequence[float]
    at_s: Sequence[float]


class ChannelIO:
    """A `LoopIO` over inputs and outputs. A command has a value for each output, then 1 to arm them."""

    def __init__(self, channels: Mapping[str, Any], outputs: Sequence[str], links: Sequence[Link]) -> None:
        self.links = links
        self.measured_columns = (*channels, *(f"{name}_at_s" for name in channels))
        self.command_columns = (*outputs, "arm")
        self._reads = [channel.read for channel in channels.values()]
        self._outputs: list[Output] = [channels[name] for name in outputs]
        self._writes = list(enumerate(output.write for output in self._outputs))

    def read(self) -> Sequence[ValueSample]:
        return [read() or _NO_SAMPLE for read in self._reads]

    def estimate(self, samples: Sequence[ValueSample]) -> Measured:
        return Measured(*zip(*samples, strict=False))

    def write(self, command: Sequence[float]) -> Sequence[float]:
        sent = [*command]
        for index, write in self._writes:  # the warm-up never runs this, and a cold `zip` costs more
            sent[index] = write(sent[index])
        if command[-1]:
            for output in self._outputs:
                output.arm()
        for link in self.links:
            link.flush()
        return sent

    def make_safe(self) -> None:
        for output in self._outputs:
            output.write(None)
        for link in self.links:
            link.flush()

    def flatten(self, measured: Measured) -> list[float]:
        return [*measured.values, *measured.at_s]
