import numpy as np
import pytest

from railloop.config_file import load_config
from railloop.hal.errors import InputError
from railloop.models.steering.geometry import alignment_at, alignment_waves
from railloop.models.steering.track import Section, Track
from railloop.models.vehicle import Vehicle
from railloop.sim_hal.steering.settings import Simulation
from railloop.sim_hal.steering.simulated_vehicle import SimulatedVehicle

TRACK = Track(sections=[Section(length_m=500, radius_m=600)], irregularity="aar5")


def rolling(vehicle, datum):
    run = {"speed_m_per_s": 10.0, "tick_s": 0.01}
    return SimulatedVehicle(vehicle, TRACK, Simulation(datum=datum), np.random.default_rng(0), **run)


def test_the_datum_changes_what_is_sensed_and_scored_but_not_the_motion_or_the_flange():
    rail, centreline = (rolling(Vehicle(size="full"), datum) for datum in ("rail", "centreline"))
    for _ in range(500):
        for plant in (rail, centreline):
            plant.tick([0.0] * 4)
    assert np.array_equal(rail.state.lateral, centreline.state.lateral)
    y_m, yaw_rad = np.array(centreline.state.lateral)[[[0, 5], [2, 7]]]
    lead_m, trail_m = np.reshape(centreline.state.rail_offset_m, (2, 2)).T
    assert (-(lead_m + trail_m) / 2, (trail_m - lead_m) / 1.25) == (
        pytest.approx(y_m),
        pytest.approx(yaw_rad),
    )
    assert np.array_equal(centreline.state.y_m, y_m) and np.array_equal(
        centreline.state.rail_y_m, rail.state.y_m
    )
    assert centreline.metrics()["flange_contacts"] == rail.metrics()["flange_contacts"] > 0
    assert centreline.metrics()["max_y_mm"] > rail.metrics()["max_y_mm"] + 1


@pytest.mark.parametrize("size", ["scale", "full"])
def test_the_interpolated_alignment_is_the_sum_of_its_waves(size):
    plant = rolling(vehicle := Vehicle(size=size), "rail")
    waves = alignment_waves(TRACK, vehicle.scale, np.random.default_rng(0))
    for _ in range(300):
        plant.tick([0.0] * 4)
        offset_m, slope = alignment_at(waves, plant.position_m)
        assert plant.state.lateral[0] - plant.state.y_m[0] == pytest.approx(offset_m, abs=3e-7)
        assert plant.state.lateral[2] - plant.state.yaw_rad[0] == pytest.approx(slope, abs=3e-6)


@pytest.mark.parametrize(
    ("preset", "cause"), [("steering-bench", "only a simulator"), ("steering-scale", "full-size")]
)
def test_only_the_simulated_full_size_vehicle_has_a_centreline(preset, cause):
    with pytest.raises(InputError, match=cause):
        load_config(preset, {"simulation.datum": "centreline"})
