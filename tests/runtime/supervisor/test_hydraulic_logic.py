"""The order and the conditions of the hydraulic step, on made-up samples."""

from math import isnan, nan

import pytest

from railloop.models.hydraulic.cylinder import Hydraulics
from railloop.models.hydraulic.devices import PRESSURES
from railloop.runtime.channels.io import Measured
from railloop.runtime.core.controller import Controller
from railloop.runtime.core.loop import Order, State
from railloop.runtime.loops.hydraulic.logic import HydraulicLogic
from railloop.runtime.loops.hydraulic.settings import Safety
from tests.runtime.supervisor.hydraulic_stand import SLOW_VALVES, Asks

LOAD_N = 70e5 * 75.6e-4 - 15e5 * 8.4e-4
TICK_S = 0.02


class Loop:
    """The piston stands unless a test moves it, and the valves confirm their last command."""

    def __init__(self, *answers, hydraulics=Hydraulics(), script_m=(), **safety):  # noqa: B008
        self.samples = dict(zip(PRESSURES, (70e5, 15e5, 70e5, 85e5, 60e5), strict=True))
        self.samples |= {"position": 0.2, "joystick": 0.0, "emergency_stop": 0.0, "spool": 0.0}
        self.samples |= dict.fromkeys(hydraulics.valves, 0.0)
        limits = Safety(**{"max_speed_error_m_per_s": 1} | safety).limits(hydraulics)
        self.logic = HydraulicLogic(hydraulics, limits, list(self.samples), script_m=script_m, tick_s=TICK_S)
        self.policy = Asks(*answers or [2])
        self.controller = Controller(self.logic, self.policy, Asks(2))
        self.now_s, self.valves = 100.0, hydraulics.valves

    def tick(self, *orders, ticks=1, gap_s=TICK_S, stale=(), **changes):
        for _ in range(ticks):
            self.now_s += gap_s
            stamps = [self.now_s - (name in stale) for name in self.samples]
            queue = [Order(order) if isinstance(order, str) else order for order in orders]
            values = list((self.samples | changes).values())
            step, orders = self.controller.step(Measured(values, stamps), self.now_s, queue), ()
            self.controller.advance_policies(step)
            self.samples |= zip(self.valves, step.command[1:], strict=False)
        return step

    def status(self, name):
        return self.logic.status()[self.logic.status_columns.index(name)]

    @property
    def fault(self):
        return self.controller.supervisor.fault


def started(*answers, **options):
    loop = Loop(*answers, **options)
    assert loop.tick("start", ticks=10).state == State.RUNNING
    return loop


def test_in_standby_it_only_measures():
    loop = Loop()
    assert loop.logic.refusal(Order("reset")) is None
    step = loop.tick(pressure_a=nan)
    assert all(map(isnan, (*step.inputs, loop.status("load_n"), loop.status("target_m"))))
    assert not step.overrides
    assert loop.tick(Order("target", 0.3), ticks=12).inputs[1] == 0 and not any(loop.tick().command)
    assert loop.logic.status() == pytest.approx([1, 0.2, 0, 0.3, LOAD_N])
    loop.tick(position=0.185, ticks=9)
    assert loop.tick("start", position=0.185).state == State.RUNNING


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"joystick": 1}, "joystick_not_centred"),
        ({"joystick": 2}, "sensor_implausible"),
        ({"valve_a_port_a": 1}, "outputs_not_confirmed"),
    ],
)
def test_a_start_waits_two_seconds_for_all_to_be_well(changes, rule):
    loop = Loop()
    assert loop.tick("start", ticks=99, **changes).state == State.STANDBY
    loop.tick(ticks=4, **changes)
    assert loop.fault.startswith(rule)


def test_the_stop_button_is_pressed_from_one_half_and_then_gives_no_demand():
    assert started().tick(emergency_stop=0.49).state == State.RUNNING
    assert started().tick(emergency_stop=0.5).state == State.STOPPED
    assert Loop().tick(Order("jog", 1), emergency_stop=1).inputs[1] == 0


def test_a_stop_has_no_demand_and_a_reset_keeps_the_valves_waiting_time():
    loop = started(hydraulics=SLOW_VALVES)
    loop.tick(joystick=1, ticks=4), loop.tick("stop")
    assert loop.tick(Order("target", 0.3)).inputs[1] == 0 and loop.tick().inputs[1] == 0
    assert not any(loop.tick("episode", Order("jog", 1)).command)


def test_a_stale_position_is_neither_used_nor_extrapolated():
    loop = started()
    loop.tick(position=0.21, ticks=3)
    before_m = loop.status("position_m")
    assert loop.status("speed_m_per_s") > 0.003
    loop.tick(position=0.22, stale=["position"], ticks=3)
    assert isnan(loop.status("position_m")) and isnan(loop.status("speed_m_per_s"))
    loop.tick(position=before_m)
    assert loop.logic.status()[1:3] == pytest.approx([before_m, 0], abs=1e-4)


