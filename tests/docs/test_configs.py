"""The schema, the reference and the manual's configs agree with the loader."""

import runpy
import socket
import sys
from functools import cache

import pytest
from jsonschema import Draft7Validator

from railloop.calibration.wear.depot import Depot
from railloop.checks.all import check
from railloop.config import drivers
from railloop.config_file import load_config, presets
from railloop.emulation import spare_bench_ports
from railloop.formats.yaml_text import parse_yaml
from railloop.hal.errors import InputError
from railloop.hal.plugins import (
    installed,
)
from railloop.plugin.registry import config_model
from railloop.sim_hal.emulators.lockstep import LockstepClock
from railloop.tools.init import commented_config
from railloop.tools.schema import config_schema, model_schema

from .manual import PAGES, ROOT, blocks

EXAMPLES = [block for page in PAGES for block in blocks(page, "yaml") if "not run" not in block.marks]


@cache
def validator(loop=None):
    return Draft7Validator(config_schema(loop))


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "twin.yaml").write_text("vehicle: {delay_ticks: 2}")
        (tmp_path / "mine.yaml").write_text(text)
        return load_config(tmp_path / "mine.yaml")

    return load


def assert_valid(text, load):
    for loop in (None, load(text).loop):
        validator(loop).validate(parse_yaml(text, "the config"))


@pytest.mark.parametrize("preset", presets())
def test_a_preset_is_valid_as_shipped_and_as_printed(preset, load):
    assert_valid(presets()[preset].read_text(), load)
    assert_valid(commented_config(preset), load)


@pytest.mark.parametrize("block", EXAMPLES, ids=lambda block: block.place)
def test_an_example_is_valid(block, load):
    if block.file == "depot.yaml":
        Draft7Validator(model_schema(Depot)).validate(tree := parse_yaml(block.text, block.place))
        assert Depot.model_validate(tree) == Depot()
    else:
        assert_valid(block.text, load)


@pytest.mark.parametrize(
    "text",
    [
        "vehicle: twin.yaml\nplant: {extends: twin.yaml, friction: 0.2}",
        "loop: maglev\nvehicle: twin.yaml",
        "extends: maglev-case1\nplant: {gain_per_kg: 160}",
        "extends: hydraulic-bench\ncouplers: {io: {watchdog_s: 0.3}}\ndevices: {spool: {output_word: 1}}",
        "extends: steering-bench\ndevices: {front_lead: {driver: simulated, port: 28601}}",
        "safety:\nfaults:\ndevices:\nplant:",
        "track: {sections: [{length_m: 5, adhesion: 3}, {length_m: 5, adhesion: Very-Low}]}",
    ],
)
def test_the_schema_takes_what_the_loader_takes(text, load):
    assert_valid(text, load)


@pytest.mark.parametrize(
    "text",
    [
        "speed: 2",
        "speed_m_per_s: -1",
        "speed_m_per_s: '2'",
        "seed:",
        "loop: tram",
        "plant: {frictoin: 0.2}",
        "hydraulics: {stroke_m: 1}",
        "extends: hydraulic\nspeed_m_per_s: 1",
        "track: {sections: [{radius_m: 15}]}",
        "extends: steering-bench\ndevices: {front_lead: {driver: rf627, node: 1}}",
        "extends: steering-bench\ndevices: {front_lead: {driver: rf672}}",
    ],
)
def test_and_refuses_these_as_it_does(text, load):
    with pytest.raises(InputError):
        load(text)
    assert not validator().is_valid(parse_yaml(text, "the config"))


def test_the_command_prints_a_valid_schema(railloop):
    schema = parse_yaml(railloop("schema", "maglev").stdout, "the schema")
    Draft7Validator.check_schema(schema)
    assert schema["properties"]["loop"]["const"] == "maglev"
    assert "steering, hydraulic, maglev" in railloop("schema", "tram", status=2).stderr


def test_every_field_has_a_description():
    models = [
        *map(config_model, installed().loops),
        *drivers.driver_models().values(),
        drivers.Simulated,
        Depot,
    ]
    schemas = [model.model_json_schema() for model in models]
    sections = [*schemas, *(section for schema in schemas for section in schema.get("$defs", {}).values())]
    fields = {(each["title"], name): key for each in sections for name, key in each["properties"].items()}
    assert [name for name, key in fields.items() if not key.get("description")] == []


def test_the_reference_is_current():
    written = runpy.run_path(str(ROOT / "scripts/config_reference.py"))["reference"]()
    assert (ROOT / "docs/config-reference.md").read_text(encoding="utf-8") == written, "run `make docs`"


def test_a_driver_from_outside_the_package(tmp_path, monkeypatch, request, load):
    code, entry_point, example = (block.text for block in blocks("docs/devices/own-driver.md"))
    (tmp_path / "angle_driver.py").write_text(code)
    (package := tmp_path / "angle-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: angle\nVersion: 1\n")
    entry = entry_point.splitlines()[1].replace('"', "")
    (package / "entry_points.txt").write_text(f"[railloop.devices]\n{entry}\n")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    for cached in (drivers._drivers, validator):
        cached.cache_clear()
        request.addfinalizer(cached.cache_clear)
    assert_valid(example, load)
    port = spare_bench_ports()["emulator.port"]
    config = load_config(tmp_path / "mine.yaml", {"devices.front_left_encoder.port": port})

    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        clock = LockstepClock(lambda now_s: sender.sendto(b"90", ("127.0.0.1", port)))
        (finding,) = check(config, clock, ["front_left_encoder"], seconds=0.5)

    assert finding.verdict == "ok"
    assert finding.text.startswith(f"text angle {port}, 1000 Hz")
