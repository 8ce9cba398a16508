"""The four rules, the valves' order and the operator's demand."""

from itertools import permutations
from math import inf, nan

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from railloop.models.hydraulic.cylinder import Hydraulics, Lift
from railloop.policies.policy import PolicyLate
from railloop.runtime.core.loop import Order, State
from railloop.runtime.core.shadow import Shadow
from tests.runtime.supervisor.hydraulic_stand import SLOW_VALVES, Asks, Bench, wish
from tests.runtime.supervisor.marks import long_run


def rig(policy=None, kg=120, **options):
    return Bench(policy, Lift(load_kg=kg), scripted=False, **options)


@long_run
def test_a_lift_takes_13_decisions_from_tick_0():
    policy = Asks(5, 4, 3)
    bench = Bench(policy).run()
    assert bench.modes == [5] * 80 + [4] * 80 + [3] * 850 + [1] * 2
    assert len(policy.seen) == 13
    port_a_pa = (220 * 9.81 * 14 * 1.1 + 15e5 * 8.4e-4) / 75.6e-4
    assert policy.seen[0] == pytest.approx([1, 6e-3, port_a_pa, 15e5, port_a_pa, 75e5, 60e5, 0, 0.1])
    assert policy.seen[1][[0, 7, 8]] == pytest.approx([5, 0.03, 0.1228])
    assert bench.overrides == set()


@long_run
def test_the_loss_of_mode_2_has_a_closed_form():
    bench = Bench(lift=Lift(load_kg=40, other_load_pressure_pa=100e5)).run()
    mean_pa = (140 * 9.81 * 14 * 1.2475 + 15e5 * 8.4e-4) / 75.6e-4
    loss_j = 10e-3 / 60 * 15e5 * 10.1 + 75.6e-4 * 0.295 * (115e5 - mean_pa)
    assert bench.metrics["energy_loss_kj"] == pytest.approx(loss_j / 1e3, rel=1e-3)


def test_a_decision_takes_the_best_permitted_mode():
    bench = Bench(Asks([1.0, 3.0, 2.0, 0.0, 9.0])).run(1)
    assert (bench.sequence, bench.overrides) == ([3], {"mode_too_weak"})


@long_run
def test_a_decision_looks_30_mm_ahead():
    assert Bench(Asks(6), Lift(load_kg=80)).run(4.1).modes[399:401] == [6, 5]


@long_run
def test_a_load_that_grows_between_decisions_gets_a_stronger_mode_and_keeps_it():
    bench = Bench(Asks(6), Lift(load_kg=40)).run(0.3)
    bench.plant.load_kg = 200
    bench.run(0.4)
    assert bench.sequence == [6, 5] and bench.metrics["max_load_drop_mm"] < 0.5
    bench.plant.load_kg = 40
    assert bench.run(3).sequence == [6, 5, 6]


@long_run
def test_a_switch_is_not_undone_for_three_decisions_unless_the_load_needs_it():
    bench = Bench(Asks(4, 5, 4)).run(4.1)
    assert (bench.modes[::80], bench.overrides) == ([4, 5, 5, 5, 5, 4], {"mode_chatter"})
    assert Bench(Asks(5, 6, 5), Lift(load_kg=80, start_m=0.18)).run(1.7).modes[::80] == [5, 6, 5]
    assert Bench(Asks(2, 5, [nan] * 5)).run(1.7).modes[::80] == [2, 5, 2]


@long_run
@pytest.mark.parametrize(("one", "other"), list(permutations(range(2, 7), 2)))
def test_slow_valves_hold_the_load_through_every_switch(one, other):
    bench = Bench(Asks(one, other), Lift(load_kg=80), hydraulics=SLOW_VALVES).run(1)
    assert (bench.sequence, bench.overrides, bench.plant.circuit.mode) == ([one, other], set(), other)
    assert (bench.metrics["rule_violations"], bench.metrics["max_load_drop_mm"]) == (0, 0)
    assert all(15e5 <= round(pa) < 125e5 for step in bench.steps for pa in step.inputs[2:5])


def test_a_load_that_no_mode_can_lift_is_held_and_can_be_lowered():
    bench = Bench(lift=Lift(load_kg=600)).run()
    assert bench.supervisor.fault.startswith("stalled") and "overload" in bench.overrides
    assert "no mode can lift 106 kN" in bench.supervisor.fault  # 700 kg, on a lever of 15.4
    assert (bench.sequence, bench.plant.position_m) == ([1], 0.1)
    bench = Bench(lift=Lift(load_kg=600, target_m=0.05)).run()
    assert bench.supervisor.fault is None and bench.plant.position_m == pytest.approx(0.055, abs=3e-4)


