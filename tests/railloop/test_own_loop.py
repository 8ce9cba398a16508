"""The example loop, on the ready-made parts for scalar channels. It is judged by its plant's truth."""

import re
import socket
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from railloop.assembly import Run
from railloop.channels import Actuator, Metric, Sensor
from railloop.checks.all import check
from railloop.config_file import load_config
from railloop.emulation import Bench
from railloop.hal.errors import InputError
from railloop.logs.replaying import replay
from railloop.sim_hal.emulators.emulator import Network
from railloop.sim_hal.emulators.lockstep import LockstepClock
from railloop.tools.init import commented_config

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/pantograph"
PAGE = (ROOT / "docs/own-loop.md").read_text()


@pytest.fixture(autouse=True)
def installed(install_loop):
    install_loop()


@pytest.fixture
def modbus(tmp_path):
    """The page's config for real devices."""
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        ports = {"couplers.io.port": tcp.getsockname()[1], "emulator.port": udp.getsockname()[1]}
    (tmp_path / "real.yaml").write_text(re.search(r"extends: pantograph.*?(?=```)", PAGE, re.S)[0])
    return lambda changes: load_config(tmp_path / "real.yaml", ports | changes)


def test_the_example_is_short_and_its_page_shows_it_as_it_is():
    files = [
        EXAMPLE / "pyproject.toml",
        *EXAMPLE.glob("pantograph/*.py"),
        *EXAMPLE.glob("pantograph/*/*.yaml"),
    ]
    assert sum(len(path.read_text().splitlines()) for path in files) < 200
    for path in files:
        assert re.sub(r'^""".*\n\n', "", path.read_text()) in PAGE, path.name


def test_the_law_holds_the_force_better_than_a_constant_lift(simulate):
    runs = [simulate("pantograph", policy=name, duration_s=9) for name in ("regulator", "constant_lift")]
    held, constant = (run["true_contact_n"][300:] for run in runs)
    assert abs(held.mean() - 100) < 1 and held.std() < 0.7 * constant.std()
    expected = {"mean_contact_n": held.mean(), "contact_std_n": held.std(), "max_contact_n": held.max()}
    assert runs[0].metrics == pytest.approx(expected)
    assert "fallback" not in runs[0].summary


@pytest.mark.parametrize(
    ("fault", "rule", "within_s"),
    [
        ({"kind": "silent"}, "stale_sample", 0.07),
        ({"kind": "delay"}, "stale_sample", 0.07),
        ({"kind": "nan"}, "not_finite", 0.07),
        ({"kind": "frozen"}, "frozen_sample", 0.52),
        ({"kind": "offset", "size": -200}, "out_of_range", 0.07),
        ({"kind": "offset", "size": -60}, "limit_exceeded", 5),
        ({"kind": "drift", "size": -20}, "limit_exceeded", 4),
        ({"kind": "gain", "size": 0.5}, "limit_exceeded", 2),
        ({"kind": "silent", "device": "lift_n"}, "actuator_fault", 0.07),
        ({"kind": "gain", "size": 0.5, "device": "lift_n"}, "actuator_fault", 0.07),
    ],
)
def test_a_bad_channel_is_a_safe_stop(simulate, fault, rule, within_s):
    run = simulate("pantograph", faults=[{"at_s": 3, "device": "contact_n"} | fault], duration_s=9)
    assert run.summary["reason"].startswith(rule)
    stopping = run["state"] >= 3
    assert 3 <= run["time_s"][stopping][0] <= 3 + within_s
    assert not run["command_lift_n"][stopping].any() and run["true_contact_n"].max() < 250


def test_a_short_fault_is_ridden_through(simulate):
    faults = [{"at_s": 1, "for_s": 0.03, "device": "contact_n", "kind": "nan"}]
    faults += [{"at_s": 2, "device": "contact_n", "kind": "spike"}]
    run = simulate("pantograph", faults=faults, duration_s=3)
    assert run.summary["outcome"] == "completed" and np.isfinite(run["input_error_n"]).all()


