from math import isnan, nan

import pytest

from railloop.runtime.loops.steering import arithmetic

from .steering_stand import four


def test_a_clamp_keeps_nan():
    assert [arithmetic.clamp(value, 1, 2) for value in (0, 1.5, 3)] == [1, 1.5, 2]
    assert isnan(arithmetic.clamp(nan, 1, 2))


def test_each_value_meets_its_own_partner():
    a, b, c = (1, 2, 3, 4), (10, 30, 50, 70), (100, 200, 300, 400)
    assert arithmetic.differences(b, a) == (9, 28, 47, 66)
    assert arithmetic.scaled(a, 3) == [3, 6, 9, 12]
    assert arithmetic.map_four(lambda *values: sum(values), a, b, c) == (111, 232, 353, 474)


@pytest.mark.parametrize("index", range(4))
@pytest.mark.parametrize("value", [0.9, 1, 2, 2.1, nan])
def test_one_value_decides_for_all_four(index, value):
    values = four(1.5, {index: value})
    assert arithmetic.all_at_least(values, 1) == (value >= 1)
    assert arithmetic.all_between(values, 1, 2) == (1 <= value <= 2)
