"""onnxruntime must not report to its maker. A stand-in notes what the real one would find when imported."""

import os
import subprocess
import sys

import pytest

STAND_IN = """
import os
with open(os.environ["WITNESS"], "a") as file:
    print(os.environ.get("ORT_DISABLE_TELEMETRY"), file=file)
raise ImportError("only a stand-in")
"""
COMMAND = ["-m", "railloop", "run", "--fast", "--duration", "0.1", "--engine", "onnxruntime"]
LIBRARY = ["-c", "from railloop.policies import load_policy; load_policy('steering-scale', 'onnxruntime')"]


@pytest.mark.parametrize("arguments", [COMMAND, LIBRARY], ids=["command", "library"])
def test_telemetry_is_off_before_the_import(tmp_path, arguments):
    (tmp_path / "onnxruntime.py").write_text(STAND_IN)
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    environment |= {"PYTHONPATH": str(tmp_path), "WITNESS": str(tmp_path / "seen")}
    subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True)
    assert set((tmp_path / "seen").read_text().split()) == {"1"}
