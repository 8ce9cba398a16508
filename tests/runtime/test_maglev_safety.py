"""Maglev runs that once were unsafe in silence, judged from the plant's truth."""

import numpy as np
import pytest

from railloop.config_file import load_config
from railloop.hal.errors import InputError
from railloop.models.maglev.machines import Benchmark
from railloop.plugin.registry import factory_of
from railloop.runtime.core.loop import Order, State
from railloop.sim_hal.maglev.plants import BenchmarkPlant
from tests.runtime import maglev_campaign

LEVEL = {"route__gradients": [], "route__curves": [], "route__tunnels": []}
DESCENT = [{"from_m": -500, "to_m": 5000, "per_mille": -40}]


@pytest.fixture
def drive(simulate):
    def run(at_m, dwell_s=1, **changes):
        return simulate(
            "maglev-train", **LEVEL | {"route__stops": [{"at_m": at_m, "dwell_s": dwell_s}]} | changes
        )

    return run


@pytest.mark.parametrize(
    ("devices", "at_s", "seed"),
    [
        (["position"], 12, 1),
        *((["position", "speed"], at_s, seed) for seed, at_s in enumerate((0, 12, 12, 9.5))),
    ],
)
def test_frozen_sensors_at_rest_are_a_stop_inside_the_barrier(drive, devices, at_s, seed):
    faults = [{"at_s": at_s, "device": device, "kind": "frozen"} for device in devices]
    run = drive(10, 120, faults=faults, seed=seed)
    assert run.summary["reason"].startswith("frozen_sample: position")
    assert not {"fallback", "harms"} & set(run.summary)
    assert np.abs(run["true_position_m"][int(at_s * 100) :] - 10 * bool(at_s)).max() < 0.1
    assert run["true_speed_m_per_s"][-1] == 0


@pytest.mark.parametrize(
    ("device", "kind", "size"),
    [
        ("position", "drift", 0.003),
        ("position", "drift", -0.1),
        ("position", "gain", 0.99),
        ("speed", "gain", 1.02),
        ("speed", "offset", 0.05),
    ],
)
def test_a_sensor_that_lies_is_a_warning_and_then_a_stop_inside_the_barrier(drive, device, kind, size):
    run = drive(20, 30, faults=[{"at_s": 3, "device": device, "kind": kind, "size": size}])
    assert run.summary["reason"].startswith("sensor_mismatch") and "fallback" not in run.summary
    assert run.time_of("sensor_warning") <= run.time_of("safe_stop")
    assert run.metrics["max_error_mm"] < 85 and np.isnan(run["status_position_m"][-1])


@pytest.mark.parametrize(
    ("fault", "rule"),
    [
        ({"at_s": 0, "device": "speed", "kind": "offset", "size": 0.004}, "speed_zero"),
        ({"at_s": 5, "device": "position", "kind": "offset", "size": 0.029}, "sensor_mismatch"),
    ],
)
def test_an_error_that_does_not_threaten_the_barrier_is_only_a_warning(drive, fault, rule):
    run = drive(5, 25, faults=[fault])
    assert (run.summary["unmet"], [each.split()[0] for each in run.summary["warnings"]]) == ([], [rule])


@pytest.mark.parametrize(("at_s", "size"), [(0.5, 0.009), (1, -0.005)])
def test_a_drift_that_begins_just_after_the_start_is_not_taken_for_a_zero(drive, at_s, size):
    run = drive(5, 25, faults=[{"at_s": at_s, "device": "position", "kind": "drift", "size": size}])
    assert run.summary["reason"].startswith("sensor_mismatch") and "harms" not in run.summary


@pytest.mark.parametrize(
    "changes",
    [
        {"vehicle__car_mass_kg": 1e5, "route__gradients": [DESCENT[0] | {"per_mille": 40}]},
        {"safety__barrier_m": 0.02},
    ],
)
def test_the_policy_is_not_blamed_for_a_rollback_or_for_noise(drive, changes):
    assert not {"fallback", "reason", "harms"} & set(drive(10, **changes).summary)


@pytest.mark.parametrize("rate_hz", [50, 130, 500])
def test_the_laws_hold_at_any_rate(simulate, drive, rate_hz):
    run = simulate("maglev-case2", rate_hz=rate_hz, duration_s=6)
    assert run.metrics["settling_time_s"] < 0.2 and run.metrics["max_error_mm"] < (
        7 if rate_hz < 100 else 1.2
    )
    late = [{"at_s": 0, "device": name, "kind": "delay", "delay_s": 0.04} for name in ("position", "speed")]
    for policy in ("barrier-observer", "feedback"):
        run = drive(2, rate_hz=rate_hz, policy=policy, faults=late)
        assert run.summary["outcome"] == "completed" and run.metrics["max_error_mm"] < 8


@pytest.mark.parametrize("rate_hz", [50, 100, 130, 500])
def test_delay_ticks_are_10_ms_at_any_rate(rate_hz):
    plant = BenchmarkPlant(Benchmark(gain_per_kg=1, drift_per_m_s=0, delay_ticks=3), 1 / rate_hz)
    for force_n in [0.0] + [1.0] * rate_hz:
        plant.step(force_n)
    assert plant.speed_m_per_s == pytest.approx(0.97)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"policy": "barrier-rbf"}, "rate_hz: barrier-rbf would oscillate at 50 Hz.* Raise rate_hz to 62"),
        ({"safety__max_tick_gap_s": 0.01}, "safety.max_tick_gap_s: .* Raise it to 0.02"),
    ],
)
def test_what_cannot_work_at_a_low_rate_is_refused(simulate, changes, message):
    with pytest.raises(InputError, match=message):
        simulate("maglev-case1", rate_hz=50, **changes)


