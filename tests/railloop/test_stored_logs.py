"""Logs that earlier releases wrote. Never write these files again."""

import json
from pathlib import Path

import numpy as np
import pytest

from railloop.config_file import load_config
from railloop.hal.errors import InputError
from railloop.logs.logged_config import logged_config
from railloop.logs.migrations import controller_snapshot
from railloop.logs.parts import whole_logs
from railloop.logs.replaying import replay
from railloop.logs.summary import logged_summary
from railloop.plugin.registry import factory_of
from railloop.runtime.core.log_reader import Log

DATA = Path(__file__).with_name("data")
ALL = sorted(DATA.glob("*.mcap"))


def stored_logic(log):
    state = next(state for block in log.blocks() for _, state in block.states)
    return controller_snapshot(log, json.loads(state["snapshot"])["controller"])["logic"]


def restored_logic(log):
    factory = factory_of(logged_config(log))
    logic = factory.logic(factory.logged_calibration(log))
    logic.restore(stored_logic(log))
    return logic


@pytest.mark.parametrize("path", ALL, ids=lambda path: path.name)
def test_each_opens_whole_and_replays_under_todays_rules(path):
    log, result = Log(path), replay(path)
    assert not log.cut_off
    assert result["ticks"] == len(log.table())
    assert result["changed"] == ["release"]
    assert result["logged_by"] in ("0.1.0", "0.2.0")


@pytest.mark.parametrize("path", ALL, ids=lambda path: path.name)
def test_every_stored_value_reaches_todays_logic(path):
    log = Log(path)
    restored = restored_logic(log).snapshot()
    for part, fields in stored_logic(log).items():
        assert json.dumps({name: restored[part][name] for name in fields}) == json.dumps(fields)


@pytest.mark.parametrize("name", ["probe", "sweep", "hydraulic", "maglev"])
def test_a_part_that_starts_in_motion_goes_on_as_it_did(name):
    """Rules may have changed since, but a lost value would show in the first tenth of a second."""
    log = Log(DATA / f"format_1.{name}.part2.mcap")
    result, starts_s = replay(log.path), log.table(["time_s"])[0, 0]
    assert starts_s > 1
    assert result["max_command_difference"] < 1e-6 or result["first_difference_s"] > starts_s + 0.1


def test_the_probes_part_starts_with_the_slip_guard_and_the_probe_at_work():
    logic = restored_logic(Log(DATA / "format_1.probe.part2.mcap"))
    status = dict(zip(logic.status_columns, logic.status(), strict=True))
    assert status["torque_limit_nm"] == pytest.approx(6 - 3.8165, abs=1e-3)
    assert status["probe_tick"] == 10


def test_an_unknown_stored_name_is_refused():
    logic = factory_of(load_config()).logic(None)
    with pytest.raises(ValueError, match="'cut_newton_m'"):
        logic.restore({"slip_guard": {"cut_newton_m": 3.0}})
    with pytest.raises(ValueError, match="'slip'"):
        logic.restore({"slip": {}})


def test_the_first_releases_log_gives_its_summary_and_its_scans():
    log = Log(DATA / "format_1.mcap")
    assert logged_summary(log, logged_config(log))["reason"].startswith("stale_sample")
    assert replay(log.path, changes={"rail_fit.method": "quartic"})["refit"]["ticks"]


def test_a_log_from_before_the_slip_guard_replays_with_one():
    path = DATA / "format_1.slip.mcap"
    assert "slip_guard" not in Log(path).summary["overrides"]
    assert "slip_guard" in replay(path)["overrides"]


def test_the_command_says_that_the_rules_are_todays(railloop):
    assert "The replay follows today's rules" in railloop("replay", DATA / "format_1.slip.mcap").stdout


@pytest.mark.parametrize(
    ("loop", "ticks", "fault", "metric", "value"),
    [
        ("hydraulic", 386, "emergency_stop: pressed", "energy_loss_kj", 1.49357),
        ("maglev", 619, "operator_estop: asked by the config", "max_error_mm", 6.78892),
    ],
)
def test_the_other_loops_logs_keep_their_results(loop, ticks, fault, metric, value):
    paths = [DATA / f"format_1.{loop}{part}.mcap" for part in ("", ".part2")]
    second = replay(paths[1])
    assert second["fault"] == fault
    assert second["fallback"].startswith("policy_not_finite")
    [log] = whole_logs([Log(paths[0])])
    assert len(log.table()) == ticks
    assert np.all(np.diff(log.table(["time_s"])[:, 0]) > 0)
    assert log.summary["metrics"][metric] == pytest.approx(value, abs=1e-5)
    log.summary = None
    assert logged_summary(log, logged_config(log))["metrics"][metric] == pytest.approx(value, abs=1e-5)


def test_a_replay_cannot_change_the_logged_valves():
    with pytest.raises(InputError, match="a replay has the logged valves"):
        replay(
            DATA / "format_1.hydraulic.mcap", changes={"hydraulics.modes.0": {"port_b": "B", "port_r": "D"}}
        )