def test_lowering_is_in_mode_4_whatever_the_policy_asks():
    bench = Bench(Asks(6), Lift(load_kg=120, start_m=0.3, target_m=0.2)).run()
    assert bench.sequence == [4, 1] and bench.metrics["rule_violations"] == 0
    assert bench.steps[0].command[0] == pytest.approx(-5e-3)


SCORES = st.integers(2, 6) | st.lists(st.floats(), min_size=5, max_size=5)
TIMES_S = st.sampled_from([0.0, 0.004, 0.02, 0.055, 0.12])


@long_run
@settings(max_examples=60)
@given(
    answers=st.lists(SCORES, min_size=1, max_size=8),
    kg=st.floats(0, 600),
    other_bar=st.floats(0, 125),
    start_m=st.floats(0.03, 0.35),
    times_s=st.tuples(TIMES_S, TIMES_S),
    noise=st.sampled_from([0.0, 0.002]),
)
def test_no_requests_drop_the_load_or_join_supply_to_tank(answers, kg, other_bar, start_m, times_s, noise):
    lift = Lift(load_kg=kg, other_load_pressure_pa=other_bar * 1e5, start_m=start_m, target_m=0.47)
    hydraulics = Hydraulics(valve_open_s=times_s[0], valve_close_s=times_s[1])
    metrics = Bench(Asks(*answers), lift, hydraulics=hydraulics, noise=noise).run(0.8 * len(answers)).metrics
    assert (metrics["max_load_drop_mm"], metrics["short_circuits"], metrics["blocked_chambers"]) == (0, 0, 0)
    assert noise or metrics["rule_violations"] == 0


@long_run
@given(st.lists(st.tuples(st.sampled_from([-1.0, 0.0, 1.0]), st.integers(1, 20)), max_size=20))
def test_a_joystick_that_interrupts_the_valves_never_joins_supply_to_tank(moves):
    bench = rig(Asks(*[6, 2, 5, 3] * 9), kg=40, hydraulics=SLOW_VALVES, extra=["joystick"]).run(0.01)
    for bench.world.joystick, ticks in moves:
        bench.run(ticks / 100)
    assert (bench.metrics["rule_violations"], bench.metrics["max_load_drop_mm"]) == (0, 0)
    assert bench.supervisor.fault is None


def test_valves_that_are_slower_than_believed_are_found_out():
    assert Bench(Asks(2, 3), plant=SLOW_VALVES).run(1).metrics["short_circuits"] == 1


def test_a_slow_link_only_lengthens_the_break():
    late = [{"at_s": 0, "device": "valve_b_port_b", "kind": "delay", "delay_s": 0.04}]
    bench = Bench(Asks(2, 3), hydraulics=SLOW_VALVES, faults=late).run(1.5)
    assert (bench.plant.circuit.mode, bench.metrics["rule_violations"]) == (3, 0)


def test_nothing_moves_until_a_demand_and_a_target_does_not_end_the_run():
    policy = Asks(2, 5)
    bench = rig(policy, extra=["spool_enable"]).run(0.5)
    assert (bench.sequence, bench.plant.position_m) == ([1], 0.1)
    bench.tick(Order("target", 0.13))
    assert bench.run(2).sequence == [1, 5, 1], "a lift begins with a decision of its own"
    bench.tick(Order("target", 0.1))
    assert bench.run(2).sequence == [1, 5, 1, 4, 1] and bench.supervisor.state == State.RUNNING
    assert bench.plant.position_m == pytest.approx(0.105, abs=3e-4)
    assert bench.tick(Order("stop")).command == (0,) * 10


def test_the_joystick_takes_over_from_a_target():
    bench = rig(extra=["joystick"])
    bench.tick(Order("target", 0.4))
    for bench.world.joystick in (0.1, -1.0, 0.0):
        bench.run(0.5)
    assert bench.sequence == [2, 1, 4, 1]


def test_the_joystick_must_be_centred_at_a_start():
    bench = rig(extra=["joystick"])
    bench.world.joystick = 0.6
    assert bench.run().supervisor.fault.startswith("joystick_not_centred")
    assert bench.plant.position_m == 0.1