def test_a_stop_on_a_descent_ends_before_the_routes_end(drive):
    run = drive(600, route__gradients=DESCENT, orders=[{"at_s": 30, "kind": "stop"}])
    assert (run.summary["unmet"], run["true_speed_m_per_s"][-1]) == ([], 0)
    assert 500 < run["true_position_m"].max() < 600


@pytest.mark.parametrize(
    ("changes", "per_mille"),
    [
        ({"route__acceleration_m_per_s2": 1.2}, 0),
        ({"route__gradients": DESCENT}, -40),
        ({"route__gradients": DESCENT, "plant__car_mass_kg": 80e3}, -40),
        ({"plant__car_mass_kg": 90e3, "route__acceleration_m_per_s2": 0.6}, 0),
    ],
)
def test_the_brake_could_stop_it_from_every_point_of_its_run(drive, changes, per_mille):
    run, mass_kg = drive(60, **changes), changes.get("plant__car_mass_kg", 50e3)
    assert (run.summary["unmet"], run["true_position_m"][-1]) == ([], pytest.approx(60, abs=0.01))
    braking = (50e3 + 3300) / mass_kg + 9.81 * (0.005 + per_mille / 1000)
    assert (run["true_position_m"] + run["true_speed_m_per_s"] ** 2 / (2 * braking)).max() < 60.02


def test_a_target_behind_it_is_planned_for_the_descent_back(drive):
    def back_and_stop(built):
        built.ticker.orders.extend([Order("target", 0.0), Order("start")])

    climb, stop = [DESCENT[0] | {"per_mille": 40}], [{"at_s": 11, "kind": "stop"}]
    run = drive(70, route__start_m=60, route__gradients=climb, orders=stop, prepare=back_and_stop)
    assert run.summary["unmet"] == [] and 0 < run["true_position_m"].min() < 10


def test_a_weak_motor_gets_a_reference_that_it_can_follow(drive):
    run = drive(30, vehicle__force_limit_n=150e3)
    assert run.summary["unmet"] == [] and run.metrics["max_error_mm"] < 10


def test_a_wrong_wheel_radius_fails_the_run_though_no_sensor_can_tell(drive):
    summary = drive(600, plant__travel_m_per_rad=0.502).summary
    assert (summary["outcome"], summary["unmet"]) == ("completed", ["barrier_broken", "past_the_end"])
    assert summary["harms"]["past_the_end"].startswith("2.40 m past the route's end")


def test_a_brake_that_is_too_weak_ends_in_motion_and_says_so(drive):
    run = drive(300, route__gradients=DESCENT, plant__brake_n=50e3, orders=[{"at_s": 3, "kind": "stop"}])
    assert "still_moving" in run.summary["unmet"] and run["true_speed_m_per_s"][-1] > 1


def test_a_silent_position_is_unknown(simulate):
    run = simulate("maglev-train", faults=[{"at_s": 6, "device": "position", "kind": "silent"}])
    known = np.isfinite(run["status_position_m"])
    assert run["time_s"][known].max() == pytest.approx(6.04)
    assert np.abs(run["status_position_m"] - run["true_position_m"])[known].max() < 0.01


def test_with_real_devices_harm_is_found_in_fresh_samples_and_forgotten_between_runs():
    names = "time_s clock_s state status_reference_m measured_travel_at_s measured_speed_at_s"
    columns = [*names.split(), "status_position_m", "measured_speed_m_per_s"]
    monitor = factory_of(load_config("maglev-bench")).harm_monitor(columns)

    def harms(position_m, speed, *, age_s=0.0, ticks=10, state=State.RUNNING):
        monitor.begin("")
        for time_s in np.arange(ticks) / 100:
            monitor.tick([time_s, time_s, state, 25.0, time_s - age_s, time_s - age_s, position_m, speed])
        monitor.end(summary := {})
        return set(summary.get("harms", ()))

    assert harms(25.2, 0.0) == {"past_the_end", "barrier_broken"}
    assert harms(25.09, 3.1) == harms(25.0, 9.0, ticks=2) == harms(-400, 9.0, age_s=1) == set()
    assert harms(25.0, 3.2) == {"overspeed"}
    assert harms(25.0, 0.1, state=State.STOPPED) == {"still_moving"}


@pytest.mark.parametrize("campaign", ["faults", "sensor", "healthy"])
@pytest.mark.parametrize("seeds", [range(10), pytest.param(range(10, 60), marks=pytest.mark.system)], ids=str)
def test_a_sample_of_each_campaign(campaign, seeds):
    words = maglev_campaign.outcomes(campaign, seeds)
    assert {seed: word for seed, word in words.items() if word.isupper()} == {}
    assert list(words.values()).count("refused") <= 0.05 * len(words)


def test_a_noisy_position_does_not_draw_out_a_stop():
    assert maglev_campaign.outcomes("healthy", [987]) == {987: "completed"}
