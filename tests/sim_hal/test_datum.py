import numpy as np
import pytest

from railloop.config_file import load_config
from railloop.hal.errors import InputError
from railloop.models.steering.geometry import alignment_at, alignment_waves
from railloop.models.steering.track import Section, Track
from railloop.models.vehicle import Vehicle
from railloop.sim_hal.steering.plant import SteeringPlant

TRACK = Track(sections=[Section(length_m=500, radius_m=600)], irregularity="aar5")


def rolling(vehicle, datum):
    speeds = {"track_speed_m_per_s": 10.0, "start_speed_m_per_s": 10.0}
    return SteeringPlant(vehicle, TRACK, np.random.default_rng(0), datum=datum, **speeds)


def test_the_datum_changes_what_is_sensed_and_scored_but_not_the_motion_or_the_flange():
    rail, centreline = (rolling(Vehicle(size="full"), datum) for datum in ("rail", "centreline"))
    for _ in range(500):
        for plant in (rail, centreline):
            plant.tick([0.0] * 4)
    assert np.array_equal(rail.state, centreline.state)
    y_m, yaw_rad = centreline.state[[0, 5]], centreline.state[[2, 7]]
    lead_m, trail_m = centreline.rail_offset_m.reshape(2, 2).T
    assert (-(lead_m + trail_m) / 2, (trail_m - lead_m) / 1.25) == (
        pytest.approx(y_m),
        pytest.approx(yaw_rad),
    )
    assert np.array_equal(centreline.y_m, y_m) and np.array_equal(centreline.rail_y_m, rail.y_m)
    assert centreline.metrics()["flange_contacts"] == rail.metrics()["flange_contacts"] > 0
    assert centreline.metrics()["max_y_mm"] > rail.metrics()["max_y_mm"] + 1


@pytest.mark.parametrize("size", ["scale", "full"])
def test_the_interpolated_alignment_is_the_sum_of_its_waves(size):
    plant = rolling(vehicle := Vehicle(size=size), "rail")
    waves = alignment_waves(TRACK, vehicle.scale, np.random.default_rng(0))
    for _ in range(300):
        plant.tick([0.0] * 4)
        offset_m, slope = alignment_at(waves, plant.position_m)
        assert plant.state[0] - plant.y_m[0] == pytest.approx(offset_m, abs=3e-7)
        assert plant.state[2] - plant.yaw_rad[0] == pytest.approx(slope, abs=3e-6)


@pytest.mark.parametrize(
    ("preset", "cause"), [("steering-bench", "only a simulator"), ("steering-scale", "full-size")]
)
def test_only_the_simulated_full_size_vehicle_has_a_centreline(preset, cause):
    with pytest.raises(InputError, match=cause):
        load_config(preset, {"simulation.datum": "centreline"})