def test_short_faults_are_forgotten_in_good_time_and_feed_no_check():
    loop = started()
    for _ in range(2):
        for tick in range(8):
            assert loop.tick(position=tick / 100, valve_a_port_a=1).overrides == ["sensor_implausible"]
        assert loop.tick(ticks=65).state == State.RUNNING


def test_the_estimate_follows_a_missed_tick_and_at_most_ten_seconds():
    for gap_s, travel_m in ((0.029, 2.4e-4), (0.031, 6.24e-4), (99, 0.2991)):
        loop = started(max_position_jump_m=1)
        loop.tick(joystick=1), loop.tick(gap_s=gap_s, position=nan)
        assert loop.logic.snapshot()["motion"]["flow_m"] == pytest.approx(travel_m, rel=1e-3)


def test_the_load_is_not_weighed_while_valves_switch():
    loop = started(hydraulics=SLOW_VALVES)
    loop.tick(joystick=1), loop.tick(joystick=1, pressure_a=99e5)
    assert loop.status("load_n") == pytest.approx(LOAD_N)
    assert loop.logic.snapshot()["travel_fit"]["count"] == 2
    loop.tick(), loop.tick("episode")
    assert loop.status("load_n") == pytest.approx(LOAD_N)


@pytest.mark.parametrize(("script_m", "position_m"), [((0.4,), 0.21), ((), 0.201)])
def test_only_a_scripted_start_has_a_new_load_and_position(script_m, position_m):
    loop = Loop(script_m=script_m)
    loop.tick(ticks=10), loop.tick("start", position=0.21, pressure_a=0, pressure_c=0)
    assert (loop.status("position_m"), loop.status("load_n") < 0) == (
        pytest.approx(position_m),
        bool(script_m),
    )
    assert loop.logic.snapshot()["travel_fit"]["count"] == 0


def test_each_episode_has_its_own_target():
    loop = Loop(script_m=(0.3, 0.1, 0.4))
    loop.tick("start"), loop.tick("episode", "start"), loop.tick("episode", "start")
    assert loop.status("target_m") == 0.4


def test_only_a_lift_begins_with_a_decision():
    loop = started()
    assert len(loop.policy.seen) == 1
    loop.tick(joystick=-1, ticks=2), loop.tick(ticks=2)
    assert len(loop.policy.seen) == 1
    loop.tick(joystick=1, ticks=3)
    assert len(loop.policy.seen) == 2


def test_a_new_lift_a_new_policy_and_the_fallback_are_not_bound_by_the_last_switch():
    def switched(*answers):
        loop = started(2, 2, 3, *answers, max_tick_gap_s=1, max_position_jump_m=1, max_position_error_m=1)
        loop.tick(joystick=0.4), loop.tick(joystick=0.4, gap_s=0.8)
        assert loop.status("mode") == 3
        return loop

    assert switched(2).tick(joystick=0.4, gap_s=0.8).overrides == ["mode_chatter"]
    for loop, step in ((switched(2), {}), (switched([nan] * 5), {"gap_s": 0.8})):
        loop.tick(*["policy"] * (not step), joystick=0.4, **step)
        assert loop.status("mode") == 2
    loop.controller.fallback = Asks(3)
    loop.tick(joystick=0.4, gap_s=0.8)
    assert loop.status("mode") == 3


def test_a_stall_blames_the_load_only_if_no_mode_can_lift_it():
    def fault(target_m, pressure_pa):
        loop = Loop(hydraulics=Hydraulics(spool_gain_m2_per_s=1e-4), max_tick_gap_s=9)
        heavy = {"pressure_a": pressure_pa, "pressure_c": pressure_pa}
        loop.tick("start", Order("target", target_m), **heavy), loop.tick(gap_s=5.1, **heavy)
        return loop.fault

    assert (
        "no mode" in fault(0.3, 190e5)
        and fault(0.3, 70e5).endswith("5 s")
        and fault(0.1, 190e5).endswith("5 s")
    )
    loop = Loop()
    loop.tick("start", Order("target", 0.3), pressure_a=190e5), loop.tick(gap_s=1, pressure_a=190e5)
    assert loop.fault == "missed_deadlines: no tick ran for 1000 ms"


def test_a_warning_lasts_one_tick():
    loop, warned = started(max_frozen_travel_m=0.4), []
    for _ in range(22):
        loop.tick(joystick=0.4, pressure_b=23e5)
        warned += [trip.rule for trip in loop.logic.warnings()]
    assert warned == ["pressures_disagree"]


def test_a_wrong_position_that_never_changes_is_called_frozen():
    loop = started(max_position_error_m=0.005)
    for tick in range(40):
        port_a_pa = 70e5 + LOAD_N / 1.2 * 0.03 * TICK_S * tick / 75.6e-4
        step = loop.tick(joystick=1, pressure_a=port_a_pa, pressure_c=port_a_pa)
        if step.state != State.RUNNING:
            break
    assert loop.fault.startswith("sensor_frozen: position") and tick < 25
