"""Start-up is mostly imports, so these hold each command to the libraries that it needs."""

import json
import os
import subprocess
import sys

import pytest

PROGRAM = """
import atexit, json, sys
from railloop.tools.cli import main
atexit.register(lambda: print(json.dumps(list(sys.modules))))
main()
"""
RUN = "--fast --duration 0.1 --json"
NEVER = {"torch", "matplotlib", "plotly", "onnxruntime", "can", "pymodbus", "structlog"}
NO_COMPUTING = {"numba", "scipy", "onnx"}
COMPILER = "numba.np.arraymath"  # the largest part of what numba imports in order to compile


def imported(command, folder):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *command.split()],
        cwd=folder,
        env=os.environ | {"RAILLOOP_RUNTIME_DIR": str(folder)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 or "ctl" in command, done.stderr
    return set(json.loads(done.stdout.splitlines()[-1]))


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", {"numpy", "pydantic", "rich"}),
        ("ctl status", {"numpy", "pydantic", "rich"}),
        ("init steering-vehicle", NO_COMPUTING),
        ("init hydraulic-rig", NO_COMPUTING),
        (f"run maglev-case1 {RUN}", {*NO_COMPUTING, "rich", "mcap"}),
    ],
)
def test_a_light_command_imports_nothing_heavy(command, unwanted, tmp_path):
    assert not imported(command, tmp_path) & (NEVER | unwanted)


@pytest.mark.parametrize(("preset", "unwanted"), [("steering-scale", ()), ("hydraulic", ["scipy.linalg"])])
def test_cached_kernels_load_without_the_compiler(preset, unwanted, tmp_path):
    """After an upgrade of numba this fails, until `_load` in models/kernel.py is checked against it."""
    if COMPILER in (modules := imported(f"run {preset} {RUN}", tmp_path)):  # the cache may have been cold
        modules = imported(f"run {preset} {RUN}", tmp_path)
    assert not modules & {*NEVER, COMPILER, *unwanted}
