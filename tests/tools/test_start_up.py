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


@pytest.mark.parametrize("preset", ["steering-scale", "hydraulic"])
def test_a_run_with_kernels_imports_no_library_of_other_commands(preset, tmp_path):
    assert not imported(f"run {preset} {RUN}", tmp_path) & NEVER
