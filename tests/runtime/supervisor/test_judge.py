"""What the steering judge passes on to its checks, and when it judges the fallback."""

from dataclasses import replace
from math import inf, isnan

import pytest

from railloop.runtime.core.loop import Order, State
from railloop.runtime.loops.steering.curvature import CurvatureMap

from .steering_stand import LIMITS
from .test_logic import BLIND, PASSIVE, QUICK_STOP, Stand, steering
from .test_sensor_checks import Reviewed, only
from .test_slip import skid

STANDBY, RUNNING, DEGRADED, STOPPING, STOPPED = State
CURVE_FROM_10_M = CurvatureMap([(0, 0, 0), (10, 0.128, 0), (99, 0.128, 0)])  # its chord offset is 1 mm


def stored(stand, part):
    return stand.logic.snapshot()[part]


def cut_torque(stand, cut_nm):
    guard = stored(stand, "slip_guard") | {"cut_nm": cut_nm, "at_s": stand.now_s}
    stand.logic.restore(stand.logic.snapshot() | {"slip_guard": guard})


@pytest.mark.parametrize(
    ("at_m", "speed", "error_m", "chords_mm"),
    [
        (9.87, 0, 0, [0, 0]),
        (9.88, 0, 0, [0.5, 0]),
        (10.13, 0, 0, [1, 0]),
        (10.28, 0, 0, [1, 0.5]),
        (10.53, 0, 0, [1, 1]),
        (9.87, -2, 0, [0.5, 0]),
        (9.80, 2, 0, [0, 0]),
        (9.87, 0, -0.01, [0.5, 0]),
    ],
)
def test_each_wheelset_allows_for_the_curve_that_its_profilers_may_reach(at_m, speed, error_m, chords_mm):
    stand = Reviewed(speed=speed, curvatures=CURVE_FROM_10_M)
    stand.logic.apply_order(Order("zero", at_m - speed * 0.01))
    stand.motion_request.add_encoder_error(error_m)
    stand.tick(STANDBY)
    assert stored(stand, "guidance")["chords_m"] == pytest.approx([mm * 1e-3 for mm in chords_mm])


def test_the_doubt_of_the_position_grows_with_travel_until_it_is_set_again():
    request = Stand(speed=0.0).motion_request
    request.advance(-10.0)
    request.add_encoder_error(-0.1)
    assert request.position_doubt_m == pytest.approx(0.3)
    request.lose_position()
    assert (request.position_doubt_m, isnan(request.known_position_m)) == (inf, True)
    request.apply_order(Order("zero"))
    assert request.position_doubt_m == 0


def test_a_vehicle_that_is_moved_by_hand_accuses_no_sensor():
    assert Reviewed().roll(30, STANDBY, errors_m_per_s=only(0, 0.15)) == ([], None)


@pytest.mark.parametrize(
    ("modes", "changes", "warnings"),
    [({}, {}, ["encoders_disagree"]), ({"probing": True}, {}, []), ({}, {"drive_at_s": {0: -inf}}, [])],
)
def test_axles_with_unequal_traction_may_creep_unequally(modes, changes, warnings):
    stand = Reviewed(speed=2.0, **modes)
    assert stand.roll(30, errors_m_per_s=only(0, 0.05), **changes)[0] == warnings


def test_the_checks_allow_for_slides_while_the_torque_is_cut_and_in_a_quick_stop():
    cut, quick = Reviewed(speed=2.0), Reviewed(speed=2.0)
    cut_torque(cut, 0.9)
    assert quick.tick(STOPPING) == QUICK_STOP
    for stand, state in [(cut, RUNNING), (quick, STOPPING)]:
        assert stand.roll(25, state, errors_m_per_s=only(0, 0.07))[0] == []


def test_a_profiler_that_is_left_out_does_not_undo_a_cut_of_torque():
    stand = Reviewed(rail_offset_m={0: 0.03})
    cut_torque(stand, 3.0)
    assert stand.roll(2, errors_m=only(0, 0.03))[1] == "profilers_disagree"
    assert stand.logic.status()[2] < 3.1


def test_a_doubt_that_stands_keeps_the_policy_and_the_fallback_from_blame():
    stand = Reviewed(speed=2.0)
    stand.roll(30, errors_m_per_s=only(0, 0.06))
    stand.roll(30, DEGRADED, yaw_rad=4e-3, errors_m_per_s=only(0, 0.06))
    assert stand.logic.reason_to_hand_over((0, 0)) is None
    assert stored(stand, "fallback_watch")["astray_m"] == 0


@pytest.mark.parametrize(
    ("orders", "states", "changes", "judged_ticks"),
    [
        ((), [DEGRADED, STOPPING], {}, 2),
        ((), [RUNNING, STOPPING], {}, 0),
        ((PASSIVE,), [DEGRADED], {}, 0),
        ((), [DEGRADED], BLIND, 0),
    ],
)
def test_the_fallbacks_torque_is_judged_while_it_steers_by_good_inputs(orders, states, changes, judged_ticks):
    stand = Reviewed(*orders)
    for state in states:
        stand.tick(state, **changes)
    assert stored(stand, "fallback_watch")["steering_s"] == pytest.approx(0.01 * judged_ticks)


@pytest.mark.parametrize("speed", [0.04, -0.04])
def test_the_fallbacks_offset_is_judged_by_distance_and_not_in_a_stop(speed):
    stand = Reviewed(speed=speed)
    for state, offset_m in [(DEGRADED, 1e-3), (DEGRADED, 1.9e-3), (DEGRADED, 2.1e-3), (STOPPING, 2.1e-3)]:
        stand.logic.restore(stand.logic.snapshot() | {"sensor_checks": {}})
        stand.tick(state, rail_offset_m=offset_m)
    assert stored(stand, "fallback_watch")["astray_m"] == pytest.approx(4e-4)