def test_a_scripted_command_acts_and_replays(tmp_path):
    changes = {"orders": [{"at_s": 1, "kind": "force", "target_n": 60}], "duration_s": 6}
    config = load_config("pantograph", changes | {"expect.mean_contact_n": 50})
    summary = Run(config, fast=True).execute(tmp_path / "a.mcap")
    assert summary["metrics"]["mean_contact_n"] == pytest.approx(60, abs=3)
    assert [line.split()[0] for line in summary["unmet"]] == ["mean_contact_n"]
    assert replay(tmp_path / "a.mcap")["differing_ticks"] == 0
    assert replay(tmp_path / "a.mcap", changes={"target_n": 90})["differing_ticks"] > 0


def test_the_printed_config_is_the_preset(tmp_path):
    (tmp_path / "mine.yaml").write_text(text := commented_config("pantograph"))
    assert load_config(tmp_path / "mine.yaml") == load_config("pantograph") and "# head_kg: 7.2" in text


def test_it_runs_on_modbus_channels(modbus, lockstep_workers):
    config = modbus({"duration_s": 2, "faults": [{"at_s": 1.8, "device": "contact_n", "kind": "nan"}]})
    with closing(Bench(config, Network(), on_event=lambda _: None)) as bench:
        forces_n = []
        clock = LockstepClock(lambda now_s: (bench.step(now_s), forces_n.append(bench.world.plant.contact_n)))
        findings = list(check(config, clock, only=["contact_n", "lift_n"], seconds=0.2))
        assert [finding.verdict for finding in findings] == ["ok", "ok"] and max(forces_n) == 0
        run = Run(config, clock=clock)
        run.start()
        assert run.execute()["reason"].startswith("not_finite")
    assert 90 < max(forces_n) < 170 and forces_n[-1] < 20


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"orders": [{"at_s": 1, "kind": "force", "target_n": 500}]}, "orders.0.target_n: .* 40 to 140"),
        ({"orders": [{"at_s": 1, "kind": "force", "force_n": 50}]}, "takes target_n"),
        ({"orders": [{"at_s": 1, "kind": "speed"}]}, "stop, estop, force"),
        ({"expect.max_y_mm": 1}, "no such metric"),
        ({"calibration": "a.json"}, "takes none"),
        ({"devices.lift_n.safe": 50}, "safe value, 0"),
        ({"devices.lift_n.range": [0, 100]}, "cover 0 to 200"),
        ({"devices.lift_n.range": [-200, 200]}, "count of 0"),
        ({"devices.contact_n.driver": "simulated"}, "needs a driver too"),
        ({"couplers.io.poll_period_s": 0.05}, "max_sample_age_s"),
    ],
)
def test_a_bad_config_is_refused(modbus, changes, cause):
    with pytest.raises(InputError, match=cause):
        modbus(changes)


@pytest.mark.parametrize(
    ("member", "value", "cause"),
    [
        ("derived", {}, "error_n has no source"),
        ("derived", {"contact_n": 0.0}, "two of its values"),
        ("actuators", {"push_n": Actuator(0, 1, 0)}, "must be the outputs"),
        ("actuators", {"lift_n": Actuator(0, 1, 2)}, "outside its range"),
        ("sensors", {"speed": Sensor(0, 1)}, "gives no speed"),
        ("fallback", "none", "one of `laws`"),
        ("scores", {"a": Metric("a", "contact_n", "max")}, "no column contact_n"),
        ("scores", {"a": Metric("a", "true_contact_n", "median")}, "no statistic"),
    ],
)
def test_an_authors_mistake_is_named(monkeypatch, member, value, cause):
    monkeypatch.setattr(f"pantograph.loop.Pantograph.{member}", value)
    with pytest.raises(InputError, match=cause):
        Run(load_config("pantograph"), fast=True)
