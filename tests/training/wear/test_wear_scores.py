"""Closed forms, and the figures of an independent model of the same equations."""

import itertools

import numpy as np
import pytest

from railloop.hal.errors import InputError
from railloop.models.wear import Margin, Wheel, physical_increment_m
from railloop.tools.evaluate.wear import evaluate_wear_command
from railloop.training.wear.plants import STAGES, Lives, Plant, draw_duty, draw_runs
from railloop.training.wear.scores import AdvisorCase, advisor_cases, evaluate, fit_of, score_advisors

WHEEL = Wheel()
ROOM_M = WHEEL.room_m


def steady(lives_in_stages, stages=STAGES):
    increments_m = np.tile(ROOM_M / lives_in_stages, (stages, 1, 1))
    return Lives(increments_m, increments_m)


def score(case, plant, lives=200):
    return score_advisors({"it": case}, WHEEL, plant, lives, np.random.default_rng(0))["it"]


def test_the_duty_factor_averages_one():
    random = np.random.default_rng(0)
    assert draw_duty(random, (10**6,))[1].mean() == pytest.approx(6.706e-4, rel=3e-3)
    mean_m = Plant().draw(WHEEL, random, 200).true_m.mean(axis=(0, 1))
    assert mean_m == pytest.approx(ROOM_M / [22.5, 28.5, 20.5], rel=3e-3)


def test_the_paper_scaled_plant_wears_many_times_too_fast():
    scaled_m, physical_m = (
        Plant(name).draw(WHEEL, np.random.default_rng(0), 50).true_m for name in ("paper", "physical")
    )
    assert np.round(scaled_m.sum(axis=(0, 1)) / physical_m.sum(axis=(0, 1))).tolist() == [13, 8, 16]
    assert (physical_m[..., 0] == physical_m[..., 1]).all()


def test_steady_wear_by_hand():
    cases, lives = advisor_cases(ROOM_M, Margin(), None), [22.5, 28.5, 20.5]
    defects = [cases["routine"].live(steady(lives, stages), ROOM_M)[0, 2] for stages in range(19, 31)]
    assert [20 + np.diff(defects).tolist().index(count) for count in (1, 2, 3)] == [21, 23, 29]
    assert cases["routine"].live(steady(lives), ROOM_M).tolist() == [[22, 660, 1760]]
    assert cases["optimum"].live(steady(lives), ROOM_M).tolist() == [[55, 0, 0]]


@pytest.mark.parametrize("name", ["margin", "dqn"])
def test_an_advisor_never_sees_the_true_wear(name):
    lives = Plant().draw(WHEEL, np.random.default_rng(0), 5)
    case = advisor_cases(ROOM_M, Margin(), None)[name]
    usual, fast = (case.live(Lives(lives.expected_m, rate * lives.true_m), ROOM_M) for rate in (1, 2))
    assert (usual[:, 0] == fast[:, 0]).all()
    assert (fast[:, 1] > 400).all()


@pytest.mark.parametrize(
    ("plant", "name", "margin", "reprofilings", "defects"),
    [
        (Plant(), "routine", {}, 22, 658),
        (Plant(), "optimum", {}, 55.7, 0),
        (Plant(), "margin", {"deviations": 0.0}, 55.7, 5.5),
        (Plant(), "margin", {"deviations": 3.0}, 57.9, 0),
        (Plant(), "margin", {"deviations": 4.0}, 58.6, 0),
        (Plant(rate_error=0.1), "optimum", {}, 61.5, 0),
        (Plant(rate_error=0.1), "margin", {"deviations": 4.0}, 58.7, 52),
        (Plant(rate_error=0.1), "margin", {"deviations": 4.0, "rate_tolerance": 0.1}, 64.9, 0),
        (Plant(rate_error=-0.1), "margin", {"deviations": 4.0, "rate_tolerance": 0.1}, 64.9, 0),
        (Plant(scatter=0.02), "margin", {"deviations": 4.0, "scatter": 0.02}, 56.9, 0),
        (Plant(scatter=0.02), "margin", {"deviations": 4.0, "scatter": 0.02, "rate_tolerance": 0.1}, 62.9, 0),
        (Plant(scatter=0.1), "margin", {"deviations": 4.0, "scatter": 0.1}, 61.8, 0),
        (Plant("physical"), "routine", {}, 4, 62),
        (Plant("physical"), "optimum", {}, 4, 0),
        (Plant("physical"), "margin", {"deviations": 4.0}, 4, 0),
    ],
)
def test_the_independent_models_table(plant, name, margin, reprofilings, defects):
    scored = score(advisor_cases(ROOM_M, Margin(**margin), None)[name], plant)
    assert scored["reprofilings"] == pytest.approx(reprofilings, abs=0.25)
    assert scored["defects"] == pytest.approx(defects, rel=0.01, abs=0.01 + 0.4 * defects**0.5)
    if name == "routine":
        individual = 1752 if plant.name == "paper" else scored["defects"]
        assert scored["individual_defects"] == pytest.approx(individual, rel=0.005)


