"""The hydraulic loop, assembled from a config."""

import re

import pytest

from railloop.assembly import Run
from railloop.checks.preflight import checks_of
from railloop.config.changes import parse_changes
from railloop.config.model import LoggedDevices
from railloop.config_file import load_config
from railloop.hal.errors import InputError
from railloop.logs.logged_config import logged_config
from railloop.logs.replaying import replay
from railloop.loops.hydraulic.config import HydraulicConfig
from railloop.plugin.registry import factory_of
from railloop.runtime.core.listeners import Listener
from railloop.runtime.core.log_reader import Log
from railloop.runtime.core.loop import Order
from railloop.tools.common.summary import remarks

BASELINE_KJ = [11.81, 9.78, 7.76, 6.56, 7.52, 9.05, 20.73, 18.71, 16.68, 14.66, 12.64, 10.62]
SHORT_LIFTS = [{"load_kg": kg, "start_m": 0.2, "target_m": 0.23} for kg in (40, 80, 240)]


def config_of(**changes):
    changes = {"policy": "greedy", "simulation__lifts": SHORT_LIFTS} | changes
    return load_config("hydraulic", {key.replace("__", "."): value for key, value in changes.items()})


def run(log=None, **changes):
    return Run(config_of(**changes), fast=True).execute(log)


@pytest.fixture
def weakest(tmp_path):
    (path := tmp_path / "six.py").write_text(
        "class Six:\n def __call__(self, inputs): return [0, 0, 0, 0, 1]"
    )
    return f"{path}:Six"


def test_the_conventional_cylinder_over_the_papers_lifts(simulate):
    done = simulate("hydraulic", policy="conventional")
    assert [done.metrics[f"lift_{n}_loss_kj"] for n in range(1, 13)] == pytest.approx(BASELINE_KJ, abs=0.006)
    assert done.metrics["energy_loss_kj"] == pytest.approx(146.52, abs=0.006)
    assert (done.summary["outcome"], done.metrics["rule_violations"]) == ("completed", 0)
    assert done["true_energy_loss_j"][-1] == pytest.approx(146.52e3, abs=6)


def test_the_rules_carry_a_policy_that_always_asks_for_mode_6(weakest):
    summary = Run(load_config("hydraulic", {"policy": weakest}), fast=True).execute()
    assert summary["metrics"]["energy_loss_kj"] == pytest.approx(97.31, abs=0.006)
    assert (summary["metrics"]["rule_violations"], list(summary["overrides"])) == (0, ["mode_too_weak"])


def test_a_wrong_belief_breaks_a_rule_and_the_expectation(weakest):
    summary = run(policy=weakest, plant__pump_limit_pa=130e5, expect__rule_violations=0)
    assert summary["unmet"] == ["rule_violations is 1, above 0"]


def test_the_duration_and_a_stop_end_the_whole_run():
    assert [run(duration_s=seconds)["ticks"] for seconds in (0.5, 1.5)] == [50, 150]
    summary = run(orders=[{"at_s": 1.5, "kind": "stop"}])
    assert (summary["outcome"], summary["ticks"]) == ("completed", 152)


@pytest.mark.parametrize(
    "changes",
    [
        {"simulation__noise_share": 0.006, "hydraulics": {"valve_open_s": 0.02, "valve_close_s": 0.05}},
        {"faults": [{"at_s": 1.5, "device": "position", "kind": "nan"}]},
        {"faults": [{"at_s": 0.5, "device": "policy", "kind": "silent"}]},
        {"simulation__joystick": [{"at_s": 0.2, "value": 1}, {"at_s": 1, "value": -1}], "duration_s": 2},
        {"devices__joystick": {"driver": "simulated"}, "duration_s": 1},
        {
            "simulation__scripted": False,
            "orders": [{"at_s": 1, "kind": "target", "target_m": 0.3}],
            "duration_s": 2,
        },
    ],
)
def test_a_replay_is_exact(tmp_path, changes):
    summary = run(tmp_path / "run.mcap", **changes)
    result = replay(tmp_path / "run.mcap")
    assert (result["ticks"], result["max_command_difference"]) == (summary["ticks"], 0)
    assert result["overrides"] == summary["overrides"]


