"""Polach's law against its closed forms, and the plant whose wheels follow it."""

import math

import numpy as np
import pytest
from pydantic import ValidationError

from railloop.models.steering.adhesion import LEVELS
from railloop.models.steering.creep import creep_force_share
from railloop.models.steering.track import Section, Track
from railloop.models.vehicle import Vehicle
from railloop.sim_hal.steering.settings import Simulation
from railloop.sim_hal.steering.simulated_vehicle import SimulatedVehicle

LOAD_NM = 257.0 * 0.086


def force(level, creepage, speed=2.0):
    return creep_force_share(creepage, speed, LEVELS[level].friction, 250 * LEVELS[level].slope_share)


def plant_on(*sections, speed=2.0, vehicle=None, closed=False):
    track = Track(sections=[{"length_m": m, "adhesion": level} for m, level in sections], closed=closed)
    settings = Simulation(start_speed_m_per_s=speed, start_offset_m=0)
    run = {"speed_m_per_s": 2.0, "tick_s": 0.01}
    return SimulatedVehicle(vehicle or Vehicle(drag_nm=0), track, settings, np.random.default_rng(0), **run)


def hold(plant, shares, ticks):
    for _ in range(ticks):
        plant.tick([share * LOAD_NM for share in shares])
    return plant


def test_the_law_meets_its_closed_forms():
    values = [force(level, creepage) for level in (0, 3) for creepage in (0.001, 0.01)]
    assert values == pytest.approx([0.19485, 0.44566, 0.04265, 0.14337], abs=1e-5)
    assert force(0, 1e-9) / 1e-9 == pytest.approx(2.8 / math.pi * 250)
    peaks = [max(force(level, creepage) for creepage in np.geomspace(1e-4, 10, 2000)) for level in range(7)]
    assert peaks == pytest.approx([0.5166, 0.3734, 0.2775, 0.1839, 0.1103, 0.0647, 0.0371], abs=1e-4)


@pytest.mark.parametrize(("level", "creepage"), list(enumerate([0.000725, 0.00131, 0.00267, 0.0124])))
def test_pushing_and_pulling_gives_the_laws_creep(level, creepage):
    assert force(level, creepage) == pytest.approx(0.15, rel=3e-3)
    plant = hold(plant_on((99, level)), [0.15, 0.15, -0.15, -0.15], 20)
    assert np.array(plant.state.slide_m_per_s) / 2 == pytest.approx(
        creepage * np.array([1, 1, -1, -1]), rel=0.02
    )


def test_one_wheel_spins_up_alone_by_the_torque_that_the_rail_cannot_take():
    plant = hold(plant_on((99, 6)), [0.1, 0, 0, 0], 20)
    before = plant.state.slide_m_per_s[0] + plant.speed_m_per_s
    carried = force(6, plant.state.slide_m_per_s[0] / plant.speed_m_per_s, plant.speed_m_per_s)
    gain = hold(plant, [0.1, 0, 0, 0], 1).state.slide_m_per_s[0] + plant.speed_m_per_s - before
    assert gain / 0.01 == pytest.approx((0.1 - carried) * LOAD_NM * 0.086 / 0.012, rel=0.02)
    assert np.abs(plant.state.slide_m_per_s[1:]).max() < 0.01


@pytest.mark.parametrize("closed", [False, True])
def test_each_axle_feels_the_rail_under_it(closed):
    plant, slides = plant_on((1, None), (1, 4), (1, None), closed=closed), {}
    for at_m in (0.9, 1.3, 2.35, 4.3):
        while plant.position_m < at_m:
            hold(plant, [0.05, 0.05, -0.05, -0.05], 1)
        slides[at_m] = (np.abs(plant.state.slide_m_per_s[::2]) > 0.002).tolist()
    assert list(slides.values()) == [[False, False], [True, False], [False, True], [closed, False]]


def test_sliding_along_the_rail_takes_away_the_grip_across_it():
    def drift_m(share):
        canted = {"length_m": 99, "radius_m": 1e7, "cant_m": 0.005, "adhesion": 4}
        run = {"speed_m_per_s": 2.0, "tick_s": 0.01}
        start = Vehicle(drag_nm=0), Track(sections=[canted]), Simulation(start_offset_m=0)
        plant = SimulatedVehicle(*start, np.random.default_rng(0), **run)
        return abs(hold(plant, [share] * 4, 30).state.y_m[0])

    assert drift_m(0.25) > 4 * drift_m(0.0)


@pytest.mark.parametrize("vehicle", [Vehicle(drag_nm=0), Vehicle(drag_nm=0, f11_n=1e9), Vehicle(size="full")])
def test_it_is_calm_at_rest_and_rolls_off_as_one_mass_however_stiff(vehicle):
    plant = hold(plant_on((99, "dry"), speed=0.0, vehicle=vehicle), [0] * 4, 100)
    assert abs(plant.position_m) + np.abs(plant.state.slide_m_per_s).max() < 1e-4
    torque_nm = vehicle.torque_limit_nm / 2
    hold(plant, [torque_nm / LOAD_NM] * 4, 100)
    force_n = 4 * torque_nm / vehicle.wheel_radius_m - 0.002 * 9.81 * vehicle.mass_kg
    assert plant.speed_m_per_s == pytest.approx(0.985 * force_n / vehicle.rolling_mass_kg, rel=0.01)


def test_a_dry_rail_steers_as_the_plain_plant_does(simulate):
    def metrics(level):
        sections = [{"length_m": 4}, {"length_m": 4, "radius_m": 15, "adhesion": level}]
        return simulate(track__sections=sections).metrics

    plain, dry = metrics(None), metrics("dry")
    for name in ("rear_max_y_mm", "peak_torque_nm"):
        assert dry[name] == pytest.approx(plain[name], rel=0.1)


@pytest.mark.parametrize("spelt", ["very low", "Very-Low", " VERY_LOW ", "verylow", "very\u00a0low", 4, "4"])
def test_a_level_is_known_however_it_is_spelt(spelt):
    assert Section(length_m=1, adhesion=spelt).adhesion == "very low"


@pytest.mark.parametrize("spelt", ["icy", 7, -1, 0.4, True, "", ["low"]])
def test_anything_else_is_refused_with_the_names(spelt):
    with pytest.raises(ValidationError, match="very very low"):
        Section(length_m=1, adhesion=spelt)
