"""The rig's channels, read and written as one."""

from collections.abc import Mapping, Sequence
from math import inf, nan
from typing import Any, NamedTuple

from railloop.hal.devices import Input, Link, Output
from railloop.hal.samples import ValueSample
from railloop.models.hydraulic.devices import HYDRAULIC_INPUTS

_NOTHING = ValueSample(nan, -inf)


class Measured(NamedTuple):
    """For each channel: the inputs, and then what the outputs confirm. Valves come last."""

    values: Sequence[float]
    at_s: Sequence[float]


class Correction(NamedTuple):
    """An input's value is its reading less `zero`, times `span`."""

    zero: float = 0.0
    span: float = 1.0


def column(channel: str) -> str:
    unit = "_pa" if "pressure" in channel else "_m" if channel in ("position", "spool") else ""
    return channel + unit


class HydraulicIO:
    """A command has a value for each output, and then 1 if they are to be armed.

    `extra_overlap_m` is by how much the real spool's overlap exceeds the believed one: lifting, lowering.
    """

    def __init__(
        self,
        channels: Mapping[str, Any],
        links: Sequence[Link] = (),
        corrections: Mapping[str, Correction] | None = None,
        extra_overlap_m: tuple[float, float] = (0.0, 0.0),
    ) -> None:
        names = list(channels)
        self.links = links
        self._extra_overlap_m = extra_overlap_m
        outputs = [name for name in names if name not in HYDRAULIC_INPUTS]
        self.measured_columns = (*map(column, names), *(f"{name}_at_s" for name in names))
        self.command_columns = (*map(column, outputs), "arm")
        readable: list[Input] = list(channels.values())
        self._reads = [channel.read for channel in readable]
        self._outputs: list[Output] = [channels[name] for name in outputs]
        self._writes = list(enumerate(output.write for output in self._outputs))
        self._corrections = [(names.index(name), *each) for name, each in (corrections or {}).items()]
        self._samples = [_NOTHING] * len(names)

    def read(self) -> Measured:
        self._samples = [read() or _NOTHING for read in self._reads]
        return self.reread()

    def reread(self) -> Measured:
        values: Any
        values, at_s = zip(*self._samples)  # noqa: B905  # a keyword makes this call slower
        if self._corrections:
            values = list(values)
            for index, zero, span in self._corrections:
                values[index] = (values[index] - zero) * span
        return Measured(values, at_s)

    def write(self, command: Sequence[float]) -> Sequence[float]:
        sent = [*command]
        if spool_m := sent[0]:
            sent[0] += self._extra_overlap_m[0] if spool_m > 0 else -self._extra_overlap_m[1]
        for index, write in self._writes:  # no rehearsal warms this, and so `zip` would cost more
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
