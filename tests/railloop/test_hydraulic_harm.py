"""No hydraulic run is unsafe in silence."""

import numpy as np
import pytest

from railloop.assembly import Run
from railloop.config_file import load_config
from railloop.hal.errors import InputError
from railloop.plugin.registry import factory_of
from railloop.runtime.core.listeners import Listener
from railloop.runtime.core.loop import Order
from tests.railloop.hydraulic_campaign import CAMPAIGNS, is_failure, play


def tree(start_m, target_m, *faults, load_kg=100, **simulation):
    lifts = [{"load_kg": load_kg, "start_m": start_m, "target_m": target_m}]
    return {"policy": "greedy", "simulation": {"lifts": lifts, **simulation}, "faults": list(faults)}


def fault(device, kind, size=None, at_s=0):
    return {"at_s": at_s, "device": device, "kind": kind, "size": size}


@pytest.mark.parametrize(
    ("start_m", "target_m", "size", "cause"),
    [(0.46, 0.47, -0.06, "upper end stop"), (0.04, 0.03, 0.06, "lower end stop")],
)
def test_an_offset_that_nothing_can_show_fails_with_its_true_cause(simulate, start_m, target_m, size, cause):
    summary = simulate("hydraulic", **tree(start_m, target_m, fault("position", "offset", size))).summary
    assert "past_the_end" in summary["unmet"] and "end stop" in summary["reason"]
    assert cause in summary["harms"]["past_the_end"]
    assert f"sensor read 60 mm too {'low' if size < 0 else 'high'}" in summary["harms"]["past_the_end"]


@pytest.mark.parametrize("size", [0.02, 0.04, -0.03])
def test_a_lift_that_ends_off_its_target_fails_unless_that_is_allowed(simulate, size):
    lying = tree(0.2, 0.24, fault("position", "offset", size))
    summary = simulate("hydraulic", **lying).summary
    assert (summary["outcome"], summary["unmet"]) == ("completed", ["off_target"])
    assert f"sensor read {abs(size) * 1e3:.0f} mm too" in summary["harms"]["off_target"]
    assert simulate("hydraulic", **lying, expect={"allow": ["off_target"]}).summary["unmet"] == []


@pytest.mark.parametrize("size", [0.01, -0.01])
def test_a_drift_is_a_safety_stop_before_any_harm(simulate, size):
    summary = simulate("hydraulic", **tree(0.38, 0.47, fault("position", "drift", size))).summary
    assert summary["reason"].startswith("position_disagrees") and "harms" not in summary
    assert summary["warnings"][0].startswith("position_disagrees")


@pytest.mark.parametrize(("size", "harm"), [(-1, "load_dropped"), (1, "still_moving")])
def test_a_joystick_that_lies_fails_the_run(simulate, size, harm):
    lying = tree(0.2, 0.2, fault("joystick", "offset", size, at_s=0.2), joystick=[{"at_s": 0, "value": 0}])
    summary = simulate("hydraulic", **lying, duration_s=1).summary
    assert summary["unmet"] == [harm] and "joystick" in summary["harms"][harm]


def test_a_stop_button_that_is_not_heard_fails_the_run(simulate):
    faults = fault("emergency_stop", "frozen"), fault("position", "estop", at_s=0.2)
    assert simulate("hydraulic", **tree(0.2, 0.24, *faults)).summary["unmet"] == ["still_moving"]


def test_a_piston_that_moves_after_a_stop_fails_the_run(simulate):
    outputs = ("spool", *load_config("hydraulic").hydraulics.valves)
    stuck = [fault(name, "frozen", at_s=0.3) for name in outputs]
    run = simulate("hydraulic", **tree(0.2, 0.3, *stuck, fault("position", "estop", at_s=0.5)))
    assert run["true_speed_m_per_s"][-1] > 0.02 and "still_moving" in run.summary["unmet"]


def test_a_new_lift_and_a_start_on_an_end_stop_are_no_harm(simulate):
    ends_m = [(0.0, 0.03), (0.5, 0.47), (0.1, 0.12)]
    lifts = [{"load_kg": 50, "start_m": start_m, "target_m": target_m} for start_m, target_m in ends_m]
    assert simulate("hydraulic", policy="greedy", simulation__lifts=lifts).summary["unmet"] == []