@long_run
@pytest.mark.parametrize(("start_m", "way", "limit_m"), [(0.45, 1, 0.48), (0.05, -1, 0.02)])
def test_it_rests_at_a_stroke_limit_and_can_leave_it(start_m, way, limit_m):
    bench = Bench(lift=Lift(load_kg=120, start_m=start_m), scripted=False, extra=["joystick"], noise=0.006)
    bench.run(0.3).world.joystick = way
    assert len(bench.run(4).sequence) == 3 and "stroke_limit" in bench.overrides
    assert bench.plant.position_m == pytest.approx(limit_m, abs=2e-3)
    for bench.world.joystick, seconds in ((-way, 0.6), (way, 0.3)):
        assert bench.run(seconds).plant.speed_m_per_s * bench.world.joystick > 0.02


@long_run
@pytest.mark.parametrize("joystick", [0.3, 1 / 3, 0.36, 0.385, 0.4])
def test_noise_at_the_spools_overlap_causes_no_chatter(joystick):
    bench = rig(extra=["joystick"], noise=0.006).run(0.1)
    bench.world.joystick = joystick
    assert bench.run(3).sequence in ([1], [1, 2])


@long_run
@pytest.mark.parametrize("kg", [92, 94, 96, 98])
def test_noise_at_the_edge_of_rule_2_causes_no_chatter(kg):
    bench = rig(Asks(6), kg, extra=["joystick"], noise=0.006, seed=kg).run(0.3)
    bench.world.joystick = 0.45
    assert bench.run(10).sequence in ([1, 6, 5], [1, 5]) and bench.metrics["rule_violations"] == 0


@long_run
@pytest.mark.parametrize("way", [1, -1])
def test_a_jog_is_slow(way):
    bench = rig(start=False)
    bench.tick(Order("jog", way))
    assert bench.run(1).plant.speed_m_per_s == pytest.approx(0.01 * way)


@pytest.mark.parametrize(
    "order",
    [*(Order("target", m) for m in (0.019, 0.481, nan, inf)), Order("speed", 1), Order("zero"), Order("jog")],
)
def test_a_senseless_order_is_refused(order):
    assert rig(start=False).controller.refusal(order)


def test_a_target_does_not_outlast_a_stop():
    bench = rig()
    bench.tick(Order("target", 0.4))
    bench.tick(Order("stop"))
    assert "stopped" in bench.run().controller.refusal(Order("target", 0.3))
    bench.tick(Order("reset"), Order("start"))
    assert bench.run(1).sequence == [2, 1]


@pytest.mark.parametrize("failure", [[nan] * 5, RuntimeError("broken"), PolicyLate()])
def test_a_failed_policy_gives_way_to_the_strongest_mode_until_another_comes(failure):
    bench = Bench(Asks(5, failure)).run(1)
    assert (bench.sequence, bench.supervisor.state) == ([5, 2], State.DEGRADED)
    bench.controller.candidate = Asks(4)
    bench.tick(Order("policy"))
    assert bench.sequence == [5, 2, 4]


def test_a_late_answer_switches_no_valve():
    assert Bench(Asks(5, PolicyLate(), PolicyLate(), 4)).run(1).modes[79:83] == [5, 5, 5, 4]


def test_a_shadow_decides_when_the_policy_does():
    candidate = Asks(3, 4)
    shadow = Shadow(candidate)
    answers = [shadow.answer(step) for step in Bench().run(1).steps]
    assert answers == [wish(3)] * 80 + [wish(4)] * 20 and len(candidate.seen) == 2


def test_standby_shows_the_position_while_the_outputs_are_held():
    bench = rig(start=False, faults=[{"at_s": 0, "device": "spool", "kind": "nan"}]).run(0.1)
    assert bench.logic.status()[1] == pytest.approx(0.1)


def test_a_fast_fall_is_stopped_soon_and_its_depth_is_told():
    bench = Bench(Asks(2, 5), plant=Hydraulics(valve_close_s=0.5)).run()
    rule, _, _, _, told_mm, *_ = bench.supervisor.fault.split()
    assert rule == "load_drops:" and 10 < bench.metrics["max_load_drop_mm"] < 20
    assert float(told_mm) == pytest.approx(bench.metrics["max_load_drop_mm"], abs=2)


@long_run
def test_the_most_noise_that_a_check_passes_is_no_fall():
    assert rig(noise=0.006).run(60).supervisor.fault is None


def test_a_target_after_a_stop_is_refused_with_the_way_on():
    bench = rig().run(0.1)
    bench.tick(Order("estop"))
    assert "ctl reset" in bench.logic.refusal(Order("target", 0.3))
