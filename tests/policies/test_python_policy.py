import sys

import numpy as np
import pytest

from railloop.hal.errors import InputError
from railloop.policies import load_policy

INTEGRATOR = """
from __future__ import annotations
from dataclasses import dataclass
from gains_beside_the_policy import GAIN

@dataclass
class Law:
    total: float = 0.0
    def __call__(self, inputs):
        self.total += inputs[0]
        inputs[:] = 0
        return GAIN * self.total, 0
    def reset(self): self.total = 0.0
    def snapshot(self): return self.total
    def restore(self, total): self.total = total
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(source, suffix=":Law", encoding="utf-8"):
        (tmp_path / "law.py").write_text(source, encoding=encoding)
        return load_policy(f"{tmp_path}/law.py{suffix}")

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_class_keeps_state_and_gets_its_own_inputs(encoding, load, tmp_path):
    (tmp_path / "gains_beside_the_policy.py").write_text("GAIN = 2")
    policy, inputs = load(INTEGRATOR, encoding=encoding), np.ones(13)
    assert (policy.engine, policy.can_warm_up) == ("python", False)
    assert policy.source == (tmp_path / "law.py").read_bytes()
    assert policy(inputs).tolist() == [2, 0]
    saved = policy.snapshot()
    assert np.isnan(policy(inputs * np.nan)).all()
    assert policy(inputs).tolist() == [4, 0]
    policy.restore(saved)
    assert policy(inputs).tolist() == [4, 0]
    policy.reset()
    assert policy(inputs).tolist() == [2, 0]


@pytest.mark.parametrize("answer", ["1.0", "None", "[1]", "[1, 2, 3]", "[[1], [2]]"])
def test_a_wrong_shaped_answer_raises(answer, load):
    policy = load(f"class Law:\n def __call__(self, inputs): return {answer}")
    policy.reset()
    with pytest.raises(ValueError, match="front_torque_nm, rear_torque_nm"):
        policy(np.zeros(13))


def test_exit_in_a_call_is_an_ordinary_error(load):
    with pytest.raises(RuntimeError, match="exit"):
        load("class Law:\n def __call__(self, inputs): raise SystemExit")(np.zeros(13))


@pytest.mark.parametrize(
    ("source", "suffix", "cause"),
    [
        ("\nclass Law(:", ":Law", "line 2: SyntaxError"),
        ("\n\nimport no_such_module", ":Law", "line 3: ModuleNotFoundError.*no_such_module"),
        ("raise SystemExit(3)", ":Law", "line 1: SystemExit"),
        ("class Law:\n def __init__(self): 1 / 0", ":Law", "line 2: ZeroDivisionError"),
        ("class Law:\n def __init__(self, gain): pass", ":Law", "gain.*no arguments"),
        ("class Law: pass", ":Law", "__call__"),
        ("class Other: pass", ":Law", "no class 'Law'.*law.py:Other"),
        ("class Law: pass", "", "after a colon.*law.py:Law"),
    ],
)
def test_a_broken_file_names_the_line_or_the_remedy(source, suffix, cause, load):
    with pytest.raises(InputError, match=cause):
        load(source, suffix)