@pytest.mark.parametrize(
    "state", [{"stop_distance": {"braking_first": True}}, {"fallback_watch": {"failure": "it failed"}}]
)
def test_no_policy_is_judged_once_it_no_longer_steers(state):
    stand = steering(0, 0)
    stand.logic.restore(stand.logic.snapshot() | state)
    assert not any(stand.logic.reason_to_hand_over((nm, nm)) for nm in (6, -6) * 9)


@pytest.mark.parametrize(("sweeping", "speed"), [(False, 0.0), (True, 0.5)])
def test_only_a_sweep_at_rest_excuses_the_law(sweeping, speed):
    stand = Stand(Order("start"), speed=speed, sweeping=sweeping)
    assert any(stand.logic.reason_to_hand_over((nm, nm)) for nm in (6, -6) * 9)
    assert ("sweep" in stand.logic.snapshot()) == sweeping


def test_steering_fades_back_in_after_a_dropout():
    stand = steering(1, 1)
    stand.tick(requested=(1, 1), **BLIND)
    assert stand.tick(requested=(2, 2)).applied == pytest.approx((1.25, 1.25))


@pytest.mark.parametrize(("changes", "first_m"), [({}, 0.62), ({"drive_faulted": {0: True}}, 0.18)])
def test_braking_comes_first_when_the_planned_distance_needs_it(changes, first_m):
    """The stand does not slow down. With all drives, 1.64 m are planned, and 1.04 m are the last chance."""
    stand, ticks = steering(5, 5, speed=2.0), 0
    while not stored(stand, "stop_distance")["braking_first"] and ticks < 50:
        applied = stand.tick(STOPPING, (5, 5), **changes).applied
        ticks += 1
    assert 0.02 * ticks == pytest.approx(first_m, abs=0.03)
    assert applied[1] < 1.21


def test_a_stop_that_has_slipped_is_not_held_to_a_distance():
    stand = steering(0, 0, speed=2.0)
    skid(stand, STOPPING, ticks=2)
    stand.tick(STOPPING, ticks=45)
    assert not stored(stand, "stop_distance")["braking_first"]


def test_a_stop_that_is_on_time_leaves_steering_the_whole_limit():
    assert steering(6, 6, speed=2.0).tick(STOPPING, (6, 6)).applied == (6, 6)


@pytest.mark.parametrize(("state", "limited"), [(RUNNING, True), (STOPPING, False)])
def test_only_in_a_quick_stop_may_a_slide_go_on_for_seconds(state, limited):
    stand = Stand(speed=2.0)
    stand.tick(state)
    skid(stand, state, ticks=3)
    for _ in range(160):
        stand.speed -= 0.009
        stand.tick(state, torque_nm=-0.1)
    assert bool(stand.logic.status()[1]) != limited


def test_a_first_slide_excuses_its_encoder_and_a_cut_of_torque_returns_in_the_same_tick():
    stand = steering(0, 0, speed=1.0)
    stand.tick(ticks=3, torque_nm=-5.0)
    stand.speed -= 0.28
    stand.tick(torque_nm=-5.0)
    assert not isnan(stand.inputs[12])
    stand = steering(0, 0)
    cut_torque(stand, 0.001)
    assert stand.tick().overrides == []


@pytest.mark.parametrize(("speed", "over_after_s"), [(1, 4 / 0.14), (-1, 4 / 0.14), (30, 34 / 0.14)])
def test_locked_wheels_are_waited_for_as_long_as_the_speed_could_need(speed, over_after_s):
    motion = Stand(speed=speed, limits=replace(LIMITS, max_speed_m_per_s=34)).logic._sensing.motion
    motion.watch_stop(can_brake=False)
    for share, over in [(0.99, False), (1.01, True)]:
        motion.update(speed, motion.quick_stop_at_s + share * over_after_s)
        assert (motion.may_be_skidding, motion.quick_stop_overdue) == (not over, over)


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize(("slowed", "overdue"), [(0.19, True), (0.21, False)])
def test_a_quick_stop_is_waited_for_while_it_slows_as_fast_as_coasting(way, slowed, overdue):
    motion = Stand(speed=way * 1.0, now_s=9.0).logic._sensing.motion
    motion.watch_stop(can_brake=False)
    motion.update(way * (1 - slowed), motion.now_s + 20)
    assert motion.quick_stop_overdue == overdue


def test_a_stop_with_no_speed_ends_though_the_guard_last_saw_a_slip():
    stand = steering(0, 0, speed=0.5)
    skid(stand, STOPPING, ticks=2)
    stand.tick(STOPPING, ticks=5, gap_s=9.0, angle_at_s=-inf)
    motion = stored(stand, "motion") | {"quick_stop_from_m_per_s": 9.0}  # so that it is not overdue
    stand.logic.restore(stand.logic.snapshot() | {"motion": motion})
    assert (stand.logic.status()[1], stand.logic.is_safe()) == (1, True)


def test_one_wheels_slip_cuts_the_torque_in_the_tick_of_its_second_sample():
    stand = steering(0, 0, speed=2.0)
    stand.tick(ticks=3, torque_nm=3.0)
    for ahead_m, overrides in [(1e-3, []), (3e-3, ["slip_guard"])]:
        angle_rad = stand.angle_rad + 0.02 / 0.086
        angles_rad = [angle_rad + ahead_m / 0.086] + [angle_rad] * 3
        assert stand.tick(angle_rad=angles_rad, torque_nm=3.0).overrides == overrides
