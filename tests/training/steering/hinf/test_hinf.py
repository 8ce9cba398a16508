import numpy as np
import pytest

from railloop.models.vehicle import Vehicle
from railloop.policies import load_policy


@pytest.mark.parametrize("changes", [{}, {"simulation.start_speed_m_per_s": 0}, {"plant.delay_ticks": 2}])
def test_the_shipped_law_steers_the_scale_vehicle(simulate, changes):
    trace = simulate(policy="hinf", **changes)
    assert (trace.summary["overrides"], trace.metrics["flange_contacts"]) == ({}, 0)
    assert trace.metrics["max_y_mm"] < 0.15


@pytest.mark.parametrize(("datum", "rail"), [("rail", "none"), ("rail", "aar5"), ("centreline", "aar5")])
def test_the_shipped_law_fits_the_size_and_course(simulate, datum, rail):
    course = {"simulation.datum": datum, "track.irregularity": rail}
    trace = simulate("steering-track3", policy="hinf", duration_s=10, **course)
    assert (trace.summary["overrides"], trace.metrics["flange_contacts"]) == ({}, 0)
    assert trace.metrics["max_y_mm"] < 2


def test_any_input_gives_a_torque_within_the_limits():
    law, random = load_policy("hinf"), np.random.default_rng(0)
    torques_nm = np.array([law(random.normal(0, 0.05, 13)) for _ in range(500)])
    assert np.abs(torques_nm).max() == 6 and np.abs(np.diff(torques_nm, axis=0)).max() < 2


@pytest.mark.system
def test_the_stability_check_can_fail():
    from railloop.training.steering.hinf.synthesis import is_stable, synthesise

    schedule = synthesise(Vehicle(), 3.0, 0.01, "rail")
    assert is_stable(schedule, Vehicle(), 2.0)
    assert not is_stable(schedule, Vehicle(delay_ticks=8), 2.0)


@pytest.mark.system
def test_a_law_designed_for_another_vehicle_steers_it_where_the_shipped_one_cannot(railloop):
    own = ["--set", "vehicle={cx_n_s_per_m: 358, delay_ticks: 3}"]
    assert "stable on" in railloop("train", "hinf", *own, "--out", "mine.onnx").stdout
    policies = ["--policy", "mine.onnx", "--policy", "hinf"]
    mine, shipped = railloop("evaluate", "steering-scale", *own, *policies, "--json")["results"]
    assert (mine["completed"], shipped["completed"]) == (10, 0)
    assert "--force" in railloop("train", "hinf", "--out", "mine.onnx", status=2).stderr


@pytest.mark.system
def test_an_impossible_vehicle_is_bad_input(railloop, tmp_path):
    done = railloop(
        "train",
        "hinf",
        "--set",
        "vehicle.torque_limit_nm=0.001",
        "--set",
        "vehicle.kx_n_per_m=2e11",
        "--set",
        "track.sections=[{length_m: 10}]",
        status=2,
    )
    assert "no stable hinf law" in done.stderr and not list(tmp_path.iterdir())
