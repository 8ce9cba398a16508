"""What a live page shows beyond a tick's values. It is taken between ticks, and its size is bounded."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from railloop.devices.opened import Devices
from railloop.hal.samples import Scan
from railloop.plugin.factory import LoopFactory
from railloop.runtime.core.control.feed import as_text
from railloop.runtime.monitors.monitor import Findings

_MAX_SCAN_POINTS = 400
_NEWEST_FINDINGS = 5  # of each list


class LiveSnapshot:
    """Returns the newest scans and fits, the devices' health and the monitors' findings."""

    def __init__(
        self,
        factory: LoopFactory[Any],
        io: Any,
        devices: Devices,
        findings: Callable[[], Mapping[str, Findings]],
    ) -> None:
        self._factory, self._io, self._devices, self._findings = factory, io, devices, findings

    def __call__(self) -> dict[str, Any]:
        return {
            "scans": [scan and _thinned(scan) for scan in self._factory.scans(self._io)],
            "fits": self._factory.rail_fits(self._io),
            "samples": {name: device.counts["samples"] for name, device in self._devices.real.items()},
            "problems": self._devices.problem_of_each(),
            "monitors": {name: _newest(found) for name, found in self._findings().items()},
        }


def _thinned(scan: Scan) -> str:
    """All x and then all z, as 32-bit floats."""
    stride = (len(scan.x_m) - 1) // _MAX_SCAN_POINTS + 1 or 1
    return as_text(np.array([scan.x_m[::stride], scan.z_m[::stride]], "<f4").tobytes())


def _newest(found: Findings) -> Findings:
    return {key: each[-_NEWEST_FINDINGS:] if isinstance(each, list) else each for key, each in found.items()}
