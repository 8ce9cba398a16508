import subprocess
import sys

import numpy as np
import pytest
from pydantic import ValidationError

from railloop.models.wear import Margin, Wheel, archard_loss_m, paper_scaled_increment_m, physical_increment_m

WHEEL = Wheel()


def test_a_wear_number_of_10_n_for_1000_km():
    assert 1e3 * archard_loss_m(WHEEL, 10 * 1e6) == pytest.approx([0.04737, 0.04737, 0], abs=5e-6)


@pytest.mark.parametrize(
    ("curvature_per_m", "loss_mm"),
    [
        (0, [0.02875, 0.02875, 0]),
        (1 / 600, [0.04169, 0.04169, 0.0345]),
        (-1 / 600, [0.04169, 0.04169, 0.0345]),
    ],
)
def test_a_stage_of_the_physical_plant(curvature_per_m, loss_mm):
    assert 1e3 * physical_increment_m(WHEEL, 49.5e3, curvature_per_m) == pytest.approx(loss_mm, abs=5e-6)


def test_on_the_mean_duty_the_scaled_plant_first_fails_when_the_papers_does():
    stages = WHEEL.room_m / paper_scaled_increment_m(WHEEL, 49.5e3, 6.706e-4)
    assert stages == pytest.approx([22.5, 28.5, 20.5], rel=1e-5)


def test_gauge_readings_and_losses_convert_both_ways():
    assert WHEEL.room_m == pytest.approx([10e-3, 8e-3, 4.5e-3])
    assert WHEEL.loss_m([1, 30, 29.5]) == pytest.approx([1e-3, 2e-3, 3e-3])
    assert WHEEL.gauged_mm([1e-3, 2e-3, 3e-3]) == pytest.approx([1, 30, 29.5])


@pytest.mark.parametrize("key", ["flange_height_limit_mm", "new_flange_thickness_mm"])
def test_a_new_wheel_must_lie_within_its_limits(key):
    with pytest.raises(ValidationError, match=key):
        Wheel(**{key: 28.0})


@pytest.mark.parametrize("dimension", range(3))
def test_the_margin_of_16_equal_stages(dimension):
    margin, increment = Margin(deviations=4.0, rate_tolerance=0.1), np.eye(3)[dimension]
    highest = 1.1 * (16 + 4 * 0.05 * 4)
    due = [margin.is_due(np.full(3, highest + gap), 16 * increment, 16 * increment) for gap in (-1e-9, 1e-9)]
    assert due == [True, False]


def test_the_plain_advisors_import_nothing_slow():
    code = "import sys, railloop.policies.wear; sys.exit(bool({'numba', 'onnx'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
