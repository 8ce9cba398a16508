"""Whole maglev runs, against an independent model's results."""

from itertools import count

import numpy as np
import pytest

from railloop.config_file import load_config
from railloop.hal.devices import DriveMode
from railloop.hal.errors import InputError
from railloop.runtime.core.loop import Order, State

CASES = ("maglev-case1", "maglev-case2", "maglev-case3")
SHORT = {"route__stops": [{"at_m": 40, "dwell_s": 2}]}
DRIVE = {"driver": "cia402", "node": 1, "rated_torque_nm": 1, "counts_per_turn": 1}
HILL = {"route__gradients": [{"from_m": -200, "to_m": 200, "per_mille": 20}]}


@pytest.mark.parametrize("factor", [0.9, 1, 1.1])
@pytest.mark.parametrize("case", CASES)
def test_the_default_law_with_one_tick_of_delay_and_the_gain_up_to_a_tenth_off(simulate, case, factor):
    run = simulate(case, plant__gain_per_kg=172 * factor)
    assert (run.summary["outcome"], run.summary["overrides"], run.summary["ticks"]) == ("completed", {}, 2000)
    assert run.metrics["settling_time_s"] <= 0.2 and run.metrics["max_error_mm"] <= 1.5
    assert run.metrics["stop_error_mm"] is None


def test_the_default_law_rides_through_missed_ticks(simulate):
    def miss_one_tick_in_23(built):
        clock, calls = built.ticker.clock, count(1)
        built.ticker.inboxes.append(
            lambda: clock.sleep_until(clock.now_s() + 0.01 * (next(calls) % 23 == 0)) or []
        )

    run = simulate("maglev-case1", prepare=miss_one_tick_in_23)
    assert run.summary["timing"]["overruns"] > 80 and run.metrics["max_error_mm"] < 3


@pytest.mark.parametrize(("case", "settling_s"), list(zip(CASES, (0.099, 0.092, 0.132), strict=True)))
def test_the_observer_law_with_the_independent_models_gains(simulate, case, settling_s):
    keys = {"tuning": {"k1_per_s": 40, "k2_per_s": 40, "learning": 0.8}, "duration_s": 8}
    metrics = simulate(case, **keys).metrics
    assert metrics["settling_time_s"] == pytest.approx(settling_s, abs=0.0011)
    assert metrics["max_error_mm"] == pytest.approx(0.88, abs=0.01)
    for factor in (0.9, 1.1):
        metrics = simulate(case, plant__gain_per_kg=172 * factor, **keys).metrics
        assert metrics["settling_time_s"] <= 0.135 and metrics["max_error_mm"] < 0.99


@pytest.mark.parametrize(("case", "settling_s"), list(zip(CASES, (0.101, 0.117, 0.086), strict=True)))
def test_the_printed_law_with_no_delay(simulate, case, settling_s):
    run = simulate(case, policy="barrier-rbf", vehicle__delay_ticks=0)
    assert run.metrics["settling_time_s"] == pytest.approx(settling_s, abs=0.0011)
    assert run.metrics["max_error_mm"] == pytest.approx(10.5, abs=0.1)
    assert run.metrics["max_error_mm"] == pytest.approx(21.5e3 / 46**2, rel=0.05)


@pytest.mark.parametrize(("case", "broken_s"), list(zip(CASES, (4.39, 4.42, 4.35), strict=True)))
def test_the_printed_law_breaks_its_barrier_with_one_tick_of_delay(simulate, case, broken_s):
    run = simulate(case, policy="barrier-rbf")
    assert run.summary["reason"].startswith("barrier")
    assert run.time_of("safe_stop") - 0.01 == pytest.approx(broken_s + 0.005, abs=0.0101)  # less the priming
    assert (run["time_s"][-1], run["command_force_n"][-1]) == (run.time_of("safe_stop"), 0)
    assert run.metrics["settling_time_s"] is None


@pytest.mark.parametrize("case", CASES)
def test_the_fallback_holds_the_benchmarks_barrier(simulate, case):
    assert simulate(case, policy="feedback", duration_s=8).summary["outcome"] == "completed"


