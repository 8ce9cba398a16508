import pytest

from railloop.assembly import Run
from railloop.config_file import load_config
from railloop.hal.errors import InputError
from railloop.runtime.core.log_reader import Log


@pytest.mark.parametrize(
    ("device", "column", "given", "added"),
    [
        ("speed", "measured_speed_m_per_s", {}, 0.005),
        ("speed", "measured_speed_m_per_s", {"size": 0.02}, 0.02),
        ("position", "measured_travel_m", {"size": 0.02}, 0.02),
        ("policy", "requested_force_n", {"size_nm": 3}, 3),
        ("policy", "requested_force_n", {"size": 0.5}, 0.5),
    ],
)
def test_an_offset_has_the_size_that_is_given(tmp_path, device, column, given, added):
    def first_faulty_value(name, faults):
        config = load_config("maglev-case1", {"duration_s": 0.1, "faults": faults})
        Run(config, fast=True).execute(tmp_path / name)
        return Log(tmp_path / name).table([column])[5, 0]

    fault = {"at_s": 0.05, "device": device, "kind": "offset", **given}
    assert first_faulty_value("a.mcap", [fault]) - first_faulty_value("b.mcap", []) == pytest.approx(added)


@pytest.mark.parametrize(
    ("preset", "device", "column", "drift"),
    [
        ("steering-scale", "front_lead", "measured_front_lead_rail_offset_m", 0.002),
        ("maglev-case1", "position", "measured_travel_m", 0.002),
        ("hydraulic", "position", "measured_position_m", 0.002),
    ],
)
def test_a_drift_adds_its_size_for_each_second(simulate, preset, device, column, drift):
    fault = {"at_s": 0.0, "device": device, "kind": "drift", "size": drift}
    clean, faulty = (simulate(preset, duration_s=0.05, faults=faults)[column] for faults in ([], [fault]))
    assert faulty[2] - clean[2] == pytest.approx(0.02 * drift, rel=0.1)


def test_an_encoders_gain_scales_its_steps_from_when_it_begins(simulate):
    fault = {"at_s": 0.5, "device": "front_left_encoder", "kind": "gain", "size": 0.8}
    column = "measured_front_left_angle_rad"
    clean, faulty = (simulate(duration_s=0.55, faults=faults)[column] for faults in ([], [fault]))
    assert faulty[50] == clean[50]
    assert faulty[51] - faulty[50] == pytest.approx(0.8 * (clean[51] - clean[50]))


def test_a_gain_needs_its_factor():
    with pytest.raises(InputError, match=r"faults\.0.*size: missing"):
        load_config(changes={"faults": [{"at_s": 1, "device": "front_lead", "kind": "gain"}]})