def test_a_fixed_interval_needs_93_reprofilings():
    stages = itertools.count()
    every_12 = AdvisorCase(lambda outlook: np.array((stage := next(stages)) > 0 and stage % 12 == 0))
    scored = score(every_12, Plant())
    assert (scored["reprofilings"], scored["defects"]) == (93, 0)


def test_the_papers_totals_come_from_a_plant_that_needs_more_reprofilings():
    lives, pace = (
        Plant().draw(WHEEL, np.random.default_rng(0), 200),
        np.divide([22.5, 28.5, 20.5], [24, 30, 18]),
    )
    lives = Lives(lives.expected_m * pace, lives.true_m * pace)
    cases = advisor_cases(ROOM_M, Margin(deviations=4.0), None)
    routine, optimum, margin = (
        cases[name].live(lives, ROOM_M).mean(axis=0) for name in ("routine", "optimum", "margin")
    )
    assert routine == pytest.approx([22, 715, 1745], rel=0.005)
    assert (optimum[0], margin[0]) == pytest.approx((63.9, 67.5), abs=0.25)


def test_the_true_law_bounds_any_predictor():
    inputs, gauged_m = draw_runs(WHEEL, np.random.default_rng(0), 2000)
    fit = fit_of(physical_increment_m(WHEEL, inputs[:, 2], inputs[:, 1], inputs[:, 3]), gauged_m)
    assert list(fit["r2"].values()) == pytest.approx([0.94, 0.94, 0.97], abs=0.01)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(
    ("plant", "most"), [(Plant(), 59.5), (Plant(rate_error=0.1), 66), (Plant("physical"), 5)]
)
def test_the_shipped_advisors_and_predictor_meet_their_targets(plant, most, seed):
    scores = evaluate(plant, Margin(rate_tolerance=plant.rate_error), 100, seed)
    for name in ("margin", "dqn"):
        assert (
            scores["advisors"]["optimum"]["reprofilings"] <= scores["advisors"][name]["reprofilings"] <= most
        )
        assert scores["advisors"][name]["defects"] == 0
    network, linear = (
        list(scores["predictor"][name]["r2"].values()) for name in ("network", "linear_regression")
    )
    assert network == pytest.approx([0.935, 0.935, 0.96], abs=0.015)
    assert linear == pytest.approx([0.905, 0.905, 0.67], abs=0.04)


def test_the_command(railloop):
    scores = railloop("evaluate", "--seed", 7, "wear", "--rate-error", -0.1, "--lives", 20, "--json")
    assert scores == evaluate(Plant(rate_error=-0.1), Margin(rate_tolerance=0.1), 20, 7)
    assert (scores["reprofilings"], scores["defects"]) == (pytest.approx(65.4, abs=0.7), 0)


@pytest.mark.parametrize(
    ("plant", "error", "models", "message"),
    [
        ("S", 0.0, None, "paper, physical"),
        ("paper", np.nan, None, "take a share"),
        ("paper", 0.0, "missing", "not a folder"),
        ("paper", 0.0, ".", "predictor.onnx: no such"),
    ],
)
def test_bad_options_are_refused(plant, error, models, message, tmp_path):
    with pytest.raises(InputError, match=message):
        evaluate_wear_command(
            plant, error, None, models and tmp_path / models, lives=20, seed=0, as_json=True
        )


@pytest.mark.system
def test_training_from_the_command_line(railloop, tmp_path):
    arguments = "train", "wear", "--out", "mine", "--seed", 5, "--steps", 60_000
    assert "margin (default)" in railloop(*arguments).stdout
    written = (tmp_path / "mine/advisor.onnx").read_bytes()
    assert "--force" in railloop(*arguments, status=2).stderr
    assert (tmp_path / "mine/advisor.onnx").read_bytes() == written

    scores = evaluate(Plant(), Margin(), 100, 0, tmp_path / "mine")
    assert min(scores["predictor"]["network"]["r2"].values()) >= 0.88
    assert scores["advisors"]["dqn"]["reprofilings"] < 70
    assert scores["advisors"]["dqn"]["defects"] < 0.5  # an advisor with no margin has 5.5
