from itertools import pairwise, product

import numpy as np
import pytest

from railloop.hal.errors import InputError
from railloop.models.hydraulic.cylinder import MODES, Hydraulics, Lift, papers_lifts
from railloop.training.hydraulic.optimum import Outcome, decision_costs_j, optimum

# From an independent model of the plant: kJ in mode 2, the least kJ, and its modes.
KNOWN = [
    (11.81, 6.89, "6666655555555"),
    (9.78, 5.46, "5555555555555"),
    (7.76, 5.65, "5544444443333"),
    (6.56, 6.29, "3333322222222"),
    (7.52, 7.52, "2222222222222"),
    (9.05, 9.05, "2222222222222"),
    (20.73, 4.06, "6666666666666"),
    (18.71, 8.76, "6666655555555"),
    (16.68, 9.25, "5555555555555"),
    (14.66, 7.23, "5555555555555"),
    (12.64, 5.72, "5555555555544"),
    (10.62, 5.72, "5555444444443"),
]


@pytest.mark.parametrize(("lift", "known"), list(zip(papers_lifts(), KNOWN, strict=True)))
def test_the_twelve_lifts(lift, known):
    best = optimum(Hydraulics(), lift)
    assert decision_costs_j(Hydraulics(), lift)[:, 0].sum() / 1e3 == pytest.approx(known[0], abs=0.006)
    assert best.loss_j / 1e3 == pytest.approx(known[1], abs=0.006)
    assert "".join(map(str, best.modes)) == known[2]


@pytest.mark.parametrize("switch_loss_j", [0.0, 5.0, 500.0])
def test_no_sequence_of_modes_loses_less(switch_loss_j):
    hydraulics, lift = Hydraulics(switch_loss_j=switch_loss_j), Lift(load_kg=125, target_m=0.2)
    costs_j = decision_costs_j(hydraulics, lift)
    losses_j = [
        costs_j[np.arange(len(path)), path].sum() + switch_loss_j * sum(a != b for a, b in pairwise(path))
        for path in product(range(len(MODES)), repeat=len(costs_j))
    ]
    assert optimum(hydraulics, lift).loss_j == pytest.approx(min(losses_j))


def test_lowering_costs_nothing():
    assert optimum(Hydraulics(), Lift(load_kg=40, start_m=0.4, target_m=0.1)) == (0, [])


def test_a_load_that_no_mode_may_lift_is_refused():
    with pytest.raises(InputError, match="no mode may lift 600 kg"):
        optimum(Hydraulics(), Lift(load_kg=600))


def test_switches_and_returns_are_counted():
    outcome = Outcome(0.0, [5, 5, 4, 5, 4, 4, 3])
    assert (outcome.switches, outcome.returns) == (4, 2)
