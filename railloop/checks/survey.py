"""Ticks the devices for a moment with the drives off, and keeps what they said."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import ceil
from typing import Any

from railloop.devices.opened import Devices
from railloop.hal.devices import DriveMode
from railloop.hal.samples import Scan
from railloop.runtime.core.scheduler import Scheduler

_SETTLING_S = 0.05  # a drive's first answer follows the first tick


@dataclass
class Survey:
    """The samples and timing of a short run with the drives off."""

    samples: dict[str, list[Any]]  # one for each tick, or None
    times_s: list[float] = field(default_factory=list)
    rates_hz: dict[str, float] = field(default_factory=dict)
    missed_ticks: int = 0
    busy_s: list[float] = field(default_factory=list)  # processor time in each period

    def ages_s(self, name: str) -> list[float]:
        pairs = zip(self.times_s, self.samples[name], strict=True)
        return [
            max(0.0, time_s - sample.measured_at_s) if sample else float("inf") for time_s, sample in pairs
        ]


def survey(
    devices: Devices, opened: Mapping[str, Any], roles: Mapping[str, tuple[str, ...]], ticks: int
) -> Survey:
    clock, links = devices.host.clock, list(devices.host.links.values())
    scheduler, result, tick = (
        Scheduler(clock, devices.host.tick_s, links),
        Survey({name: [] for name in opened}),
        -1,
    )

    def prepare(tick: int) -> None:
        if devices.world:
            devices.world.advance_to(tick, scheduler.deadline_s(tick))

    def counts() -> dict[str, int]:
        return {name: device.counts["samples"] for name, device in devices.real.items()}

    before = counts()
    for index in range(-ceil(_SETTLING_S / devices.host.tick_s), ticks):
        tick = scheduler.wait(tick + 1, prepare, lambda: None)
        now_s, samples = clock.now_s(), {name: device.read() for name, device in opened.items()}
        for name, device in opened.items():
            if "drive" in roles[name]:
                device.write(0.0, DriveMode.OFF)
        for link in links:
            link.flush()
        if index == 0:
            before = counts()
        if index >= 0:
            result.times_s.append(now_s)
            result.busy_s.append(scheduler.busy_s)
            for name, sample in samples.items():
                kept = (
                    Scan(sample.x_m.copy(), sample.z_m.copy(), sample[2])
                    if isinstance(sample, Scan)
                    else sample
                )
                result.samples[name].append(kept)
    elapsed_s = result.times_s[-1] - result.times_s[0]
    result.rates_hz = {name: (count - before[name]) / elapsed_s for name, count in counts().items()}
    result.missed_ticks = scheduler.overruns
    return result
