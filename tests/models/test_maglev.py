"""The maglev models against closed forms."""

from math import pi, sin, sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from railloop.models.maglev.dynamics import Constants, resistance_n
from railloop.models.maglev.machines import Train
from railloop.models.maglev.route import Route, plan_hop, reference_at
from railloop.sim_hal.maglev.plants import TrainPlant

TICK_S = 0.01
FRICTIONLESS = {"drag_area_m2": 0, "generator_drag_n": 0}


def rolling(speed_m_per_s, position_m=0.0, route=None, **train):
    plant = TrainPlant(Train(delay_ticks=0, **train), Route(**route or {}), TICK_S)
    plant.place(position_m)
    plant.state[len(plant.state) // 2 : -1] = speed_m_per_s
    return plant


def test_the_resistance():
    train = Constants.of(Train())
    assert [resistance_n(train, speed) for speed in (20.0, 50.0)] == pytest.approx([31642.5, 43862.5])
    knee = 150 / 3.6
    assert resistance_n(train, knee) - resistance_n(train, knee - 1e-9) == pytest.approx(5 * 4, abs=1e-3)


def test_coupler_forces_sum_to_zero():
    calm, shaken = rolling(20.0, drag_area_m2=0), rolling(20.0, drag_area_m2=0)
    shaken.state[:5] = [0.01, -0.02, 0.005, 0.0, 0.005]
    for _ in range(20):
        calm.step(1e5), shaken.step(1e5)
    assert shaken.coupler_n > 1e4
    assert shaken.state[5:10].mean() == pytest.approx(calm.state[5:10].mean(), abs=1e-12)


@pytest.mark.parametrize(("mode", "hz"), [(1, 1.967), (2, 3.742), (3, 5.150), (4, 6.055)])
def test_the_undamped_coupler_modes(mode, hz):
    assert sqrt(2e7 / 50e3) * sin(mode * pi / 10) / pi == pytest.approx(hz, abs=5e-4)
    plant, lead_m = rolling(30.0, coupler_n_s_per_m=0, **FRICTIONLESS), []
    plant.state[:5] = 1e-3 * np.cos(mode * pi * (np.arange(5) + 0.5) / 5)
    for _ in range(100):
        plant.step(0.0)
        lead_m.append(plant.state[0] - plant.state[:5].mean())
    # A sampled cosine obeys x[n-1] + x[n+1] = 2 cos(w h) x[n].
    x = np.array(lead_m)
    assert np.arccos(x[1:-1] @ (x[:-2] + x[2:]) / (2 * x[1:-1] @ x[1:-1])) / (
        2 * pi * TICK_S
    ) == pytest.approx(hz, abs=3e-3)


def test_the_service_brake_from_50_m_per_s():
    plant, ticks = rolling(50.0), 1
    while plant.step(None) or plant.speed_m_per_s >= 0.05:
        ticks += 1
    assert (ticks * TICK_S, plant.position_m) == pytest.approx((43.9, 1088.1), abs=0.06)


@pytest.mark.parametrize(("per_mille", "holds"), [(100, True), (-100, True), (105, False)])
def test_the_brake_holds_up_to_its_force(per_mille, holds):
    plant = rolling(0.0, 500.0, {"gradients": [{"from_m": 0, "to_m": 1000, "per_mille": per_mille}]})
    for _ in range(200):
        plant.step(None)
    assert plant.position_m == 500 if holds else plant.position_m < 499.999


@pytest.mark.parametrize(
    ("route", "front_m", "n_per_kn"),
    [
        ({"gradients": [{"from_m": 0, "to_m": 900, "per_mille": 20}]}, 500, 20),
        ({"gradients": [{"from_m": 0, "to_m": 900, "per_mille": -20}]}, 40, -20 * 40 / 125),
        ({"gradients": [{"from_m": 0, "to_m": 300, "per_mille": 20}]}, 500, 0),
        (
            {
                "curves": [{"from_m": 0, "to_m": 900, "radius_m": 2000}],
                "tunnels": [{"from_m": 100, "to_m": 1100}],
            },
            500,
            0.43,
        ),
    ],
)
def test_the_line_resists_by_a_share_of_the_weight(route, front_m, n_per_kn):
    level, plant = rolling(1.0, **FRICTIONLESS), rolling(1.0, front_m, route, **FRICTIONLESS)
    level.step(0.0), plant.step(0.0)
    lost_m_per_s2 = (level.state[5:10].mean() - plant.state[5:10].mean()) / TICK_S
    assert lost_m_per_s2 == pytest.approx(9.81 * n_per_kn / 1000, rel=1e-3, abs=1e-9)


def test_the_motor_is_limited_in_rate_and_size():
    plant, forces_n = rolling(10.0), []
    for _ in range(200):
        plant.step(1e9)
        forces_n.append(plant.force_n)
    assert (forces_n[49], forces_n[-1]) == pytest.approx((250e3, 350e3))


def test_stiff_couplers_stay_stable():
    plant = rolling(10.0, coupler_n_per_m=1e10, coupler_n_s_per_m=5e7)
    plant.state[0] += 1e-4
    for _ in range(100):
        plant.step(0.0)
    assert plant.coupler_n < 1.0


def test_the_reference_of_the_five_km_run():
    hop = plan_hop(0.0, 5000.0, 50.0, 0.8, 0.4)
    assert reference_at(hop, 64.5) == pytest.approx((1612.5, 50, 0), abs=1e-9)
    assert reference_at(hop, 100) == pytest.approx((3387.5, 50, 0), abs=1e-9)
    assert (hop[-1][0], reference_at(hop, 164.6)) == (pytest.approx(164.5), (5000, 0, 0))
    assert reference_at(hop, -1.0) == (0, 0, 0)


@given(
    st.floats(-4, 5), st.sampled_from([-1, 1]), st.floats(0.1, 200), st.floats(0.05, 5), st.floats(0.05, 20)
)
def test_any_hop_is_smooth_within_its_limits_and_uses_one_of_them(decades, way, top, most, jerk):
    hop = plan_hop(7.0, 7.0 + way * 10**decades, top, most, jerk)
    times_s, step_s = np.linspace(0, hop[-1][0], 201, retstep=True)
    position, speed, acceleration = np.array([reference_at(hop, time_s) for time_s in times_s]).T
    assert reference_at(hop[:-1], hop[-1][0]) == pytest.approx((7.0 + way * 10**decades, 0, 0), abs=1e-6)
    assert np.all(way * np.diff(position) > -1e-9)
    assert abs(speed).max() <= top * (1 + 1e-9) and abs(acceleration).max() <= most * (1 + 1e-9)
    assert abs(np.diff(acceleration)).max() <= jerk * step_s * (1 + 1e-6)
    cruise_s = hop[4][0] - hop[3][0]
    assert cruise_s < 1e-6 or abs(hop[3][2]) == pytest.approx(top)


def test_a_hop_to_where_it_stands():
    assert reference_at(plan_hop(3.0, 3.0, 1.0, 1.0, 1.0), 0.5) == (3, 0, 0)


@pytest.mark.parametrize(
    ("model", "keys", "complaint"),
    [
        (Route, {"stops": [{"at_m": 9}, {"at_m": 9}]}, "in order"),
        (Route, {"start_m": 5000}, "before the last stop"),
        (Route, {"tunnels": [{"from_m": 5, "to_m": 5}]}, "beyond from_m"),
        (Route, {"tunnels": [{"from_m": 5, "to_m": 9}, {"from_m": 0, "to_m": 6}]}, "overlap at 5 m"),
        (Train, {"car_mass_kg": 50}, "too light"),
    ],
)
def test_what_is_refused(model, keys, complaint):
    with pytest.raises(ValidationError, match=complaint):
        model(**keys)