@pytest.mark.parametrize(
    ("tonnes", "tracking_mm", "force_kn"), [(45, 3.9, 273), (50, 5.3, 298), (55, 6.1, 326)]
)
def test_the_five_car_train(simulate, tonnes, tracking_mm, force_kn):
    run = simulate("maglev-train", plant__car_mass_kg=tonnes * 1e3, seed=2)
    assert (run.summary["outcome"], run.summary["overrides"]) == ("completed", {})
    assert run.metrics["max_error_mm"] == pytest.approx(tracking_mm, abs=0.4)
    assert run.metrics["peak_force_kn"] == pytest.approx(force_kn, abs=2)
    assert run.metrics["stop_error_mm"] == pytest.approx(abs(run["true_position_m"][17001] - 5000) * 1e3)
    assert run.metrics["stop_error_mm"] < 0.3
    # With two of five cars on the 20 per mille, the coupler behind them holds back 6/5 of a car's share.
    assert run.metrics["coupler_force_kn"] == pytest.approx(1.2 * tonnes * 9.81 * 0.02, rel=0.03)
    assert run.metrics["settling_time_s"] is None


def test_the_printed_gains_break_a_trains_barrier(simulate):
    run = simulate("maglev-train", policy="barrier-rbf", safety__hand_over_share=1)
    assert run.summary["reason"].startswith("barrier")
    assert run.time_of("safe_stop") == pytest.approx(1.6, abs=0.05)


def assert_braked_to_rest(run, reason):
    assert run.summary["outcome"] == "safe_stop" and reason in run.summary["reason"]
    assert set(run["command_drive_mode"][run["time_s"] >= run.time_of("safe_stop")]) == {DriveMode.QUICK_STOP}
    assert not run["true_speed_m_per_s"][-20:].any()


def test_an_infeasible_reference_applies_the_brake_and_says_why(simulate):
    run = simulate("maglev-train", plant__car_mass_kg=55e3, plant__force_limit_n=250e3)
    assert_braked_to_rest(run, "behind the reference, against 100, with the motor at its limit")
    assert run.time_of("safe_stop") == pytest.approx(16.8, abs=0.6)  # that model clips the command too
    assert abs(run["true_force_n"]).max() == pytest.approx(250e3)
    assert run.summary["warnings"][0].startswith("drive_mismatch")


@pytest.mark.parametrize(
    ("device", "kind", "reason", "within_s"),
    [
        ("position", "silent", "stale_sample: position", 0.05),
        ("position", "delay", "stale_sample: position", 0),
        ("position", "nan", "not_finite: position", 0),
        ("position", "frozen", "frozen_sample: position", 0.02),
        ("position", "spike", "jumping_sample: position", 0),
        ("speed", "silent", "stale_sample: speed", 0.05),
        ("speed", "frozen", "frozen_sample: speed", 0.7),
        ("speed", "offset", "jumping_sample: speed", 0),
        ("drive", "fault", "drive_fault", 0),
        ("drive", "estop", "emergency_stop", 0),
    ],
)
def test_a_lost_device_applies_the_brake_and_says_why(simulate, device, kind, reason, within_s):
    run = simulate(
        "maglev-train", faults=[{"at_s": 4, "device": device, "kind": kind, "size_m": 0.5}], **HILL
    )
    assert_braked_to_rest(run, reason)
    assert 4 <= run.time_of("safe_stop") <= 4 + within_s + 1e-6
    assert run.metrics["max_error_mm"] < 100


@pytest.mark.parametrize(("kind", "within_mm"), [("nan", 12), ("silent", 12), ("frozen", 50)])
def test_the_fallback_takes_over_and_completes_the_route(simulate, kind, within_mm):
    run = simulate("maglev-train", faults=[{"at_s": 6, "device": "policy", "kind": kind}], **SHORT, **HILL)
    assert (run.summary["outcome"], "fallback" in run.summary) == ("completed", True)
    assert abs(run["true_position_m"] - run["status_reference_m"])[600:1500].max() * 1e3 < within_mm
    assert run.metrics["stop_error_mm"] < 5


