"""How far a rail has moved across a profiler's view since a baseline scan."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from railloop.calibration.rail_fit.head import MIN_HEAD_POINTS, Head, cell_centres, find_head
from railloop.calibration.rail_fit.quartic import quartic_peak_m
from railloop.hal.errors import InputError
from railloop.hal.samples import Points
from railloop.models.settings import Settings

_MIN_BASELINE_QUALITY = 0.5


class RailFit(NamedTuple):
    """The rail's position in one scan, relative to the baseline scan."""

    offset_m: float  # toward +x, compared with the baseline
    quality: float  # from 0 to 1
    height_m: float = 0.0  # upward, compared with the baseline
    roll_rad: float = 0.0  # about the top of the head, positive where the +x side has risen


RailFitter = Callable[[Points, Points], RailFit | None]


class RailFitSettings(Settings):
    """How the rail is found in a profiler's scan."""

    method: Literal["match", "quartic"] = Field(
        "match", description="match lays the baseline's head on each scan; quartic is the paper's peak fit"
    )
    shape_tolerance: float = Field(
        0.01,
        ge=0.002,
        le=0.05,
        description="how far a point may lie from the baseline's outline, as a share of the head's width",
    )


def make_rail_fit(baseline_x_m: Points, baseline_z_m: Points, settings: RailFitSettings) -> RailFitter:
    """Return a compiled, stateless function from a scan's x and z to its fit, or None for no rail."""
    x_m, z_m = _as_points(baseline_x_m, baseline_z_m)
    head = find_head(x_m, z_m)
    match = _make_match(x_m, z_m, head, settings.shape_tolerance) if head else None
    if head and match:
        if settings.method == "match":
            return match
        peak_m = quartic_peak_m(x_m, z_m, head)
        if peak_m is not None:
            return _make_quartic(match, head, peak_m, settings.shape_tolerance)
    raise InputError(
        f"The baseline scan shows no usable rail head in its {np.isfinite(z_m).sum()} valid points. "
        "Scan a clean rail again, with z upward, the head the highest thing in view, both its shoulders "
        f"visible and at least {MIN_HEAD_POINTS} points across it."
    )


def crown_position_m(x_m: Points, z_m: Points) -> float | None:
    """The x of the rail's highest point, with no baseline, or None for no rail."""
    x_m, z_m = _as_points(x_m, z_m)
    head = find_head(x_m, z_m)
    if head and _make_match(x_m, z_m, head, RailFitSettings().shape_tolerance):
        return quartic_peak_m(x_m, z_m, head)
    return None


def _as_points(x_m: Points, z_m: Points) -> tuple[Points, Points]:
    x_m, z_m = np.ascontiguousarray(x_m, np.float32), np.ascontiguousarray(z_m, np.float32)
    if x_m.ndim != 1 or x_m.shape != z_m.shape or (np.diff(x_m) < 0).any():
        raise InputError("A scan needs one z for each x, in order of rising x. Sort its points by x.")
    return x_m, z_m


@cache
def _compiled_locate() -> Any:
    """Compile one signature, which also takes read-only arrays, so that no scan compiles in a tick."""
    import numba

    from railloop.calibration.rail_fit.search import locate

    points = numba.types.Array(numba.float32, 1, "C", readonly=True)
    compiled: Any = locate
    compiled.compile((points, points, numba.float32[:, ::1], *[numba.float64] * 6))
    compiled.disable_compile()
    return compiled


def _make_match(x_m: Points, z_m: Points, head: Head, shape_tolerance: float) -> RailFitter | None:
    """None if the baseline does not match its own smoothed outline."""
    from railloop.calibration.rail_fit.align import step  # here, as reading a config must not wait for numba

    outline, width_m = head.outline, head.width_m
    tolerance_m = shape_tolerance * width_m
    depth_m = -0.7 * float(max(outline[0, 0], outline[0, -1]))
    left_m, right_m = (cell_centres()[outline[0] > -depth_m][[0, -1]] * width_m).tolist()
    x_m, z_m = x_m.view(), z_m.view()
    x_m.flags.writeable = z_m.flags.writeable = False  # the types that `step` is compiled for
    leverage = step(x_m, z_m, outline, width_m, (head.centre_m, head.top_m, 0.0), tolerance_m)[3]
    find, new = _compiled_locate(), tuple.__new__
    zero_m, quality, level_m, tilt_rad = find(
        x_m, z_m, outline, width_m, tolerance_m, leverage, depth_m, left_m, right_m
    )
    if quality < _MIN_BASELINE_QUALITY:
        return None

    def match(x_m: Points, z_m: Points) -> RailFit | None:
        centre_m, quality, top_m, roll_rad = find(
            x_m, z_m, outline, width_m, tolerance_m, leverage, depth_m, left_m, right_m
        )
        if quality == 0.0:
            return None
        # RailFit(...) takes twice as long.
        return new(RailFit, (centre_m - zero_m, quality, top_m - level_m, roll_rad - tilt_rad))

    return match


def _make_quartic(
    match: RailFitter, head: Head, baseline_peak_m: float, shape_tolerance: float
) -> RailFitter:
    def quartic(x_m: Points, z_m: Points) -> RailFit | None:
        # A quartic has a peak on almost anything, so the match says whether and where there is a head.
        found = match(x_m, z_m)
        if found is None:
            return None
        moved = head._replace(centre_m=head.centre_m + found.offset_m, top_m=head.top_m + found.height_m)
        peak_m = quartic_peak_m(x_m, z_m, moved, found.roll_rad)
        if peak_m is None:
            return None
        offset_m = peak_m - baseline_peak_m
        uncertainty = (offset_m - found.offset_m) / (shape_tolerance * head.width_m)
        return found._replace(offset_m=offset_m, quality=found.quality / (1 + uncertainty**2))

    return quartic
