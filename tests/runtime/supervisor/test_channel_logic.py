"""The rules of a loop over scalar channels, through the controller."""

from itertools import count
from math import inf, isnan, nan

import pytest

from railloop.channels import Actuator, Laws, Sensor, Signals
from railloop.hal.plugins import Command
from railloop.runtime.channels.harm import ChannelHarm
from railloop.runtime.channels.io import Measured
from railloop.runtime.channels.logic import ChannelLogic
from railloop.runtime.channels.validation import ChannelValidator
from railloop.runtime.core.controller import Controller
from railloop.runtime.core.loop import Order, State

SAFE_W = 5.0


class HeaterLaws(Laws):
    signals = Signals("heater", 100.0, ("target_k", "sum_k_s"), ("power_w",))
    laws = ("asked", "low", "broken", "raising", "double")

    def asked(self, target_k, sum_k_s):
        return [target_k]

    def low(self, target_k, sum_k_s):
        return [10.0]

    def broken(self, target_k, sum_k_s):
        return [nan]

    def raising(self, target_k, sum_k_s):
        return [1 / 0]

    def double(self, sum_k_s, target_k):
        return [target_k] * (1 if sum_k_s < 10 else 2)


class Heater:
    """Its output confirms each command one tick later."""

    safe_after_s = 0.1

    def __init__(self, target_k=50.0, policy="asked", fallback="low", max_rate_per_s=inf):
        self.sensors = {"oven_k": Sensor(200, 400, frozen_s=0.2)}
        self.actuators = {"power_w": Actuator(0, 100, SAFE_W, max_rate_per_s)}
        self.derived = {"sum_k_s": 0.0}
        setpoints = {Command("heat", "target_k", "", low=0, high=90): target_k}
        self.logic = ChannelLogic(self, HeaterLaws.signals, setpoints, 0.05, 0.01)
        self.controller = Controller(self.logic, HeaterLaws().law(policy), HeaterLaws().law(fallback))
        self.now_s, self.power_w, self.samples = 10.0, SAFE_W, count()

    def derive(self, values, tick_s):
        return {"sum_k_s": values["sum_k_s"] + values["oven_k"] * tick_s}

    def reason_to_stop(self, values):
        return "too hot" if values["oven_k"] > 380 else None

    def reason_to_hand_over(self, values):
        return "hot" if values["oven_k"] > 350 else None

    def tick(self, *orders, ticks=1, gap_s=0.01, oven_k=None, age_s=0.0, error_w=0.0):
        for _ in range(ticks):
            self.now_s += gap_s
            value = 300 + next(self.samples) % 2 * 1e-3 if oven_k is None else oven_k
            measured = Measured((value, self.power_w + error_w), (self.now_s - age_s, self.now_s))
            queue = [Order(order) if isinstance(order, str) else order for order in orders]
            step, orders = self.controller.step(measured, self.now_s, queue), ()
            self.power_w = step.command[0]
        return step

    @property
    def rule(self):
        return (self.controller.supervisor.fault or "").partition(":")[0]


def running(**options):
    heater = Heater(**options)
    assert heater.tick("start").state == State.RUNNING
    return heater


def test_it_is_safe_and_unarmed_until_a_start():
    heater = Heater()
    assert heater.tick(ticks=50, oven_k=300).command == (SAFE_W, 0)
    assert heater.tick("start", error_w=nan, gap_s=1).command == (SAFE_W, 1)
    assert heater.tick(oven_k=300).command == (50, 0)


def test_a_start_waits_two_seconds_for_its_channels():
    heater = Heater()
    assert heater.tick("start", ticks=199, oven_k=nan).state == State.STANDBY
    assert heater.tick(ticks=4, oven_k=nan).state == State.STOPPING and heater.rule == "not_finite"


def test_it_does_not_start_beyond_a_limit():
    heater = Heater()
    assert heater.tick("start", oven_k=390).command == (SAFE_W, 0) and heater.rule == "limit_exceeded"


