from math import inf

import pytest

from railloop.runtime.loops.steering.curvature import CurvatureMap

# A straight, a transition from 10 to 12 m into a right curve, and from 20 m a left one.
PIECES = [(-1, 0, 0), (0, 0, 0), (10, 0, 0.05), (12, 0.1, 0), (20, -0.2, 0)]


@pytest.mark.parametrize(
    ("at_m", "reach_m", "low", "high"),
    [(-9, 1, 0, 0), (11, 0.5, 0.025, 0.075), (20, 0.1, -0.2, 0.1), (99, 1, -0.2, -0.2), (5, inf, -0.2, 0.1)],
)
def test_it_gives_the_range_of_curvature_within_reach(at_m, reach_m, low, high):
    middle, spread = CurvatureMap(PIECES).near(at_m, reach_m)
    assert (middle - spread, middle + spread) == pytest.approx((low, high))


def test_a_closed_track_repeats():
    assert CurvatureMap(PIECES, lap_m=30).near(3 * 30 + 15, 1) == (0.1, 0)


@pytest.mark.parametrize(("at_m", "value"), [(-5, 0.5), (0.5, 0.75), (2, 0.25), (3.5, 0.1), (9, 0.1)])
def test_each_piece_has_its_own_slope_and_the_ends_go_on(at_m, value):
    assert CurvatureMap([(0, 0.5, 0.5), (1, 0.5, -0.25), (3, 0.1, 0)]).near(at_m, 0) == (value, 0)


def test_a_wheelset_just_past_a_change_may_still_be_before_it():
    assert CurvatureMap([(0, 0, 0), (5, 0.2, 0), (9, 0.2, 0)]).near(5.5, 1) == (0.1, 0.1)
    assert CurvatureMap([(0, 0, 0), (5, 0.2, 0), (9, 0.2, 0)]).near(5.5, 0.1) == (0.2, 0)
