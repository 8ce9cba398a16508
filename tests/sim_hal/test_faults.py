import pytest

from railloop.assembly import Run
from railloop.config_file import load_config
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