def test_a_policy_can_be_swapped_in_under_way(simulate):
    def swap_at_4_s(built):
        controller = built.ticker.controller
        controller.candidate = built.config.subject.law("barrier-observer")
        built.ticker.inboxes.append(lambda: [Order("policy", label="new")] * (built.ticker.ticks == 400))

    run = simulate("maglev-train", policy="feedback", prepare=swap_at_4_s, **SHORT, **HILL)
    assert (run.summary["policy"], run.summary["overrides"]) == ("barrier-observer", {})
    assert run.metrics["max_error_mm"] < 25


def test_several_stops_with_hops_too_short_for_full_speed(simulate):
    stops = [{"at_m": 0.5, "dwell_s": 2}, {"at_m": 12, "dwell_s": 3}, {"at_m": 40, "dwell_s": 2}]
    run = simulate("maglev-train", route__stops=stops, route__speed_limit_m_per_s=3, vehicle__cars=3, **HILL)
    assert (run.summary["outcome"], run.summary["overrides"]) == ("completed", {})
    assert [np.sum(run["status_reference_m"] == at_m) for at_m in (0.5, 12, 40)] == pytest.approx(
        [200, 300, 200], abs=2
    )
    assert run["true_speed_m_per_s"].max() == pytest.approx(3, abs=0.01)
    assert run.metrics["max_error_mm"] < 15 and run.metrics["stop_error_mm"] < 2
    assert (run["state"][-1], np.ptp(run["true_position_m"][-40:])) == (State.STOPPED, 0)


def test_a_users_python_policy(simulate, tmp_path):
    (file := tmp_path / "pd.py").write_text(
        "class Pd:\n    def __call__(self, x):\n        return [250e3 * (x[4] + 0.1 - 9 * x[0] - 6 * x[1])]\n"
    )
    run = simulate("maglev-train", policy=f"{file}:Pd", route__stops=[{"at_m": 3, "dwell_s": 3}])
    assert run.metrics["stop_error_mm"] == pytest.approx(100 / 9, abs=0.3)


@pytest.mark.parametrize(
    ("preset", "changes", "complaint"),
    [
        ("maglev-case1", {"vehicle.cars": 3}, "vehicle: the benchmark has no key 'cars'"),
        ("maglev-train", {"plant.gain_per_kg": 3}, "plant: gain_per_kg is a key of the benchmark"),
        ("maglev-train", {"plant.cars": 0}, "plant.cars: should be greater"),
        ("maglev-train", {"vehicle.kind": "tram"}, "kind must be train or benchmark"),
        ("maglev-train", {"plant.kind": "benchmark"}, "kind cannot differ"),
        ("maglev-train", {"vehicle.brake_n": 40e3}, "cannot hold the train on 20 per mille"),
        ("maglev-train", {"vehicle.brake_n": 55e3}, "vehicle.brake_n: .* Raise it to 60056"),
        ("maglev-train", {"vehicle.force_limit_n": 100e3}, "vehicle.force_limit_n: .* Raise it to"),
        ("maglev-train", {"safety.barrier_m": 0.008}, "safety.barrier_m: .* above 0.0096"),
        ("maglev-train", {"safety.max_age_s": 0.5}, "safety.max_age_s: .* below 0.354"),
        ("maglev-train", {"route.start_m": 1500, "vehicle.force_rate_n_per_s": 5e4}, "roll back"),
        ("maglev-train", {"safety.barrier_m": -0.51}, "safety.barrier_m"),
        ("maglev-train", {"orders": [{"at_s": 1, "kind": "speed", "speed_m_per_s": 1}]}, "orders.0.kind"),
        ("maglev-case1", {"route.speed_limit_m_per_s": 3}, "follows sin t"),
        (
            "maglev-case1",
            {"devices": {"drive": DRIVE, "position": {"driver": "simulated"}}, "buses.can": {}},
            "only simulated",
        ),
        ("maglev-bench", {"devices.drive.driver": "simulated"}, "cannot move the real position"),
        ("maglev-bench", {"faults": [{"at_s": 1, "device": "speed", "kind": "nan"}]}, "drive_encoder"),
    ],
)
def test_what_is_refused(preset, changes, complaint):
    with pytest.raises(InputError, match=complaint):
        load_config(preset, changes)
