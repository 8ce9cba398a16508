"""One tick's readings, after the rail fit."""

from collections.abc import Sequence
from math import inf, nan
from typing import NamedTuple

from railloop.models.steering.devices import PROFILERS, WHEELS


class Measured(NamedTuple):
    """Four values each. A device that has never answered has NaN, stamped at minus infinity."""

    rail_offset_m: Sequence[float]  # NaN where the scan shows no rail
    fit_quality: Sequence[float]
    scan_at_s: Sequence[float]
    angle_rad: Sequence[float]
    angle_at_s: Sequence[float]
    torque_nm: Sequence[float]
    drive_enabled: Sequence[float]
    drive_faulted: Sequence[float]
    emergency_stop: Sequence[float]
    drive_at_s: Sequence[float]


NO_SAMPLES = Measured(*((value,) * 4 for value in (nan, 0.0, -inf, nan, -inf, nan, 0.0, 0.0, 0.0, -inf)))
COLUMNS = tuple(
    f"{device}_{name}"
    for index, name in enumerate(Measured._fields)
    for device in (PROFILERS if index < 3 else WHEELS)
)
