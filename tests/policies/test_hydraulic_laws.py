import pytest

from railloop.hal.errors import InputError
from railloop.models.hydraulic.cylinder import Hydraulics
from railloop.policies import load_policy
from railloop.policies.hydraulic.target import HydraulicTarget

# 120 kg at 0.25 m, at full speed in mode 2, beside a load of 100 bar.
INPUTS = [2, 6e-3, 51.625e5, 15e5, 51.625e5, 115e5, 100e5, 0.03, 0.25]


def test_greedy_scores_each_mode_by_its_loss_and_a_weak_one_last():
    scores = load_policy("greedy")(INPUTS)
    assert -scores[:4] == pytest.approx([1687.3, 1498.3, 1120.3, 931.3], abs=0.1)
    assert scores.argmin() == 4


@pytest.mark.parametrize("name", ["conventional", "strongest"])
def test_mode_2_needs_no_sensor(name):
    assert load_policy(name)([float("nan")] * 9).argmax() == 0


def test_the_shipped_network_is_refused_for_another_cylinder():
    with pytest.raises(InputError, match=r"area_c_m2.*railloop train hydraulic"):
        load_policy("hydraulic", subject=HydraulicTarget(hydraulics=Hydraulics(area_c_m2=25e-4)))
