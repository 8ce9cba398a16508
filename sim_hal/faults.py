"""Scripted faults: what a config asks for, and what each does to a stream of samples."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from math import inf, nan
from typing import Any, Generic, Literal, TypeVar

from pydantic import Field, model_validator

from railloop.models.settings import Settings

MAX_FAULTS = 1000
STREAM_KINDS = ("silent", "frozen", "nan", "spike", "offset", "delay", "drift", "gain")
_SPIKE_S = 0.01
_EPSILON_S = 1e-6  # so that a fault which starts on a tick includes it, whatever the rounding


class Fault(Settings):
    """One scripted fault of a device or of the policy."""

    at_s: float = Field(ge=0, description="from the start of the run")
    for_s: float | None = Field(None, gt=0, description="leave out for a fault that lasts")
    device: str = Field(description="a device's name, or policy")
    kind: Literal[
        "silent",
        "frozen",
        "nan",
        "spike",
        "offset",
        "delay",
        "drift",
        "gain",
        "fault",
        "estop",
        "loss",
        "reorder",
        "garbage",
        "reboot",
    ] = Field(description="what goes wrong; each device takes some of these")
    size_m: float = Field(
        5e-3,
        ge=-1,
        le=1,
        description="of a spike, an offset or a second of drift, at the rail or the wheel's rim",
    )
    size_nm: float = Field(6.0, ge=-1e6, le=1e6, description="of a spike or offset in the policy's torque")
    size: float | None = Field(
        None,
        ge=-1e12,
        le=1e12,
        description="in the device's SI unit, in place of those two: added by a spike or offset, "
        "and by a drift for each second; a gain's factor",
    )
    delay_s: float = Field(0.1, gt=0, le=10, description="of a delay")
    share: float = Field(0.3, gt=0, le=1, description="of the messages that loss, reorder or garbage hits")

    @model_validator(mode="after")
    def _check(self) -> "Fault":
        if self.kind == "gain" and self.size is None:
            raise ValueError("size: missing. Give the gain's factor, such as 0.8")
        return self

    @property
    def length_s(self) -> float:
        """A spike with no length lasts 10 ms. Every other fault with none lasts."""
        return self.for_s or (_SPIKE_S if self.kind == "spike" else inf)

    def is_active(self, time_s: float) -> bool:
        return self.at_s <= time_s + _EPSILON_S < self.at_s + self.length_s

    def error(self, time_s: float, usual: float, value: float) -> float:
        """Return what it adds to a value. `usual` stands in for a missing `size`."""
        size = usual if self.size is None else self.size
        if self.kind in ("spike", "offset"):
            return size
        if self.kind == "drift":
            return size * (time_s - self.at_s)
        if self.kind == "gain":
            return (size - 1) * value
        return nan if self.kind == "nan" else 0.0


def faults_of(faults: Iterable[Fault], *devices: str) -> list[Fault]:
    return [fault for fault in faults if fault.device in devices]


def _restamp(old: Any, new: Any) -> Any:
    return old._replace(measured_at_s=new.measured_at_s)


Sample = TypeVar("Sample")


class FaultyStream(Generic[Sample]):
    """Applies the faults that any stream can have, and leaves the others to `distort`."""

    def __init__(
        self,
        faults: Sequence[Fault],
        tick_s: float,
        distort: Callable[[Sample, Fault, float], Sample],
        restamp: Callable[[Sample, Sample], Sample] = _restamp,
    ) -> None:
        self._faults, self._tick_s, self._distort, self._restamp = faults, tick_s, distort, restamp
        longest_s = max((fault.delay_s for fault in faults if fault.kind == "delay"), default=0.0)
        self._history: deque[Sample] = deque(maxlen=self._ticks_in(longest_s) + 1 if longest_s else 1)
        self._last: Sample | None = None
        self.active: list[Fault] = []

    def snapshot(self) -> tuple[list[Sample], Sample | None]:
        return list(self._history), self._last

    def restore(self, history: Sequence[Sample], last: Sample | None) -> None:
        self._history, self._last = deque(history, self._history.maxlen), last

    def apply(self, sample: Sample, time_s: float) -> Sample | None:
        """Return the newest sample that gets through. It is None while none ever has."""
        self._history.append(sample)
        self.active = [fault for fault in self._faults if fault.is_active(time_s)]
        for fault in self.active:
            if fault.kind == "silent":
                return self._last
            if fault.kind == "frozen":
                sample = self._restamp(self._last or sample, sample)
            elif fault.kind == "delay":
                sample = self._history[max(0, len(self._history) - 1 - self._ticks_in(fault.delay_s))]
            else:
                sample = self._distort(sample, fault, time_s)
        self._last = sample
        return sample

    def _ticks_in(self, delay_s: float) -> int:
        """A sample that is late at all misses its tick."""
        return max(round(delay_s / self._tick_s), 1)
