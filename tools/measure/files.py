"""A saved scan, from a table or a captured RF627 packet."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from railloop.drivers.profilers.rf627_codec import decode_packet, is_packet
from railloop.formats.table import file_content, read_columns
from railloop.formats.table_header import MILLIMETRES, Column
from railloop.hal.errors import InputError
from railloop.hal.samples import Points
from railloop.models.kernel import Floats

_COLUMNS = (
    Column("lateral position", ("x", "lateral", "across", "y", "position"), MILLIMETRES),
    Column("height", ("z", "height", "vertical", "y", "h"), MILLIMETRES),
)
_FARTHEST_MM = 1e6
_MAX_FITTED_POINTS = 4096


class SavedScan(NamedTuple):
    """A scan from a file: its valid points, as decoded, in order of rising x."""

    path: Path
    x_mm: Floats
    z_mm: Floats
    # A scanner's z is usually its distance, but may be a height. The likelier comes first.
    z_may_grow: tuple[str, ...]

    def points(self, z_grows: str) -> tuple[Points, Points]:
        """In metres and upright. A denser scan than any profiler's is thinned to medians of neighbours."""
        points_mm = np.array([self.x_mm, self.z_mm if z_grows == "up" else -self.z_mm])
        if (group := -(-self.x_mm.size // _MAX_FITTED_POINTS)) > 1:
            whole = self.x_mm.size // group * group
            points_mm = np.median(points_mm[:, :whole].reshape(2, -1, group), axis=2)
        x_m, z_m = (points_mm / 1e3).astype(np.float32)
        return x_m, z_m


def read_scan(path: Path) -> SavedScan:
    content = file_content(path, "Give a table or an RF627 packet.")
    packet = is_packet(content)
    try:
        x_mm, z_mm = decode_packet(content) if packet else read_columns(content, str(path), _COLUMNS)
    except ValueError as error:
        raise InputError(f"{path}: {error}. Give one whole packet in each file.") from error
    valid = np.isfinite(x_mm) & np.isfinite(z_mm)
    x_mm, z_mm = x_mm[valid], z_mm[valid]
    if (largest_mm := np.abs([x_mm, z_mm]).max(initial=0.0)) > _FARTHEST_MM:
        raise InputError(f"{path}: {largest_mm:g} mm is no point of a scan. Leave missing points blank.")
    order = np.lexsort((z_mm, x_mm))
    return SavedScan(path, x_mm[order], z_mm[order], ("down", "up") if packet else ("up",))
