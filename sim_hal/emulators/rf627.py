import struct

import numpy as np

from railloop.hal.samples import Scan
from railloop.sim_hal.emulators.udp_profiler import UdpProfilerEmulator

_HEADER = struct.Struct("<BBHIQBBBBIIHHH10xIIIIBHB")
_DIVISOR = 16384
_EXPOSURE_NS, _LASER_LEVEL = 107_000, 42


class Rf627Emulator(UdpProfilerEmulator):
    """Emulates a RIFTEK RF627 that streams calibrated profiles in protocol 1.0."""

    rate_hz = 485.0

    def _encode(self, scan: Scan, clock_ns: int) -> bytes:
        # A model that suits the rail: as wide as the scan and twice as deep, the crown a quarter way in.
        x_range_mm = max(1, round(1e3 * float(scan.x_m[-1] - scan.x_m[0])))
        z_range_mm = 2 * x_range_mm
        x = np.rint(scan.x_m * (1e3 * _DIVISOR / x_range_mm))
        z = np.rint(scan.z_m * (self._up * 1e3 * _DIVISOR / z_range_mm) + (0.5 + self._up / 4) * _DIVISOR)
        seen = (np.abs(x) < 1 << 15) & (z > 0) & (z <= _DIVISOR)
        points = np.zeros((len(x), 2), "<i2")
        points[:, 0], points[:, 1] = np.where(seen, x, 0), np.where(seen, z, 0)
        header = _HEADER.pack(
            *(0x11, 0, 627, self._serial, clock_ns, 1, 0, 48, _HEADER.size, self._counter, self._counter),
            *(z_range_mm, x_range_mm, _DIVISOR, 0, _EXPOSURE_NS, _LASER_LEVEL, 0, 0, points.nbytes, 4),
        )
        return header + points.tobytes()
