"""The full-size vehicle on misaligned track, measured from the centreline.

The track's layout and its alignment error are separate states: a fast vehicle tracks the layout, but
cannot track all of the error. The error is noise with the AAR5 spectrum, which slides under
the vehicle as the curvature does.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre
from scipy.linalg import solve_continuous_lyapunov

from railloop.models.kernel import Floats
from railloop.models.steering import dynamics as d
from railloop.models.vehicle import Vehicle
from railloop.policies.steering import lqg_model as m

# The alignment that the law expects, whatever the track's: class 5.
_ROUGHNESS_M2_RAD_PER_M, _CORNER_RAD_PER_M = 7.62e-6, 0.8245
_LONGEST_M, _SHORTEST_M = 25.0, 3.0
_EDGE_ORDER, _EDGE_RIPPLE = 7, 0.5
_CURVE_TERMS, _SHAPING_STATES, _ALIGNMENT_TERMS = 5, _EDGE_ORDER + 3, 7
# These states follow the curvature's series. The ramps are changes for each metre.
CURVATURE_RAMP = m.SERIES + _CURVE_TERMS
CANT_RAMP = CURVATURE_RAMP + 1
SHAPING = CANT_RAMP + 1  # white noise enters the first
_ALIGNMENT = SHAPING + _SHAPING_STATES
MOVING = _ALIGNMENT + _ALIGNMENT_TERMS
_RAMP_LENGTH = 60.0  # half wheelbases, over which a transition is expected to go on


@dataclass(frozen=True)
class RoughModel:
    """The model with the alignment error among its states, and what the design needs to know of that."""

    tick: m.TickModel
    rail_y: Floats  # from the state to each wheelset's offset from the rail
    roughness: float  # the variance that a metre of travel adds to the first shaping state
    alignment_covariance: Floats  # of the state, with nothing measured


def rough_model(vehicle: Vehicle, speeds_m_per_s: Floats, tick_s: float, *, centreline: bool) -> RoughModel:
    size = MOVING + m.command_states(vehicle, tick_s)
    inputs, measurement, curve_slide = m.track_terms(vehicle, _CURVE_TERMS, size)
    arm_m, reach_m, state = vehicle.half_wheelbase_m, vehicle.profiler_spacing_m / 2, np.eye(size)

    def alignment(ahead_m: float) -> Floats:
        return np.asarray(legendre.legval(-ahead_m / (arm_m + reach_m), state[_ALIGNMENT:MOVING]))

    for axle, axle_m in enumerate((arm_m, -arm_m)):
        inputs[axle * d.AXLE_INPUTS + d.ALIGNMENT] = alignment(axle_m)
        pose = slice(3 * axle, 3 * axle + 2)
        if centreline:
            measurement[pose] = state[[m.AXLE_Y[axle], m.AXLE_YAW[axle]]]
        else:
            lead, trail = alignment(axle_m + reach_m), alignment(axle_m - reach_m)
            measurement[pose] -= (lead + trail) / 2, (lead - trail) / (2 * reach_m)

    slide = np.zeros((MOVING, MOVING))
    slide[m.SERIES : CURVATURE_RAMP, m.CURVATURE_AHEAD : CURVATURE_RAMP] = curve_slide
    ramps = [CURVATURE_RAMP, CANT_RAMP]
    slide[[m.CURVATURE_AHEAD, m.CANT], ramps] = 1.0
    slide[ramps, ramps] = -1 / (_RAMP_LENGTH * arm_m)
    shaping, output = _shaping_filter()
    delay = m.delay_line(_ALIGNMENT_TERMS, 2 * (arm_m + reach_m))
    slide[SHAPING:_ALIGNMENT, SHAPING:_ALIGNMENT] = shaping
    slide[_ALIGNMENT:, SHAPING:_ALIGNMENT] = np.outer(delay[:, 0], output)
    slide[_ALIGNMENT:, _ALIGNMENT:] = delay[:, 1:]

    roughness = np.pi / 4 * _ROUGHNESS_M2_RAD_PER_M * _CORNER_RAD_PER_M**2
    covariance, rough = np.zeros((size, size)), slice(SHAPING, MOVING)
    noise = roughness * np.diag(state[SHAPING, rough])
    covariance[rough, rough] = solve_continuous_lyapunov(slide[rough, rough], -noise)
    rail_y = state[m.AXLE_Y] - [alignment(arm_m), alignment(-arm_m)]
    tick = m.discretised_model(vehicle, speeds_m_per_s, tick_s, inputs, measurement, slide)
    return RoughModel(tick, rail_y, roughness, covariance)


def _shaping_filter() -> tuple[Floats, Floats]:
    """Return A and C, over metres, of 1 / (s (s + corner)) within the band.

    The long end is a steep Chebyshev filter, as that edge is what tells misalignment from a curve.
    """
    low, high = 0.98 * 2 * np.pi / _LONGEST_M, 2 * np.pi / _SHORTEST_M
    angles = np.pi * (np.arange(_EDGE_ORDER) + 0.5) / _EDGE_ORDER
    edge = low / (1j * np.cos(angles - 1j * np.arcsinh(1 / _EDGE_RIPPLE) / _EDGE_ORDER))
    poles = [-_CORNER_RAD_PER_M, *edge, *(high * np.exp(0.25j * np.pi * np.array([3, 5])))]
    rates = np.eye(_SHAPING_STATES, k=-1)
    rates[0] = -np.poly(poles).real[1:]
    return rates, high**2 * np.eye(_SHAPING_STATES)[3]
