"""Both shipped steering laws, in closed loop on the plant."""

import numpy as np
import pytest

from railloop.models.steering.track import Section, Track
from railloop.models.vehicle import Vehicle
from railloop.policies.loading import load_policy
from railloop.runtime.core.loop import Order
from railloop.training.steering.trials import Trial, drive

VEHICLE = Vehicle()
# The largest offsets on the straight and in the curve in mm, and the largest torque in N·m.
DEFAULT, ROBUST, OTHER = (0.05, 0.15, 3.0), (0.15, 0.3, 3.7), (0.5, 0.5, 4.5)


def track(straight_m, *curves):
    return Track(sections=[Section(length_m=straight_m), *(Section(**curve) for curve in curves)])


def curve(length_m, radius_m=15, **more):
    return {"length_m": length_m, "radius_m": radius_m, **more}


STOP_AND_RESTART = {2.0: Order("speed", 0.0), 7.5: Order("speed", 2.0)}
WINDING = track(5, curve(3, 10, turn="left"), curve(4, 50, transition_m=2, cant_m=0.015), {"length_m": 2})
CASES = {
    "default": (Trial(VEHICLE, 2), DEFAULT),
    "left": (Trial(VEHICLE, 2, track(10, curve(10, turn="left"))), ROBUST),
    "late": (Trial(Vehicle(delay_ticks=2), 2), ROBUST),
    "half creep": (Trial(Vehicle(f11_n=43.75e3, f22_n=40.35e3), 2), ROBUST),
    "noisy": (Trial(Vehicle(profiler_noise_m=6e-5), 2), ROBUST),
    "rough": (Trial(VEHICLE, 2, Track(irregularity="aar5")), ROBUST),
    "from rest": (Trial(VEHICLE, 2, start_speed_m_per_s=0), ROBUST),
    "heavy": (Trial(Vehicle(body_mass_kg=97.5, wheelset_mass_kg=11.5), 2), ROBUST),
    "light": (Trial(Vehicle(body_mass_kg=72.1, wheelset_mass_kg=8.5), 2), ROBUST),
    "crawling": (Trial(VEHICLE, 0.1, track(0.7, curve(1))), OTHER),
    "slow": (Trial(VEHICLE, 0.7, track(2, curve(2))), OTHER),
    "fast": (Trial(VEHICLE, 3), OTHER),
    "winding": (Trial(VEHICLE, 2, WINDING), OTHER),
    "parked in a curve": (Trial(VEHICLE, 2, track(5, curve(8)), STOP_AND_RESTART, duration_s=10), OTHER),
}


@pytest.fixture(scope="module", params=["lqg", "steering-scale"])
def policy(request):
    return load_policy(request.param)


@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 20), marks=pytest.mark.system)])
@pytest.mark.parametrize("case", CASES)
def test_meets_its_bounds_clear_of_the_supervisor(policy, case, seeds):
    trial, (straight_mm, curve_mm, torque_nm) = CASES[case]
    for seed in seeds:
        outcome = drive(policy, trial, seed)
        assert not outcome.overrides
        assert outcome.metrics["straight_max_y_mm"] <= straight_mm
        assert outcome.metrics["curve_max_y_mm"] <= curve_mm
        assert outcome.metrics["peak_torque_nm"] <= torque_nm
        assert outcome.metrics["rear_max_y_mm"] <= 1.0
        assert np.abs(outcome.torques_nm).max() < 5.0
        assert np.abs(np.diff(outcome.torques_nm, axis=0)).max() < 1.9


@pytest.mark.parametrize("speed", [0.5, 2, 3.3])
def test_returns_from_beside_the_flange(policy, speed):
    outcome = drive(policy, Trial(VEHICLE, speed, track(8), start_offset_m=-8e-3), seed=0)
    assert outcome.metrics["flange_contacts"] == 0
    assert np.abs(outcome.y_m[-20:]).max() < 1e-4


def test_the_network_treats_left_and_right_alike():
    network, random = load_policy("steering-scale"), np.random.default_rng(0)
    for _ in range(50):
        lateral, speed = random.normal(0, [1e-3, 2e-3, 0.2, 0.01, 0.05, 2] * 2), random.uniform(0, 3.3)
        assert network([*lateral, speed]) == pytest.approx(-network([*-lateral, speed]), abs=1e-4)
