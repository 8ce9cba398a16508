"""The maglev laws against values worked out by hand."""

import json
from math import exp, nan

import numpy as np
import pytest

from railloop.models.maglev.machines import Benchmark
from railloop.policies import load_policy
from railloop.policies.maglev.laws import basis
from railloop.policies.maglev.target import MaglevTarget


def printed(barrier_m):
    return MaglevTarget(vehicle=Benchmark(), barrier_m=barrier_m).law("barrier-rbf")


@pytest.mark.parametrize(
    ("x", "v", "kb", "u"), [(0.3, 0, 0.31, -3.4464), (0.8, 0.3, 0.81, -9.7606), (-0.5, 0, 0.51, 6.9693)]
)
def test_the_printed_laws_first_command(x, v, kb, u):
    assert printed(kb)([x, v - 1, 0, 1, 0]) == pytest.approx([u], abs=5e-5)


def test_the_basis():
    assert basis(0.3, 0) == pytest.approx([0.5500, 0.8206, 0.9802, 0.9376, 0.7181], abs=5e-5)


def test_the_weights_follow_the_printed_rule():
    law = printed(0.31)
    law([0.3, -1, 0, 1, 0])
    assert law.snapshot() == pytest.approx([0.2 + 0.001 * (12.8 * phi - 0.2) for phi in basis(0.3, 0)])


@pytest.mark.parametrize(("x0", "radius"), [(1, 0.900), (0, 1.044), (-1, 1.271)])
def test_one_tick_late_the_printed_gains_turn_unstable(x0, radius):
    law, pole, h = printed(100.0), -43.0 * x0 or 1e-6, 0.01
    at_rest = law.act(np.array([0, 0, 99.0, 0, 0]))[0]
    gains = [-172 * (law.act(np.array([*unit, 99.0, 0, 0]))[0] - at_rest) for unit in np.eye(2)]
    assert gains == pytest.approx([2116, 92])
    once = np.expm1(pole * h) / pole
    loop = [[1, once, (once - h) / pole], [0, exp(pole * h), once], [-gains[0], -gains[1], 0]]
    assert abs(np.linalg.eigvals(loop)).max() == pytest.approx(radius, abs=5e-4)


def test_beyond_the_barrier_the_law_still_pulls_inward():
    law = MaglevTarget(vehicle=Benchmark(), tuning={"k1_per_s": 1e-9, "k2_per_s": 1e-9}).law(
        "barrier-observer"
    )
    assert law([0.11, 0, 0, 0, 0])[0] == pytest.approx(-0.11 / (0.01 * 0.1**2) / 172)


@pytest.mark.parametrize("name", MaglevTarget.laws)
def test_only_advance_changes_a_law_and_its_snapshot_is_json(name):
    law, twin = load_policy(name), load_policy(name)
    steps = np.random.default_rng(0).normal(0, 0.01, (20, 5))
    for inputs in steps[:10]:
        law(inputs)
    twin.restore(json.loads(json.dumps(law.snapshot())))
    for inputs in steps[10:]:
        law.act(-inputs)
        assert law(inputs) == twin(inputs)
    law.advance(np.array([nan, nan, 0, 0, 0]), [0.0])
    assert np.isfinite(law(steps[0]))
    law.reset()
    assert law(steps[0]) == load_policy(name)(steps[0])
