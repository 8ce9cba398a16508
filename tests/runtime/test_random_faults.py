"""Seeded random faults, stalls, orders and hostile policies, on random tracks with no run-out."""

import math

import numpy as np
import pytest

from railloop.policies.policy import Policy, PolicyLate
from railloop.runtime.core.clocks import SimulatedClock
from railloop.runtime.core.loop import State
from railloop.sim_hal.faults import STREAM_KINDS
from railloop.sim_hal.steering import devices

HOSTILE = {
    "full": lambda random, calls, good: np.full(2, 6.0),
    "opposed": lambda random, calls, good: np.array([-1e300, 1e300]),
    "inverted": lambda random, calls, good: -good,
    "noise": lambda random, calls, good: random.normal(0, 5, 2),
    "chatter": lambda random, calls, good: np.full(2, 6.0 * (-1) ** calls),
    "swing": lambda random, calls, good: np.full(2, 6 * math.sin(calls / 5)),
    "lazy": lambda random, calls, good: 0 * good,
    "nan": lambda random, calls, good: good * math.nan,
    "raises": lambda random, calls, good: 1 / 0,
    "hangs": lambda random, calls, good: throw(PolicyLate),
}
FAULT_KINDS = devices.FAULT_KINDS | {"policy": STREAM_KINDS}


def throw(error):
    raise error


class Hostile(Policy):
    can_warm_up = False

    def __init__(self, good, turn, after_calls, random):
        self.name, self.engine, self.signals = "hostile", "python", good.signals
        self.good, self.turn, self.after_calls, self.random, self.calls = good, turn, after_calls, random, 0

    def act(self, inputs):
        self.calls += 1
        good = self.good.act(inputs)
        return good if self.calls < self.after_calls else self.turn(self.random, self.calls, good)

    def advance(self, inputs, applied):
        self.good.advance(inputs, applied)


class Stalling(SimulatedClock):
    def __init__(self, at_s, for_s):
        super().__init__()
        self.at_s, self.until_s = at_s, at_s + for_s

    def spin_until(self, time_s):
        return super().spin_until(self.until_s if self.at_s <= time_s < self.until_s else time_s)


def pick(random, options):
    return list(options)[random.integers(len(options))]


def scenario(seed):
    """Return the arguments of `simulate`, and the track's length."""
    random = np.random.default_rng(seed)
    speed = pick(random, [0.3, 1.0, 2.0, 2.0])
    curve = {"radius_m": random.uniform(15, 40), "turn": pick(random, ["left", "right"])}
    length_m = 6 * speed
    sections = [{"length_m": length_m / 3}, {"length_m": length_m * 2 / 3, **curve}]
    faults = []
    for _ in range(random.integers(0, 4)):
        device = pick(random, FAULT_KINDS)
        fault = {"at_s": random.uniform(0, 6), "device": device, "kind": pick(random, FAULT_KINDS[device])}
        fault |= {"for_s": pick(random, [None, None, 0.01, 0.03, 0.05, 0.2, 1.0])}
        if fault["kind"] == "gain":
            fault["size"] = random.uniform(-1, 3)
        faults.append(fault | {"size_m": random.uniform(-0.01, 0.01), "delay_s": random.uniform(0.01, 0.2)})
    orders = [{"at_s": random.uniform(0, 6), "kind": pick(random, ["stop", "estop"])}] * (
        random.random() < 0.2
    )
    turn, after_calls = (
        pick(random, HOSTILE.values()),
        random.integers(500) if random.random() < 0.4 else math.inf,
    )

    def prepare(run):
        controller = run.ticker.controller
        controller.policy = Hostile(controller.policy, turn, after_calls, random)

    return {
        "seed": seed,
        "policy": pick(random, ["steering-scale", "lqg"]),
        "speed_m_per_s": speed,
        "track": {"sections": sections, "run_out_m": 0},
        "simulation__start_speed_m_per_s": pick(random, [0, speed]),
        "faults": faults,
        "orders": orders,
        "duration_s": 60,
        "prepare": prepare,
        "clock": Stalling(random.uniform(0, 6), pick(random, [0, 0, 0, 0.02, 0.045])),
    }, length_m


def assert_safe(trace, length_m):
    torques_nm = trace.like("command_", "torque_nm")
    assert np.abs(torques_nm).max() <= 6
    assert trace["state"][-1] == State.STOPPED
    assert not torques_nm[-1].any()
    assert abs(trace["true_speed_m_per_s"][-1]) < 0.02
    assert trace["true_speed_m_per_s"].max() < 2.25
    assert trace["true_position_m"].max() < length_m
    steps_nm = np.abs(np.diff(trace.like("applied_"), axis=0))
    assert (
        steps_nm[(trace["overrides"][1:] == 0) & (trace["overrides"][:-1] == 0)][:-1].max(initial=0)
        <= 2 + 1e-9
    )


@pytest.mark.parametrize(
    "seeds", [range(30), range(30, 60), pytest.param(range(60, 1000), marks=pytest.mark.system)], ids=str
)
def test_whatever_breaks_the_vehicle_ends_at_rest_within_its_limits(simulate, seeds):
    for seed in seeds:
        arguments, length_m = scenario(seed)
        try:
            assert_safe(simulate(**arguments), length_m)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {arguments}") from error
