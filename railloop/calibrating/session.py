"""Keeps a vehicle's devices ticking through a calibration, whatever is being waited for."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import inf
from typing import Any, TypeVar

import numpy as np

from railloop.calibration.estimates import CalibrationError
from railloop.config import TICK_S
from railloop.devices import Devices
from railloop.hal.devices import DriveMode
from railloop.hal.names import ENCODERS, NAMES, WHEELS
from railloop.hal.samples import Scan
from railloop.models.kernel import Floats
from railloop.runtime.core.scheduler import Scheduler
from railloop.sim_hal.emulators.remote import Remote

NO_TORQUE = (0.0,) * 4
_MAX_AGE_S = 0.05

Result = TypeVar("Result")


class Session:
    """The drives are off except in a tick that says otherwise."""

    def __init__(self, devices: Devices, remote: Remote | None) -> None:
        self.devices, self.remote = devices, remote
        self._opened = {name: devices[name] for name in NAMES}
        self._drives, self._links = list(map(devices.drive, WHEELS)), list(devices.host.links.values())
        self._clock = devices.host.clock
        self._scheduler, self._tick = Scheduler(self._clock, TICK_S, self._links), -1
        self.now_s = self._clock.now_s()
        self.samples: dict[str, Any] = dict.fromkeys(NAMES)

    def tick(self, torques_nm: Sequence[float] = NO_TORQUE, mode: DriveMode = DriveMode.OFF) -> None:
        self._tick = self._scheduler.wait(self._tick + 1, self._advance_world, lambda: None)
        self.now_s = self._clock.now_s()
        self.samples = {name: device.read() for name, device in self._opened.items()}
        for drive, torque_nm in zip(self._drives, torques_nm, strict=True):
            drive.write(torque_nm, mode)
        for link in self._links:
            link.flush()
        if self.remote:
            self.remote.send("drive", *torques_nm, mode)

    def wait_for(
        self, done: Callable[[], object], timeout_s: float = inf, mode: DriveMode = DriveMode.OFF
    ) -> bool:
        deadline_s = self._clock.now_s() + timeout_s
        while self.now_s < deadline_s:
            self.tick(mode=mode)
            if done():
                return True
        return False

    def pause(self, duration_s: float) -> None:
        self.wait_for(lambda: False, duration_s)

    def compute(self, work: Callable[[Any], Result], given: Any) -> Result:
        """Do sums that may outlast a drive's heartbeat timeout."""
        if not self._clock.paced:
            return work(given)
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(work, given)
            self.wait_for(future.done)
            return future.result()

    def is_fresh(self, name: str) -> bool:
        sample = self.samples[name]
        return sample is not None and self.now_s - sample.measured_at_s <= _MAX_AGE_S

    def failure(self, name: str, what: str) -> CalibrationError:
        problem = getattr(self._opened[name], "problem", None)
        return CalibrationError(f"{name} {what}. {problem or '`railloop check` may show why.'}")

    def angles_rad(self) -> Floats:
        return np.array([self.samples[name].angle_rad for name in ENCODERS])

    def kept(self, name: str) -> Any:
        """Return a device's sample in a form that outlives the tick."""
        sample = self.samples[name]
        return Scan(sample.x_m.copy(), sample.z_m.copy(), sample[2]) if isinstance(sample, Scan) else sample

    def record(self, ticks: int) -> dict[str, list[Any]]:
        """Return each sensor's fresh samples over some ticks."""
        found: dict[str, list[Any]] = {name: [] for name in NAMES if name not in WHEELS}
        for _ in range(ticks):
            self.tick()
            for name, samples in found.items():
                if self.is_fresh(name):
                    samples.append(self.kept(name))
        for name, samples in found.items():
            if len(samples) < ticks / 2:
                raise self.failure(name, f"had a fresh sample in only {len(samples)} of {ticks} ticks")
        return found

    def _advance_world(self, tick: int) -> None:
        if self.devices.world:
            self.devices.world.advance_to(tick, self._scheduler.deadline_s(tick))