def test_a_replay_with_another_policy_differs(tmp_path):
    run(tmp_path / "run.mcap")
    assert replay(tmp_path / "run.mcap", ["conventional"])["max_command_difference"] == 1


def test_the_sensors_and_a_cut_off_log_tell_the_same_loss_as_the_plant(tmp_path):
    truth = run(tmp_path / "run.mcap", simulation__lifts=[{"load_kg": 120}])["metrics"]
    log = Log(tmp_path / "run.mcap")
    factory = factory_of(logged_config(log))
    for score in (factory.measured_score(log.columns), factory.logged_score(log)):
        for block in log.blocks():
            for row in block.ticks.tolist():
                score.tick(row)
        score.end(summary := {})
        assert summary["metrics"] == pytest.approx({key: truth[key] for key in summary["metrics"]}, rel=2e-3)


def test_each_run_of_a_service_takes_all_the_lifts():
    service, summaries = Run(config_of(), fast=True), []

    class Operator(Listener):
        def end(self, summary):
            summaries.append(summary["metrics"])
            service.order(Order("start")) if len(summaries) == 1 else service.quit("the test")

    service.serve([Operator()])
    assert summaries[0] == summaries[1] == run()["metrics"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"simulation__lifts": [{"load_kg": 1, "target_m": 0.49}]}, "simulation.lifts.0.target_m"),
        ({"simulation__lifts": [{"load_kg": 1, "start_m": 0.6}]}, "simulation.lifts.0.start_m"),
        ({"orders": [{"at_s": 1, "kind": "target", "target_m": 0}]}, "orders.0.target_m"),
        ({"orders": [{"at_s": 1, "kind": "target"}]}, "give target_m"),
        ({"orders": [{"at_s": 1, "kind": "speed", "speed_m_per_s": 1}]}, "no speed"),
        ({"safety__max_position_m": 0.6}, "safety.max_position_m"),
        ({"plant__modes": [{"port_a": "AC", "port_b": "BD"}] * 5}, "plant.modes"),
        ({"faults": [{"at_s": 1, "device": "front_lead", "kind": "nan"}]}, "pressure_a"),
    ],
)
def test_a_bad_config_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        config_of(**changes)


def test_real_outputs_need_real_sensors_and_stated_valve_times():
    def real(names, **tree):
        return HydraulicConfig.model_validate(tree, context=LoggedDevices(real_devices=list(names)))

    names = [name for name in config_of().roles if name != "emergency_stop"]
    with pytest.raises(ValueError, match=r"devices\.pressure_a: spool moves a real load"):
        real(names[1:])
    with pytest.raises(ValueError, match="valve_close_s: missing"):
        real(names)
    assert real(names, hydraulics={"valve_open_s": 0.02, "valve_close_s": 0.05}).script_m == []


@pytest.mark.parametrize("key", ["valve_close_s", "valve_open_s"])
def test_valves_slower_than_believed_fail_the_check_and_show_in_the_summary(key):
    config = config_of(plant={key: 0.1}, simulation__lifts=[{"load_kg": 150}])
    summary = Run(config, fast=True).execute()
    assert summary["outcome"] == "completed"
    assert [(tone, key in text) for tone, text in remarks(summary, config)] == [("bad", True)]
    finding = checks_of(config).policy("policy", "greedy", 0)
    assert finding.verdict == "fail" and key in finding.text


def test_a_replay_takes_a_stroke_limit_below_the_logged_targets(tmp_path):
    run(tmp_path / "run.mcap")
    result = replay(tmp_path / "run.mcap", changes={"safety.max_position_m": 0.21})
    assert "stroke_limit" in result["overrides"]


@pytest.mark.parametrize("preset", ["hydraulic", "maglev-train", "steering-scale"])
def test_the_fault_that_init_suggests_suits_each_loop(preset):
    hint = type(load_config(preset)).model_fields["faults"].description
    assert load_config(preset, parse_changes([f"faults=[{re.search('{.*}', hint)[0]}]"])).faults
