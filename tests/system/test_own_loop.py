"""The example loop, installed outside the checkout, works with every command."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import onnx
import pytest
from jsonschema import Draft7Validator

from railloop.formats.yaml_text import parse_yaml
from railloop.policies.writer import dense_model

pytestmark = pytest.mark.system
EXAMPLE = Path(__file__).parents[2] / "examples/pantograph"
PATIENCE_S = 60


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plug-in")
    shutil.copytree(EXAMPLE, folder / "source")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder / "site", folder / "source"]
    subprocess.run(pip, check=True)
    shutil.rmtree(folder / "source")
    return folder / "site"


@pytest.fixture(autouse=True)
def installed(site, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    with tempfile.TemporaryDirectory() as name:  # a socket's path must be short
        monkeypatch.setenv("RAILLOOP_RUNTIME_DIR", name)
        yield Path(name)


def until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.1)
    return result


def test_the_offline_commands(railloop, tmp_path):
    (tmp_path / "mine.yaml").write_text(text := railloop("init", "pantograph").stdout)
    validator = Draft7Validator(json.loads(railloop("schema", "pantograph").stdout))
    order = {"at_s": 1, "kind": "force", "target_n": 60}
    validator.validate(parse_yaml(text, "mine.yaml") | {"orders": [order]})
    assert not validator.is_valid({"loop": "pantograph", "orders": [order | {"target_n": 500}]})
    assert railloop("check", "mine.yaml", "--json")["passed"]

    fault = {"at_s": 6, "device": "contact_n", "kind": "silent"}
    changes = [f"--set=orders={json.dumps([order])}", f"--set=faults={json.dumps([fault])}"]
    summary = railloop("run", "mine.yaml", "--fast", "--log", "a.mcap", *changes, "--json", status=1)
    assert summary["reason"].startswith("stale_sample")
    assert summary["metrics"]["mean_contact_n"] == pytest.approx(60, abs=2)
    assert railloop("replay", "a.mcap", "--json")["max_command_difference"] == 0
    railloop("export", "a.mcap", "a.csv")
    table = np.genfromtxt(tmp_path / "a.csv", delimiter=",", names=True)
    assert len(table) == summary["ticks"] and table["true_contact_n"][-1] < 5
    assert "mean contact force, N" in railloop("report", "a.mcap", "--simulate").stdout
    page = (tmp_path / "a.html").read_text()
    assert "true_contact_n" in page and "simulated again" in page

    scored = railloop("evaluate", "pantograph", "--episodes", 2, "--plot", "a.png", "--json")
    assert scored["completed"] == 2 and (tmp_path / "a.png").stat().st_size > 10_000
    assert "--randomise" in railloop("evaluate", "pantograph", "--randomise", status=2).stderr

    onnx.save(dense_model([(np.array([[1], [0.7], [1]]), np.zeros(1), "linear")]), tmp_path / "actor.onnx")
    imported = railloop("policy", "import", "actor.onnx", "--loop", "pantograph", "--out", "p.onnx", "--json")
    assert imported["stable"]
    assert railloop("replay", "a.mcap", "--policy", "p.onnx", "--json")["max_command_difference"] < 1e-3


def test_the_operators_commands(railloop, installed, tmp_path):
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "railloop", *arguments]
            process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        # A busy machine must not stop it.
        loop = start("run", "pantograph", "--duration=600", "--set=max_sample_age_s=1", "--json")
        until(lambda: any(installed.rglob("*.sock")))
        assert "Set the contact force" in railloop("ctl", "--help").stdout
        railloop("ctl", "force", 70)
        assert "40 to 140" in railloop("ctl", "force", 500, status=1).stderr
        assert "Its own commands: force" in railloop("ctl", "speed", 1, status=1).stderr
        assert "target_n 70" in railloop("ctl", "status").stdout

        address = re.search(r"http://[\d.:]+", start("watch", "--port=0").stdout.readline())[0]

        def news():
            with urlopen(f"{address}/live", timeout=PATIENCE_S) as answer:
                return found if (found := json.load(answer)).get("now") else None

        shown = until(news)
        assert [panel["title"] for panel in shown["layout"]["panels"]][:2] == ["contact_n", "lift_n"]
        assert [device["name"] for device in shown["now"]["devices"]] == ["contact_n", "lift_n"]
        assert shown["now"]["values"]["status_target_n"] == 70

        railloop("ctl", "stop")
        assert json.loads(loop.communicate(timeout=PATIENCE_S)[0])["outcome"] == "completed"
