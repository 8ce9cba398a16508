"""Turns a checked packet's points into a scan's arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from railloop.hal.samples import Points, Scan
from railloop.models.kernel import kernel

Bytes = NDArray[np.uint8]
_FARTHEST_M = 1e6  # keeps sums finite
_NOMINAL_PITCH_M = 1e-4  # where too few points are seen to tell
_KEYENCE_LAST_MARKER = -524285


@kernel
def _insertion_sort(x: Points, z: Points, gap: int, moves: int) -> bool:
    """Tell whether it finished within about this many moves."""
    for index in range(gap, len(x)):
        if x[index - gap] > x[index]:
            here_x, here_z, place = x[index], z[index], index
            while place >= gap and x[place - gap] > here_x:
                x[place], z[place] = x[place - gap], z[place - gap]
                place -= gap
                moves -= 1
            x[place], z[place] = here_x, here_z
            if moves < 0:
                return False
    return True


@kernel
def _fill_gaps(x: Points, z: Points) -> None:
    """Space the missing points evenly between their neighbours. The first and the last are not missing."""
    missing = 0
    for index in range(len(z)):  # this loop vectorises, and the next cannot
        missing += np.isnan(z[index])
    seen = 0
    for index in range(1, len(z) if missing else 0):
        if not np.isnan(z[index]):
            for gap in range(seen + 1, index):
                x[gap] = x[seen] + (x[index] - x[seen]) * (gap - seen) / (index - seen)
            seen = index


@kernel
def _arrange(x: Points, z: Points) -> None:
    """Give each missing point an x between its neighbours', and put all in order of rising x."""
    count = len(x)
    first, last = 0, count - 1
    while first < last and np.isnan(z[first]):
        first += 1
    while first < last and np.isnan(z[last]):
        last -= 1
    if np.isnan(z[first]):
        x[first] = count / 2 * _NOMINAL_PITCH_M
    if x[first] > x[last]:
        for index in range(count // 2):
            other = count - 1 - index
            x[index], x[other], z[index], z[other] = x[other], x[index], z[other], z[index]
        first, last = count - 1 - last, count - 1 - first
    pitch = (x[last] - x[first]) / (last - first) if last > first else _NOMINAL_PITCH_M
    for index in range(first):
        x[index] = x[first] - (first - index) * pitch
    for index in range(last + 1, count):
        x[index] = x[last] + (index - last) * pitch
    _fill_gaps(x[first : last + 1], z[first : last + 1])
    falls = 0
    for index in range(count - 1):
        falls += x[index] > x[index + 1]
    # Points swap places near steep edges. Shell's gaps bound the work on a scan in no order at all.
    if falls and not _insertion_sort(x, z, 1, 16 * count):
        for gap in (701, 301, 132, 57, 23, 10, 4, 1):
            _insertion_sort(x, z, gap, count * count)


@kernel
def rf627(
    data: Bytes, x: Points, z: Points, up: float, start: int, count: int, x_mm: float, z_mm: float
) -> None:
    words = data[start : start + 4 * count].view(np.uint32)
    x_m, z_m = np.float32(x_mm * 1e-3), np.float32(up * z_mm * 1e-3)
    for index in range(count):
        raw_z = np.int32(words[index] >> 16)
        x[index] = np.float32(np.int16(words[index])) * x_m
        z[index] = np.float32(raw_z) * z_m if raw_z else np.float32(np.nan)
    _arrange(x, z)


@kernel
def plain(data: Bytes, x: Points, z: Points, up: float, start: int, count: int) -> None:
    pairs = data[start : start + 8 * count].view(np.float32)
    for index in range(count):
        across, height = pairs[2 * index], pairs[2 * index + 1]
        x[index] = across
        z[index] = up * height if abs(across) < _FARTHEST_M and abs(height) < _FARTHEST_M else np.nan
    _arrange(x, z)


@kernel
def keyence(
    data: Bytes, x: Points, z: Points, up: float, start: int, count: int, first: int, step: int, unit: int
) -> None:
    for index in range(count):
        at = start + 5 * index // 2
        bits = np.int64(data[at]) | np.int64(data[at + 1]) << 8 | np.int64(data[at + 2]) << 16
        value = ((bits >> 4 * (index & 1) & 0xFFFFF) ^ 0x80000) - 0x80000
        x[index] = (first + index * step) * 1e-8
        z[index] = up * value * unit * 1e-8 if value > _KEYENCE_LAST_MARKER else np.nan
    _arrange(x, z)


class Decoder:
    """Decodes packets into reused arrays, with a kernel above. A layout is its arguments from `start` on."""

    def __init__(self, decode: Callable[..., None], z_grows: str, sample_layout: tuple[Any, ...]) -> None:
        self._decode, self._up = decode, 1.0 if z_grows == "up" else -1.0
        self._x = self._z = np.empty(0, np.float32)
        self.scan(np.zeros(64, np.uint8), sample_layout, 0.0)  # compiles

    def scan(self, data: Bytes, layout: tuple[Any, ...], measured_at_s: float) -> Scan:
        if layout[1] != len(self._x):
            self._x, self._z = np.empty((2, layout[1]), np.float32)
        self._decode(data, self._x, self._z, self._up, *layout)
        return tuple.__new__(Scan, (self._x, self._z, measured_at_s))  # Scan(...) takes twice as long
