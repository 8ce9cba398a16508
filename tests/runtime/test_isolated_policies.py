"""Policies and shadows in processes of their own, in closed loop on simulated time."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from railloop.policies import isolated
from railloop.running import policy_loader
from railloop.runtime.core.loop import Order, State

TURN = 150  # the tick on which things go wrong, in the curve
SHORT = {"track__sections": [{"length_m": 1}, {"length_m": 5, "radius_m": 15}]}
HANG = "time.sleep(1e6)"


@pytest.fixture(autouse=True)
def workers(monkeypatch):
    """Every worker that the test starts. None may outlive its run."""
    started, start_helper = [], isolated.start_helper

    def start(*arguments, **streams):
        started.append(start_helper(*arguments, **streams))
        return started[-1]

    monkeypatch.setattr(isolated, "start_helper", start)
    monkeypatch.setattr(policy_loader, "_UNPACED_DEADLINE_S", 120.0)  # so a busy machine is never late
    yield started
    assert [worker.returncode for worker in started].count(None) == 0


@pytest.fixture
def mine(tmp_path):
    """Write a policy that steers well, but runs one statement on the tick TURN."""

    def write(statement="pass"):
        (tmp_path / "mine.py").write_text(
            "import os, sys, time\nfrom railloop.policies import load_policy\n"
            "class Mine:\n"
            "    def __init__(self): self.good, self.tick = load_policy('lqg'), 0\n"
            "    def __call__(self, inputs):\n"
            "        self.tick += 1\n"
            f"        if self.tick == {TURN}: {statement}\n"
            "        return self.good(inputs)\n"
        )
        return f"{tmp_path}/mine.py:Mine"

    return write


def on(actions):
    """A `prepare` that calls each action with the run, at the start of its tick."""

    def prepare(run):
        def act():
            actions.get(run.ticker.ticks, lambda run: None)(run)
            return ()

        run.ticker.inboxes.insert(0, act)

    return prepare


def impatient(run):
    """Shorten the deadline only when the hang is due."""
    ticker = run.ticker
    (ticker.shadow or ticker.controller).policy._deadline_s = 0.01


def swap_to(name):
    def swap(run):
        run.order(Order("policy", label=str(name)))
        run._policies._loader.join()  # simulated time would not wait for it

    return swap


def assert_steered_through(trace):
    assert trace.summary["outcome"] == "completed"
    assert trace.metrics["max_y_mm"] < 1


@pytest.mark.parametrize(
    ("statement", "detail"),
    [
        ("sys.exit(3)", "called exit(3)"),
        ("os._exit(0)", "has ended"),
        ("os.kill(os.getpid(), 9)", "has ended"),
    ],
)
def test_a_policy_that_exits_or_crashes_is_replaced_in_the_same_tick(simulate, mine, statement, detail):
    trace = simulate(policy=mine(statement), **SHORT)
    assert_steered_through(trace)
    (event,) = [event for event in trace.events if event["event"] == "fallback"]
    assert (event["time_s"], event["rule"]) == (TURN / 100, "policy_error")
    assert detail in event["detail"]


def test_a_policy_that_hangs_is_covered_then_replaced(simulate, mine):
    trace = simulate(policy=mine(HANG), prepare=on({TURN: impatient}), **SHORT)
    assert_steered_through(trace)
    assert trace["state"][TURN + 4 : TURN + 6].tolist() == [State.RUNNING, State.DEGRADED]
    assert set(trace.summary["overrides"]) == {"policy_late"}


def test_a_policy_that_is_late_once_stays_in_charge_and_may_print(simulate, mine, tmp_path, capfd):
    def catch_up(run):
        gate.write_text("")
        policy = run.ticker.controller.policy
        policy._deadline_s = 120.0
        policy._wait()

    os.mkfifo(gate := tmp_path / "gate")
    policy = mine(f"print('waiting'); open({str(gate)!r}).read()")
    trace = simulate(policy=policy, prepare=on({TURN: impatient, TURN + 1: catch_up}), **SHORT)
    assert_steered_through(trace)
    assert trace.summary["overrides"] == {"policy_late": 1}
    assert State.DEGRADED not in trace["state"]
    printed = capfd.readouterr()
    assert (printed.out, "waiting\n" in printed.err) == ("", True)


@pytest.mark.system
def test_a_shadow_is_logged(simulate):
    trace = simulate(shadow="steering-scale", **SHORT)
    assert np.array_equal(trace.like("shadow_"), trace.like("requested_"), equal_nan=True)
    assert trace.summary["shadow"] == {"policy": "steering-scale", "failure": None}


@pytest.mark.parametrize(("statement", "failure"), [(HANG, "in time"), ("1 / 0", "ZeroDivisionError")])
def test_a_shadow_that_fails_changes_no_command(simulate, mine, statement, failure):
    prepare = on({TURN: impatient} if statement == HANG else {})
    trace, alone = simulate(shadow=mine(statement), prepare=prepare, **SHORT), simulate(**SHORT)
    assert np.array_equal(trace.like("command_"), alone.like("command_"))
    assert np.isfinite(trace.like("shadow_")[1:TURN]).all()
    assert np.isnan(trace.like("shadow_")[TURN:]).all()
    assert failure in trace.summary["shadow"]["failure"]


def test_a_swap_in_the_curve_makes_no_torque_step(simulate):
    trace = simulate(prepare=on({TURN: swap_to("lqg")}), **SHORT)
    assert_steered_through(trace)
    assert (trace.time_of("policy"), trace.summary["policy"]) == (TURN / 100, "lqg")
    assert trace.summary["overrides"] == {}
    steps_nm = np.abs(np.diff(trace.like("applied_"), axis=0))
    assert trace["applied_front_torque_nm"][TURN] > 1.5
    assert steps_nm[TURN - 1 : TURN + 20].max() < 0.5


@pytest.mark.system
def test_the_flanges_guide_from_the_swap_to_a_passive_policy(simulate):
    trace = simulate(prepare=on({TURN: swap_to("passive")}), **SHORT)
    assert trace["status_flanges_guide"][TURN - 1 : TURN + 1].tolist() == [0, 1]
    assert (trace.summary["overrides"], trace.summary["unmet"]) == ({}, [])


@pytest.mark.system
def test_a_swap_recovers_from_degraded_and_ends_the_worker_that_hung(simulate, mine, workers):
    actions = {
        TURN: impatient,
        TURN + 20: swap_to("steering-scale"),
        TURN + 22: lambda run: workers[0].wait(60),
        TURN + 40: swap_to("lqg"),
        TURN + 42: lambda run: workers[1].wait(60),
    }
    trace = simulate(policy=mine(HANG), prepare=on(actions), **SHORT)
    assert_steered_through(trace)
    assert trace["state"][TURN + 19 : TURN + 60].tolist() == [State.DEGRADED] + [State.RUNNING] * 40


@pytest.mark.system
def test_a_bad_file_leaves_the_old_policy_running(simulate, tmp_path):
    (bad := tmp_path / "bad.onnx").write_text("not a network")
    trace = simulate(prepare=on({TURN: swap_to(bad)}), **SHORT)
    assert np.array_equal(trace.like("command_"), simulate(**SHORT).like("command_"))
    (refusal,) = [event["refused"] for event in trace.events if event.get("refused")]
    assert "bad.onnx" in refusal


@pytest.mark.system
def test_one_policy_loads_at_a_time_and_none_outlives_the_run(simulate, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    (slow := tmp_path / "slow.py").write_text(
        f"open({str(gate)!r}).read()\nclass Slow:\n    __call__ = print\n"
    )
    runs = []

    def ask(run):
        runs.append(run)
        run.order(Order("policy", label=f"{slow}:Slow"))

    trace = simulate(prepare=on({10: ask, 20: ask}), duration_s=0.3)
    gate.write_text("")
    runs[0]._policies._loader.join()
    assert [event["refused"] for event in trace.events if event.get("kind") == "policy"] == [
        "Another policy is still loading."
    ]


@pytest.mark.system
def test_the_fallback_is_compiled_before_the_first_tick():
    script = (
        "from railloop.assembly import Run; from railloop.loops.steering.config import SteeringConfig\n"
        "from railloop.policies.steering import lqg\n"
        "Run(SteeringConfig(policy='passive'), fast=True)\n"
        "assert lqg._act.signatures and lqg._advance.signatures"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parent)
