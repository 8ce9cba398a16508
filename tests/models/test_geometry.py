import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid

from railloop.models.steering.geometry import alignment_at, alignment_waves, shape_at, track_pieces
from railloop.models.steering.track import Section, Track
from railloop.models.vehicle import Vehicle

S_CURVE = [
    Section(length_m=5),
    Section(length_m=6, radius_m=10, transition_m=2, cant_m=0.03),
    Section(length_m=8, radius_m=20, turn="left", transition_m=4),
]


def test_curvature_and_cant_ramp_together_and_integrate_to_the_heading():
    pieces = track_pieces(Track(sections=S_CURVE), Vehicle())
    at_m = np.linspace(0, 25, 25_001)
    curvature, cant, heading, integral = np.array([shape_at(pieces, s) for s in at_m]).T
    assert curvature == pytest.approx(np.interp(at_m, [5, 7, 11, 15], [0, 0.1, 0.1, -0.05]), abs=1e-12)
    assert cant == pytest.approx(np.interp(at_m, [5, 7, 11, 15], [0, 0.1, 0.1, 0]), abs=1e-12)
    assert heading == pytest.approx(cumulative_trapezoid(curvature, at_m, initial=0), abs=1e-7)
    assert integral == pytest.approx(cumulative_trapezoid(heading, at_m, initial=0), abs=1e-6)


def test_a_closed_track_joins_its_end_to_its_start():
    pieces = track_pieces(Track(sections=S_CURVE, closed=True), Vehicle())
    assert shape_at(pieces, -0.1)[0] == pytest.approx(-0.05)
    assert shape_at(pieces, 19.1)[0] == 0


@pytest.mark.parametrize("scale", [1.0, 0.2])
def test_aar5_has_the_rms_of_its_spectrum(scale):
    waves = alignment_waves(Track(irregularity="aar5"), scale, np.random.default_rng(1))
    at_m = np.arange(0, 5000, 0.25) * scale
    value, slope = np.array([alignment_at(waves, s) for s in at_m]).T
    assert value.std() == pytest.approx(2.14e-3 * scale, rel=0.02)
    further = np.array([alignment_at(waves, s + 1e-5)[0] for s in at_m])
    assert slope == pytest.approx((further - value) / 1e-5, abs=1e-6)
