"""Finds the rail head in one scan, at any size, and smooths its outline."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from railloop.hal.samples import Points
from railloop.models.kernel import Floats

OUTLINE_CELLS = 512
MIN_HEAD_POINTS = 24

# Shares of the head's width. The outline ends where a UIC60's shoulders slope at 63°:
# a profiler gets little light back from anything steeper.
_OUTLINE_DEPTH = 0.135
_MIN_SHOULDER_DEPTH = 0.04
_SPIKE = 0.01
_MAX_GAP = 0.04
_SPLINE_SPANS = 22


class Head(NamedTuple):
    """The top of a rail head, from shoulder to shoulder."""

    centre_m: float
    top_m: float
    width_m: float
    # Rows: height above the top, slope, and weight (0 where unknown). One column for each cell across.
    outline: Points


def cell_centres() -> Floats:
    """Where the outline's cells lie, in head widths from the centre."""
    return (np.arange(OUTLINE_CELLS, dtype=np.float64) + 0.5) / OUTLINE_CELLS - 0.5


def find_head(x_m: Points, z_m: Points) -> Head | None:
    """The highest thing in view, if it falls away on both sides as a head does."""
    seen = np.isfinite(x_m) & np.isfinite(z_m)
    x, z = x_m[seen].astype(np.float64), z_m[seen].astype(np.float64)
    if x.size < MIN_HEAD_POINTS:
        return None
    despiked = np.median(sliding_window_view(np.pad(z, 3, mode="edge"), 7), axis=1)
    span = _head_span(x, despiked)
    if span is None:
        return None
    x, z, despiked = x[span], z[span], despiked[span]
    centre_m, width_m = (x[0] + x[-1]) / 2, x[-1] - x[0]
    across = (x - centre_m) / width_m
    height, slope = _smooth(across, z / width_m, despiked / width_m)
    top = height.max()
    if top - max(height[0], height[-1]) < _MIN_SHOULDER_DEPTH:
        return None
    # Steep points tell most about the offset, but a small error in x moves them far in z.
    weight = 1 / np.sqrt(1 + slope**2 / 2)
    weight[np.diff(across)[np.searchsorted(across, cell_centres()) - 1] > 2 * _MAX_GAP] = 0.0
    weight[0] = 0.0  # the match sends every point beside the head here
    outline = np.array([(height - top) * width_m, slope, weight], dtype=np.float32)
    return Head(float(centre_m), float(top * width_m), float(width_m), outline)


def _head_span(x_m: Floats, z_m: Floats) -> slice | None:
    """Lower a level from the top until the part above it has a head's proportions."""
    # Several points must agree on the top: a glint is higher, but narrow.
    run = MIN_HEAD_POINTS // 2
    peak = int(sliding_window_view(z_m, run).min(axis=1).argmax()) + run // 2
    top_m = np.median(z_m[peak - run // 2 : peak + run // 2])
    left_depth_m = np.maximum.accumulate(top_m - z_m[peak::-1])
    right_depth_m = np.maximum.accumulate(top_m - z_m[peak:])
    depths_m = np.geomspace(1e-3, 1, 400) * _OUTLINE_DEPTH * max(x_m[-1] - x_m[0], 1e-9)
    first = peak - np.maximum(np.searchsorted(left_depth_m, depths_m) - 1, 0)
    last = peak + np.maximum(np.searchsorted(right_depth_m, depths_m) - 1, 0)
    widths_m = x_m[last] - x_m[first]
    found = (
        (depths_m >= 0.999 * _OUTLINE_DEPTH * widths_m) & (last - first >= MIN_HEAD_POINTS) & (widths_m > 0)
    )
    level = found.argmax()
    return slice(first[level], last[level] + 1) if found[level] else None


def _smooth(across: Floats, height: Floats, despiked: Floats) -> tuple[Floats, Floats]:
    """Height and slope in each cell, from a spline that leaves spikes out. All in head widths."""
    basis = _spline_basis(across)
    roughness = np.diff(np.eye(basis.shape[1]), 3, axis=0)
    stiffness = 1e-3 * roughness.T @ roughness  # only enough to bridge gaps
    # The running median flattens a steep end, so start from it and then refit to the raw points.
    knots = np.linalg.lstsq(basis.T @ basis + 1e3 * stiffness, basis.T @ despiked)[0]
    for limit in (4 * _SPIKE, 2 * _SPIKE, _SPIKE, _SPIKE, _SPIKE):
        weighted = basis.T * np.maximum(1 - ((height - basis @ knots) / limit) ** 2, 0.0) ** 2
        knots = np.linalg.lstsq(weighted @ basis + stiffness, weighted @ height)[0]
    outline = _spline_basis(cell_centres()) @ knots
    return outline, np.gradient(outline, 1 / OUTLINE_CELLS)


def _spline_basis(across: Floats) -> Floats:
    """Cubic B-splines, closer together toward the shoulders, where the head curves most."""
    stretched = np.arcsin(1.92 * across) / np.arcsin(0.96)
    distance = np.abs((stretched[:, None] + 1) / 2 * _SPLINE_SPANS - np.arange(-1, _SPLINE_SPANS + 2))
    outer, inner = np.maximum(2 - distance, 0.0), np.maximum(1 - distance, 0.0)
    basis: Floats = (outer * outer * outer - 4 * inner * inner * inner) / 6
    return basis
