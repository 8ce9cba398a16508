import numpy as np
import pytest

from railloop.assembly import Run
from railloop.config_file import load_config
from railloop.hal.errors import InputError
from railloop.models.hydraulic.cylinder import MODES, Hydraulics, Lift
from railloop.policies import load_policy
from railloop.policies.loading import read_policy_file
from railloop.training.hydraulic.optimum import decision_costs_j, optimum

pytestmark = pytest.mark.system

LIFT = Lift(load_kg=120.0)


def make(**options):
    import gymnasium

    import railloop.training.envs  # noqa: F401

    return gymnasium.make("railloop/Hydraulic-v0", **options).unwrapped


def steps(env, choose, lift=LIFT):
    observation, info = env.reset(seed=0, options={"lift": lift})
    rewards_j, infos = [], []
    while "metrics" not in info:
        observation, reward, *_, info = env.step(choose((observation + 1) / 2 * env.input_scales))
        rewards_j.append(reward * env.reward_scale_j)
        infos.append(info)
    return np.array(rewards_j), infos


def test_the_environment_passes_gymnasiums_checker():
    from gymnasium.utils.env_checker import check_env

    check_env(make(), skip_render_check=True)


@pytest.mark.parametrize("valves", [{}, {"valve_open_s": 0.02, "valve_close_s": 0.05}])
def test_an_episode_loses_what_the_whole_loop_does(valves):
    config = load_config("hydraulic", {"hydraulics": valves, "simulation.lifts": [LIFT.model_dump()]})
    policy = load_policy("hydraulic")
    rewards_j, _ = steps(make(config=config, noise_share=0.0), lambda inputs: policy(inputs).argmax())
    metrics = Run(config, fast=True).execute()["metrics"]
    assert metrics["mode_switches"] > 0
    assert -rewards_j.sum() == pytest.approx(1e3 * metrics["energy_loss_kj"], rel=2e-3)


def test_the_optimums_modes_earn_the_optimums_loss():
    best = optimum(Hydraulics(), LIFT)
    modes = iter(best.modes)
    rewards_j, infos = steps(make(noise_share=0.0), lambda _: MODES.index(next(modes)))
    assert [info["mode"] for info in infos] == best.modes
    assert -rewards_j.sum() == pytest.approx(best.loss_j)


def test_a_relative_reward_counts_from_each_decisions_cheapest_mode():
    rewards_j, _ = steps(make(noise_share=0.0, relative=True), lambda _: 0)
    costs_j = decision_costs_j(Hydraulics(), LIFT)
    assert rewards_j == pytest.approx(costs_j.min(axis=1) - costs_j[:, 0], abs=3)


def test_a_mode_that_is_too_weak_is_masked_replaced_and_charged():
    lift = Lift(load_kg=80.0)
    free_j, infos = steps(make(noise_share=0.0), lambda _: 4, lift)
    charged_j, _ = steps(env := make(noise_share=0.0, refusal_cost=2.0), lambda _: 4, lift)
    assert [info["mode"] for info in infos] == [6] * 5 + [5] * 8
    assert [info["action_mask"][4] for info in infos] == [1] * 4 + [0] * 9
    assert (free_j - charged_j) / env.reward_scale_j == pytest.approx([0] * 5 + [2] * 8)


def test_the_file_scores_in_the_whole_loop_as_the_network_did_in_training(tmp_path):
    from railloop.training.hydraulic.train import Validation, train, training_for

    training = training_for("default", {"steps": 300, "batch": 32, "noise_share": 0.0, "validation_lifts": 5})
    out, options = tmp_path / "p.onnx", {"seed": 0, "command": "", "replace": False}
    score = train(load_config("hydraulic"), training, out, on_progress=lambda *_: None, **options)
    lifts = [lift.model_dump() for lift in Validation(make(), training).lifts]
    config = load_config(
        "hydraulic", {"policy": str(out), "simulation.lifts": lifts, "safety.stay_decisions": 0}
    )
    metrics = Run(config, fast=True).execute()["metrics"]
    assert metrics["energy_loss_kj"] == pytest.approx(score["loss_kj"], rel=1e-4)


def test_too_short_a_training_writes_a_policy_for_the_configs_cylinder_and_says_it_is_poor(
    railloop, tmp_path
):
    briefly = ("--preset", "paper", "--tune", "steps=5", "--tune", "validation_lifts=8")
    result = railloop("train", "hydraulic", *briefly, "--set", "hydraulics.area_c_m2=0.0025", status=1)
    assert "on the optimum" in result.stdout
    assert "Train for longer" in result.stdout
    assert read_policy_file(str(tmp_path / "hydraulic.onnx")).contract.machine["area_c_m2"] == 0.0025


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--out", "mine.onnx"], "--force"), (["steering-scale"], "a hydraulic config")],
)
def test_bad_input_is_refused_before_any_training(railloop, tmp_path, arguments, message):
    (tmp_path / "mine.onnx").write_text("mine")
    assert message in railloop("train", "hydraulic", *arguments, status=2).stderr
    assert [path.read_text() for path in tmp_path.glob("*.onnx")] == ["mine"]


def test_a_boom_too_heavy_for_the_cylinder_is_refused():
    with pytest.raises(InputError, match="bare boom"):
        make(changes={"hydraulics.boom_mass_kg": 900}).reset(seed=0)
