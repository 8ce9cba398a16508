"""Keeps a machine's devices ticking through a calibration, whatever is being waited for."""

from collections.abc import Callable, Iterable
from math import inf
from typing import Any

from railloop.calibration.record import CalibrationError
from railloop.devices.opened import Devices
from railloop.runtime.core.scheduler import Scheduler
from railloop.sim_hal.emulators.remote import Remote


class Ticking:
    """The base of a calibration session. It ticks the devices while a step waits."""

    def __init__(
        self, devices: Devices, remote: Remote | None, names: Iterable[str], max_age_s: float
    ) -> None:
        self.devices, self.remote, self._max_age_s = devices, remote, max_age_s
        self._opened = {name: devices[name] for name in names}
        if remote:  # only now that the devices are ours, and not a loop's
            remote.send("put_back")
        self._links, self._clock = list(devices.host.links.values()), devices.host.clock
        self._scheduler, self._tick = Scheduler(self._clock, devices.host.tick_s, self._links), -1
        self.now_s = self._clock.now_s()
        self.samples: dict[str, Any] = dict.fromkeys(self._opened)

    def tick(self) -> None:
        """Call `_read`, write a command and call `_flush`. Unless told otherwise, it moves nothing."""
        raise NotImplementedError

    def ticks_in(self, duration_s: float) -> int:
        return max(round(duration_s / self.devices.host.tick_s), 1)

    def wait_for(self, done: Callable[[], object], timeout_s: float = inf, **command: Any) -> bool:
        deadline_s = self._clock.now_s() + timeout_s
        while self.now_s < deadline_s:
            self.tick(**command)
            if done():
                return True
        return False

    def pause(self, duration_s: float) -> None:
        self.wait_for(lambda: False, duration_s)

    def is_fresh(self, name: str) -> bool:
        sample = self.samples[name]
        return sample is not None and self.now_s - sample.measured_at_s <= self._max_age_s

    def failure(self, name: str, what: str) -> CalibrationError:
        problem = getattr(self._opened[name], "problem", None)
        return CalibrationError(f"{name} {what}. {problem or '`railloop check` may show why.'}")

    def _read(self) -> None:
        self._tick = self._scheduler.wait(self._tick + 1, self._advance_world, lambda: None)
        self.now_s = self._clock.now_s()
        self.samples = {name: device.read() for name, device in self._opened.items()}

    def _flush(self) -> None:
        for link in self._links:
            link.flush()

    def _advance_world(self, tick: int) -> None:
        if self.devices.world:
            self.devices.world.advance_to(tick, self._scheduler.deadline_s(tick))