@pytest.mark.parametrize(
    ("fault", "tolerated_ticks", "rule"),
    [
        ({"age_s": 0.051}, 0, "stale_sample"),
        ({"oven_k": nan}, 4, "not_finite"),
        ({"oven_k": 400.1}, 4, "out_of_range"),
        ({"oven_k": 199.9}, 4, "out_of_range"),
        ({"oven_k": 200.0}, 20, "frozen_sample"),
        ({"oven_k": 400.0}, 0, "limit_exceeded"),
        ({"error_w": 1.1}, 4, "actuator_fault"),
        ({"error_w": -1.1}, 4, "actuator_fault"),
        ({"gap_s": 0.06}, 0, "missed_deadlines"),
    ],
)
def test_a_fault_ends_in_the_safe_state_and_is_latched(fault, tolerated_ticks, rule):
    heater = running()
    heater.tick(ticks=10)
    if tolerated_ticks:
        assert heater.tick(ticks=tolerated_ticks, **fault).command == (50, 0)
    assert heater.tick(ticks=2, **fault).command == (SAFE_W, 0) and heater.rule == rule
    assert heater.tick(ticks=3).state == State.STOPPING
    step = heater.tick("start", ticks=9)
    assert (step.state, step.command) == (State.STOPPED, (SAFE_W, 0))
    assert heater.tick("reset").command == (SAFE_W, 0)
    assert heater.tick("start").command == (50, 0)
    assert heater.tick("stop", ticks=9).state == State.STOPPING


@pytest.mark.parametrize("flaw", [{"age_s": 0.049}, {"error_w": 0.9}, {"error_w": -0.9}, {"gap_s": 0.05}])
def test_a_small_flaw_is_no_fault(flaw):
    assert running().tick(ticks=100, **flaw).state == State.RUNNING


@pytest.mark.parametrize(("asked", "applied"), [(-1, 0), (0, 0), (100, 100), (101, 100)])
def test_an_output_stays_within_its_range(asked, applied):
    step = running(target_k=asked).tick()
    assert (step.command[0], step.overrides) == (applied, ["output_limit"] * (asked != applied))


def test_an_output_keeps_its_rate_but_a_stop_is_at_once():
    heater = running(max_rate_per_s=100)
    step = heater.tick(ticks=9)
    assert (step.command[0], step.overrides) == (15, ["rate_limit"])
    assert heater.tick(Order("heat", 0), ticks=3).command[0] == 12
    assert heater.tick("estop").command[0] == SAFE_W


def test_the_fallback_takes_over_at_the_loops_own_limit():
    step = running().tick(oven_k=360)
    assert (step.state, step.command[0], step.overrides) == (State.DEGRADED, 10, ["policy_limit"])


def test_a_fallback_with_no_answer_is_a_stop():
    heater = Heater(policy="broken", fallback="broken")
    assert heater.tick("start").command[0] == SAFE_W
    assert heater.tick().state == State.STOPPING and heater.rule == "no_command"


@pytest.mark.parametrize("order", [Order("heat", 91), Order("heat", -1), Order("heat", nan), Order("jog", 1)])
def test_an_order_out_of_range_is_refused(order):
    assert Heater().controller.refusal(order)


def test_a_reset_keeps_the_setpoint_and_forgets_what_was_derived():
    heater = running()
    heater.tick(Order("heat", 90), ticks=9)
    assert heater.logic.status() == pytest.approx([90, 30], rel=1e-4)
    heater.tick("stop", ticks=20)
    assert heater.tick("reset", "start").inputs == pytest.approx([90, 3], rel=1e-4)


def test_a_fallback_that_raises_is_a_stop():
    heater = running(fallback="raising")
    step = heater.tick(oven_k=360)
    assert (step.state, step.command[0]) == (State.STOPPING, SAFE_W)
    assert "HeaterLaws.raising raised ZeroDivisionError" in heater.controller.supervisor.fault


def test_a_law_takes_its_inputs_by_name_and_must_return_each_output():
    heater = running(policy="double", fallback="double")
    assert heater.tick().command[0] == 50
    assert heater.tick(ticks=2).command[0] == SAFE_W
    assert "must return [power_w], not [50.0, 50.0]" in heater.controller.supervisor.fault


@pytest.mark.parametrize("method", ["derive", "reason_to_stop", "reason_to_hand_over"])
def test_an_exception_in_the_loops_method_is_a_stop_that_names_the_line(method):
    def broken(values, *_):
        return values["absent"]

    heater = running()
    setattr(heater, method, broken)
    step = heater.tick()
    assert (step.state, step.command[0], heater.rule) == (State.STOPPING, SAFE_W, "loop_error")
    code = broken.__code__
    place = f"broken raised KeyError('absent') at {code.co_filename}, line {code.co_firstlineno + 1}."
    assert place in heater.controller.supervisor.fault


@pytest.mark.parametrize(
    "derived", [{"sum_k_s": nan}, {}, {"sum_k_s": 1, "oven_k": 1}, {"sum_k_s": "a"}, None]
)
def test_a_wrong_derived_value_is_a_stop(derived):
    heater = running()
    heater.derive = lambda values, tick_s: derived
    assert heater.tick().command[0] == SAFE_W and heater.rule == "loop_error"