def test_with_no_truth_the_estimate_is_judged(simulate):
    changes = tree(0.1, 0.4, load_kg=150) | {"plant": {"valve_close_s": 0.5}, "duration_s": 6}
    run = simulate("hydraulic", **changes)
    assert run.metrics["max_load_drop_mm"] > 10 and "load_dropped" in run.summary["unmet"]
    columns = [name for name in run.columns if not name.startswith("true_")]
    monitor = factory_of(load_config("hydraulic", changes)).harm_monitor(columns)
    for row in run.rows:
        monitor.tick(row)
    monitor.end(summary := {"reason": run.summary["reason"]})
    assert "load_dropped" in summary["harms"]


@pytest.mark.parametrize(
    ("start_m", "target_m", "m_per_s", "noise"), [(0.1, 0.3, 0.004, 0.002), (0.3, 0.02, 0.002, 0.006)]
)
def test_a_slow_drift_is_a_stop_before_the_move_ends_off_its_target(
    simulate, start_m, target_m, m_per_s, noise
):
    drifting = tree(start_m, target_m, fault("position", "drift", m_per_s, at_s=1), noise_share=noise)
    summary = simulate("hydraulic", **drifting).summary
    assert summary["reason"].startswith("position_disagrees") and "harms" not in summary


@pytest.mark.parametrize("rate_hz", [50, 333, 500])
def test_at_any_rate_the_network_decides_every_800_ms_and_the_loss_is_the_same(simulate, rate_hz):
    lift = tree(0.1, 0.2) | {"policy": "hydraulic"}
    run, usual = simulate("hydraulic", **lift, rate_hz=rate_hz), simulate("hydraulic", **lift)
    assert run.metrics["energy_loss_kj"] == pytest.approx(usual.metrics["energy_loss_kj"], rel=0.01)
    decided_s = run["time_s"][1:-3][np.diff(run["requested_mode_2_score"])[:-3] != 0]
    assert decided_s == pytest.approx([0.8, 1.6, 2.4, 3.2], abs=0.01)
    for campaign in ("single", "mismatched"):
        assert not is_failure(campaign, play(campaign, 1, rate_hz=rate_hz))


def test_each_run_of_a_service_has_its_own_harms():
    lying = tree(0.2, 0.24, fault("position", "offset", 0.02) | {"for_s": 0.8})
    service, unmet = Run(load_config("hydraulic", lying), fast=True), []

    class Operator(Listener):
        def end(self, summary):
            unmet.append(summary["unmet"])
            service.order(Order("start")) if len(unmet) == 1 else service.quit("the test")

    service.serve([Operator()])
    assert unmet == [["off_target"], []]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (tree(0.1, 0.4, load_kg=400), "lifts.0.load_kg: this cylinder can lift at most 386 kg"),
        (tree(0.4, 0.1, load_kg=600), "lifts.0.load_kg: this cylinder can lower at most"),
        ({"hydraulics.boom_mass_kg": 700}, "hydraulics.boom_mass_kg"),
        ({"simulation.lifts": [{"load_kg": 1, "other_load_pressure_pa": 3e7}]}, "other_load_pressure_pa"),
        ({"safety.min_position_m": 0}, r"safety.min_position_m: .* Use 0.0015 or more"),
        ({"safety.max_position_m": 0.5}, r"safety.max_position_m: .* Use 0.4985 or less"),
        ({"safety.max_drop_m": 0.5}, "safety.max_drop_m"),
        ({"safety.max_position_error_m": 0.041}, r"safety.max_position_error_m: .* Use 0.04 or less"),
        ({"safety.max_pressure_error_pa": 2e7}, "safety.max_pressure_error_pa"),
    ],
)
def test_an_impossible_lift_or_a_useless_limit_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        load_config("hydraulic", changes)


def test_an_overload_may_be_tried_on_purpose(simulate):
    summary = simulate("hydraulic", **tree(0.1, 0.4, load_kg=600), expect={"outcome": "safe_stop"}).summary
    assert summary["reason"].startswith("stalled") and summary["unmet"] == []


def test_the_default_limits_follow_the_cylinder():
    machine = {"stroke_m": 2, "spool_gain_m2_per_s": 0.567, "valve_close_s": 0.1}
    config = load_config("hydraulic", {"hydraulics": machine})
    assert config.limits.travel_m == pytest.approx((0.045, 1.955))  # 0.3 m/s for 0.15 s
    assert config.limits.max_drop_m == pytest.approx(0.04)


@pytest.mark.parametrize("campaign", CAMPAIGNS)
def test_a_sample_of_each_campaign(campaign):
    results = [play(campaign, seed) for seed in range(15)]
    assert [each.seed for each in results if not each.summary or is_failure(campaign, each)] == []
