"""Aligns a rail head's outline with a scan, by robust Gauss-Newton steps in offset, height and roll."""

import math
from typing import Any

import numpy as np

from railloop.calibration.rail_fit.head import MIN_HEAD_POINTS, OUTLINE_CELLS
from railloop.hal.samples import Points
from railloop.models.kernel import kernel, vectorised_kernel

# Position of the head's centre, quality, height of its top, roll. Quality 0 means no match.
Match = tuple[float, float, float, float]
NO_MATCH = (0.0, 0.0, 0.0, 0.0)

CAPTURE = 0.05  # in head widths: how wrong a first guess may be
_SHOULDER = 0.37  # in head widths from the centre: where a shoulder begins
_MAX_STEPS = 8
_MAX_ROLL_RAD = 0.1
_USUAL_ROLL_RAD = 0.006
_MIN_COVERAGE = 0.55  # of the head's width
_MAX_DISAGREEMENT = 0.35  # of the points on the head, and on each shoulder
_MIN_QUALITY = 0.33

f32: Any = np.float32


@kernel
def count_below(x_m: Points, limit_m: float) -> int:
    low, size = 0, x_m.size
    while size > 1:
        half = size // 2
        low += half * (x_m[low + half] < limit_m)
        size -= half
    return low + (size > 0 and x_m[low] < limit_m)


@vectorised_kernel
def step(
    x_m: Points,
    z_m: Points,
    outline: Points,
    width_m: float,
    pose: tuple[float, float, float],
    limit_m: float,
) -> tuple[float, float, float, float, float, float, float]:
    """One pass over the head's points, in float32 and without branches so that it vectorises.

    Returns the steps across, up and in roll; the leverage, which is the mean squared slope that height and
    roll cannot explain; the mean weight; the worst disagreement; and the misfit of the shape.
    """
    zero, one = f32(0), f32(1)
    centre, top, sine, cosine = f32(pose[0]), f32(pose[1]), f32(pose[2]), f32(1 - pose[2] ** 2 / 2)
    per_cell, cell_m, per_limit = f32(OUTLINE_CELLS / width_m), f32(width_m / OUTLINE_CELLS), f32(1 / limit_m)
    shoulder = f32(_SHOULDER * width_m)
    aa = ab = ac = bb = bc = cc = ar = br = cr = zero  # normal equations: a across, b up, c roll
    seen = agreed = left = left_agreed = right = right_agreed = lagged = previous = zero
    for i in range(x_m.size):
        across = cosine * (x_m[i] - centre) + sine * (z_m[i] - top)
        up = cosine * (z_m[i] - top) - sine * (x_m[i] - centre)
        position = across * per_cell + f32(OUTLINE_CELLS / 2)
        inside = (position > zero) & (position < f32(OUTLINE_CELLS))  # false for a missing point
        cell = np.uint32(position if inside else zero)
        across, up = (across if inside else zero), (up if inside else zero)
        slope, b = outline[1, cell], outline[2, cell]
        past_m = across - (f32(cell) - f32(OUTLINE_CELLS / 2 - 0.5)) * cell_m
        residual = b * (up - outline[0, cell] - slope * past_m)
        known = one if b > zero else zero
        closeness = known - (residual * per_limit) * (residual * per_limit)
        weight = closeness * closeness if closeness > zero else zero  # Tukey's biweight
        a, c = -b * slope, b * (across + slope * up)
        wa, wb, wc = weight * a, weight * b, weight * c
        aa, ab, ac, bb, bc, cc = aa + wa * a, ab + wa * b, ac + wa * c, bb + wb * b, bc + wb * c, cc + wc * c
        ar, br, cr = ar + wa * residual, br + wb * residual, cr + wc * residual
        on_left, on_right = (known if across < -shoulder else zero), (known if across > shoulder else zero)
        seen, left, right = seen + known, left + on_left, right + on_right
        agreed += weight
        left_agreed += on_left * weight
        right_agreed += on_right * weight
        # A shape error is correlated between neighbouring points and noise is not, so this sums the first.
        lagged += previous * weight * residual
        previous = weight * residual

    # Eliminate height, then roll. A round head's roll is unobservable, so it is damped.
    aa1, ac1, cc1 = aa - ab * ab / bb, ac - ab * bc / bb, 1.002 * cc - bc * bc / bb
    ar1, cr1 = ar - ab * br / bb, cr - bc * br / bb
    information = aa1 - ac1 * ac1 / cc1
    across_m = (ar1 - ac1 * cr1 / cc1) / information
    roll_rad = (cr1 - ac1 * across_m) / cc1
    up_m = (br - ab * across_m - bc * roll_rad) / bb
    # Allow two outliers on each shoulder, since one at the edge of view may have few points.
    disagreement = max(
        1 - agreed / seen, (left - left_agreed - 2) / (left + 1), (right - right_agreed - 2) / (right + 1)
    )
    coverage = math.sqrt(12 * abs(cc1) / bb) / width_m
    if agreed < MIN_HEAD_POINTS / 2 or not coverage > _MIN_COVERAGE:
        disagreement = 1.0
    misfit_m = math.sqrt(max(lagged / agreed, 0.0))
    return across_m, up_m, roll_rad, information / seen, agreed / seen, disagreement, misfit_m


@kernel
def align(
    x_m: Points,
    z_m: Points,
    outline: Points,
    width_m: float,
    tolerance_m: float,
    full_leverage: float,
    centre_m: float,
    top_m: float,
) -> Match:
    """Refine a first guess. Return NO_MATCH if the result is of low quality."""
    reach_m = (0.5 + CAPTURE) * width_m
    first, end = count_below(x_m, centre_m - reach_m), count_below(x_m, centre_m + reach_m)
    x_m, z_m = x_m[first:end], z_m[first:end]
    roll_rad, limit_m = 0.0, max(CAPTURE * width_m, tolerance_m)
    for _ in range(_MAX_STEPS):
        across_m, up_m, turn_rad, leverage, agreement, disagreement, misfit_m = step(
            x_m, z_m, outline, width_m, (centre_m, top_m, roll_rad), limit_m
        )
        centre_m += across_m - roll_rad * up_m
        top_m += up_m + roll_rad * across_m
        roll_rad += turn_rad
        if not (abs(roll_rad) < _MAX_ROLL_RAD and disagreement < 0.9):
            break
        moved_m = abs(across_m) + abs(up_m) + abs(turn_rad) * width_m / 2
        if limit_m == tolerance_m and moved_m < tolerance_m / 5:
            uncertainty = misfit_m / math.sqrt(leverage) / tolerance_m  # the offset error that it may hide
            share = leverage / full_leverage
            # A worn corner looks like a shift with a roll, so a misfit counts for more with roll.
            worst_uncertainty = uncertainty * max(1.0, abs(roll_rad) / _USUAL_ROLL_RAD)
            quality = agreement * math.sqrt(min(share, 1.0)) / (1 + 4 * uncertainty * uncertainty)
            if not (disagreement < _MAX_DISAGREEMENT and quality > _MIN_QUALITY and worst_uncertainty < 1.0):
                break
            return centre_m, quality, top_m, roll_rad
        limit_m = max(tolerance_m, min(moved_m / 2, limit_m))
    return NO_MATCH