@pytest.mark.parametrize(
    ("states", "oven_k", "found"),
    [
        ([1, 2, 1], 300, "at 0.02 s, too long"),
        ([1, 1, 0, 1, 1, 3, 1], 300, None),
        ([1], nan, "cannot be judged"),
    ],
)
def test_the_limits_are_judged_on_the_truth_while_the_loop_runs(states, oven_k, found):
    heater = Heater()
    heater.reason_to_stop = lambda it: "too long" if it["sum_k_s"] > it["target_k"] + it["power_w"] else None
    columns = ("time_s", "state", "true_oven_k", "applied_power_w", "status_target_k")
    monitor = ChannelHarm(heater, columns, ["target_k"], 0.01)
    for tick, state in enumerate(states):
        monitor.tick([tick / 100, state, oven_k, 5, 3])
    assert found in monitor.harms["beyond_limit"] if found else not monitor.harms


def test_an_actuator_may_confirm_any_command_of_the_last_max_age():
    def rule(ticks_late):
        heater, sent_w = running(max_rate_per_s=300), [SAFE_W] * 20
        for _ in range(14):
            sent_w.append(heater.power_w)
            heater.tick(error_w=sent_w[-1 - ticks_late] - heater.power_w)
        return heater.rule

    assert (rule(5), rule(6)) == ("", "actuator_fault")


def test_the_margin_of_a_confirmation_is_a_share_of_the_range():
    heater = Heater()
    heater.actuators["power_w"] = Actuator(-100, 100, SAFE_W)
    logic = ChannelLogic(heater, HeaterLaws.signals, {Command("heat", "target_k", ""): 1}, 0.05, 0.01)
    assert logic.observe(Measured((300, SAFE_W + 1.9), (1, 1)), 1, State.STANDBY) == [1, 3]


def test_a_pause_is_a_fault_only_while_it_runs():
    assert running().tick(gap_s=0.0545).state == State.RUNNING
    assert running().tick(gap_s=0.0555).state == State.STOPPING
    heater = running()
    heater.tick("stop"), heater.tick(gap_s=1)
    heater.tick("reset"), heater.tick(ticks=2)
    assert heater.tick("start", gap_s=1).state == State.RUNNING
    heater.tick("stop"), heater.tick(gap_s=0.07)
    assert not heater.rule


def test_a_stop_derives_nothing_and_judges_no_limit():
    heater = running()
    assert isnan(heater.tick("stop").inputs[0]) and heater.logic.status()[1] == pytest.approx(3)
    heater = Heater()
    assert all(map(isnan, heater.logic.status()))
    heater.tick("start", "stop", oven_k=390)
    assert not heater.rule


def test_one_value_that_is_no_number_is_enough():
    heater = Heater()
    heater.derived = {"sum_k_s": 0.0, "other": 0.0}
    heater.derive = lambda values, tick_s: {"sum_k_s": 1, "other": nan}
    assert heater.tick("start").state == State.STANDBY
    logic = running().logic
    assert logic.actuate([1, nan], State.RUNNING).command[0] == SAFE_W
    logic.reset()
    assert logic.reason_to_stop() is None


def test_a_snapshot_holds_all_state():
    heater, twin = running(max_rate_per_s=100), Heater(max_rate_per_s=100)
    heater.tick(ticks=5)
    twin.controller.restore(heater.controller.snapshot())
    twin.now_s, twin.power_w = heater.now_s, heater.power_w
    assert twin.tick(oven_k=nan) == heater.tick(oven_k=nan)


def test_a_channel_has_no_value_before_its_first_good_sample_and_is_usable_up_to_its_limits():
    validator = ChannelValidator("level", max_age_s=1, frozen_s=2)
    assert validator.check(nan, -1, 0, 0, 9, running=True).rule == "not_finite" and isnan(validator.value)
    assert not any(validator.check(0, now_s - 1, now_s, 0, 9, running=True) for now_s in (5, 7))


def test_the_truth_is_judged_with_the_command_that_was_acting():
    heater = Heater()
    heater.reason_to_stop = lambda it: "too much" if it["power_w"] > 50 else None
    monitor = ChannelHarm(heater, ("time_s", "state", "true_oven_k", "applied_power_w"), [], 0.01)
    monitor.tick([0, 1, 300, 60]), monitor.tick([1, 1, 300, 0])
    assert "at 1.00 s" in monitor.harms["beyond_limit"]
