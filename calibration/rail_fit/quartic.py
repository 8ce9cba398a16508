"""The paper's measure of where a rail is: the peak of a quartic through its crown."""

import numpy as np
from numpy.polynomial import polynomial

from railloop.calibration.rail_fit.head import Head, cell_centres
from railloop.hal.samples import Points

# In head widths. With the shoulders in, a quartic has two humps and its peak jumps between them.
_CROWN = 0.38
_SPIKE = 0.01
_MIN_POINTS = 12


def quartic_peak_m(x_m: Points, z_m: Points, head: Head, roll_rad: float = 0.0) -> float | None:
    """`head` says which points are on the crown and which of them are spikes."""
    across = (x_m.astype(np.float64) - head.centre_m) / head.width_m
    up = (z_m.astype(np.float64) - head.top_m) / head.width_m
    expected = np.interp(across, cell_centres(), head.outline[0]) / head.width_m + roll_rad * across
    on_crown = (np.abs(across) < _CROWN) & (np.abs(up - expected) < _SPIKE)
    if on_crown.sum() < _MIN_POINTS:
        return None
    powers = polynomial.polyvander(across[on_crown], 4)
    quartic = np.linalg.lstsq(powers, up[on_crown])[0]
    turns = polynomial.polyroots(polynomial.polyder(quartic))
    candidates = np.append(turns.real[np.abs(turns.real) < _CROWN], (-_CROWN, _CROWN))
    peak = float(candidates[polynomial.polyval(candidates, quartic).argmax()])
    return head.centre_m + peak * head.width_m if abs(peak) < _CROWN else None
