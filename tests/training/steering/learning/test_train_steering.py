"""`railloop train steering`, as a user runs it."""

import csv
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from railloop.hal.errors import InputError
from railloop.policies.loading import load_policy
from railloop.tools.cli import app

pytestmark = pytest.mark.system
RAILLOOP = str(Path(sys.executable).with_name("railloop"))


def train(*arguments):
    return app(["train", "steering", *map(str, arguments)], standalone_mode=False)


def curve_of(out):
    path = Path(f"{out}.training", "curve.csv")
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def descendants(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for path in lists for child in path.read_text().split()]
    return children + [further for child in children for further in descendants(child)]


def title(pid):
    """Empty once the process has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_text()
    except OSError:
        return ""


def wait_until(condition):
    deadline_s = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.1)


def test_apex_learns_from_random_weights_through_lost_workers_and_a_kill(tmp_path):
    out = tmp_path / "new.onnx"
    # The actors wait for the learner, so a busy machine does not mean fewer updates.
    options = ["--out", str(out), "--steps", "50000", "--actors", "1"]
    options += ["--tune", "steps_per_update=10", "--tune", "evaluate_every=500"]
    with subprocess.Popen([RAILLOOP, "train", "steering", *options]) as first:
        try:
            wait_until(lambda: len(curve_of(out)) >= 2)
            actor, evaluator = (pid for pid in descendants(first.pid) if "spawn_main" in title(pid))
            os.kill(actor, signal.SIGKILL)
            os.kill(evaluator, signal.SIGKILL)
            wait_until(lambda: sum(row["lost_actors"] == "1" for row in curve_of(out)) >= 2)
            helpers = descendants(first.pid)
        finally:
            first.kill()
    wait_until(lambda: not any(map(title, helpers)))
    before = curve_of(out)[:-1]  # the last row may be newer than the checkpoint
    assert not out.exists()
    with pytest.raises(InputError, match="--resume"):
        train(*options)
    with pytest.raises(InputError, match="another seed"):
        train(*options, "--resume", "--seed", 1)

    status = subprocess.run([RAILLOOP, "train", "steering", *options, "--resume"]).returncode
    after, made_by = curve_of(out), load_policy(out).contract.made_by
    assert after[: len(before)] == before
    assert [int(row["updates"]) for row in after] == sorted(int(row["updates"]) for row in after)
    assert (made_by["method"], made_by["warm_start"], made_by["lost_actors"]) == ("Ape-X DDPG", None, 1)
    assert made_by["at_start"]["completed_share"] == 0
    assert Path(f"{out}.training", "curve.png").read_bytes().startswith(b"\x89PNG")
    assert made_by["kept"]["score"] > made_by["at_start"]["score"] + 0.25
    assert status == (made_by["kept"]["completed_share"] < 1)  # so short a training may still oscillate


def test_two_ray_nodes_work_with_no_socket_beyond_loopback(tmp_path):
    """In a network namespace, so that even a failure reaches nothing."""
    isolate = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    trace = [
        "strace",
        "--seccomp-bpf",
        "-f",
        "-s0",
        "-e",
        "trace=bind,connect,sendto,sendmmsg",
        "-o",
        "trace",
    ]
    if subprocess.run([*isolate, *trace, "true"], cwd=tmp_path).returncode and "CI" not in os.environ:
        pytest.skip("needs strace, iproute2 and network namespaces")
    program = Path(__file__).with_name("two_nodes.py")
    subprocess.run([*isolate, *trace, sys.executable, program, RAILLOOP], cwd=tmp_path, check=True)
    calls = (tmp_path / "trace").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in calls  # no name was looked up
    made_by = load_policy(tmp_path / "steering.onnx").contract.made_by
    assert made_by["steps"] >= 12000
    assert made_by["updates"] > 0
    # Only the critic has learnt so far, and the file must say so.
    assert made_by["method"].startswith("the starting network")
    assert made_by["warm_start"]["policy"] == "steering-scale"


@pytest.mark.parametrize("algorithm", ["ddpg", "td3", "ppo"])
def test_a_comparison_writes_a_policy_and_a_curve_and_admits_that_it_cannot_steer_yet(tmp_path, algorithm):
    out = tmp_path / "new.onnx"
    assert train("--algorithm", algorithm, "--out", out, "--steps", 200, "--tune", "evaluation_seeds=1") == 1
    assert algorithm.upper() in load_policy(out).contract.made_by["method"]
    assert curve_of(out)[-1]["steps"] == "200"


@pytest.mark.parametrize("algorithm", ["PPO", "TD3"])
def test_a_comparisons_layers_act_as_its_model_does(algorithm):
    import numpy as np
    import stable_baselines3
    import torch

    from railloop.training.dense import forward
    from railloop.training.steering.learning.baselines import _layers

    network = {"activation_fn": torch.nn.ReLU}
    model = getattr(stable_baselines3, algorithm)("MlpPolicy", "railloop/Steering-v0", policy_kwargs=network)
    inputs = np.float32(np.random.default_rng(0).normal(size=(50, 13)) * np.geomspace(1, 3000, 50)[:, None])
    wanted, _ = model.predict(inputs, deterministic=True)
    assert forward(_layers(model), inputs) == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--out", "mine.onnx"], "exists"),
        (["--out", "no/new.onnx"], "does not exist"),
        (["--resume"], "Leave out --resume"),
        (["--minutes", "nan"], "more than 0"),
        (["--preset", "best"], "default, paper"),
        (["--tune", "batch=0"], r"^--tune batch: should be .* 1, but is 0\.$"),
        (["--tune", "bach=9"], r"Did you mean batch\?$"),
        (["--algorithm", "sac"], "apex, ddpg"),
        (["--algorithm", "ppo", "--from", "steering-scale"], "for apex"),
        (["--from", "steering-full"], r"another vehicle.*\. Give steering-scale, or a file [^,]*$"),
        (["--from", "lqg"], r"ReLU.*\. Give steering-scale, or a file [^,]*$"),
        (["--from", "none.onnx"], r"no such policy or file\. Give steering-scale, or a file [^,]*$"),
        (["steering-track2", "--from", "hinf"], "Give steering-full, or linear"),
        (["--from", "linear"], "full-size"),
        (["--ray", "head"], "HOST:PORT"),
        (["steering-scale", "steering-track1"], "same `vehicle`"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    Path("mine.onnx").write_text("mine")
    with pytest.raises(InputError, match=cause):
        train(*arguments)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("mine.onnx", "mine")]
