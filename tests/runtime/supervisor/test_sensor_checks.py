"""The checks that come after the command, on a vehicle whose true motion the test prescribes."""

from math import isnan, nan

import numpy as np
import pytest

from railloop.models.vehicle import Vehicle
from railloop.runtime.core.loop import Order, State
from railloop.runtime.loops.steering.encoder_check import EncoderCheck, MotionCheck

from .steering_stand import TICK_S, reading
from .test_logic import PASSIVE, Stand

STANDBY, RUNNING, DEGRADED, STOPPING, STOPPED = State
RADIUS_M = 0.086


class Reviewed(Stand):
    """Both wheelsets go where they point. Errors are by device."""

    def __init__(self, *orders, **changes):
        self.y_m, self.wheel_errors_m = 0.0, np.zeros(4)
        super().__init__(*orders, **changes)

    def afterwards(self, actuation):
        self.logic.check_afterwards(actuation.applied)

    def roll(self, ticks, state=RUNNING, yaw_rad=0.0, errors_m=0.0, errors_m_per_s=0.0, swing_nm=0.0, **more):
        tick_s = self.logic.tick_s
        for tick in range(ticks):
            self.y_m += self.speed * yaw_rad * tick_s
            self.wheel_errors_m += np.multiply(errors_m_per_s, tick_s)
            offsets_m = -self.y_m - yaw_rad * np.array([0.125, -0.125] * 2) + errors_m
            angles_rad = self.angle_rad + (self.speed * tick_s + self.wheel_errors_m) / RADIUS_M
            requested = (swing_nm * (-1) ** tick,) * 2
            values = {"rail_offset_m": offsets_m.tolist(), "angle_rad": angles_rad.tolist()} | more
            self.actuation = self.tick(state, requested, **values)
        return [trip.rule for trip in self.logic.warnings()], self.rule


def only(index, size):
    return np.eye(4)[index] * size


def settled(*orders, **changes):
    stand = Reviewed(*orders, **changes)
    assert stand.roll(300) == ([], None)
    return stand


@pytest.mark.parametrize("index", range(4))
def test_a_drifting_profiler_is_a_warning_then_a_stop_that_leaves_it_out(index):
    stand, seen = settled(), {}
    for tenths_mm in range(1, 130):
        warnings, rule = stand.roll(3, errors_m=only(index, tenths_mm * 1e-4))
        for finding in (*warnings, rule and "stop", isnan(sum(stand.inputs)) and "left out"):
            seen.setdefault(finding, tenths_mm / 10)
    assert 0.5 < seen["profilers_disagree"] < 2 < seen["stop"] < 5.5
    assert seen["left out"] == seen["stop"]
    trip = stand.logic.reason_to_stop()
    assert trip.detail.startswith(["front_lead or front_trail", "rear_lead or rear_trail"][index // 2])


def test_a_calibration_error_is_learned_and_the_same_error_later_is_a_warning():
    errors_m = np.array([5e-4, -5e-4, 0, 0]) * 1.2
    assert Reviewed().roll(400, errors_m=errors_m) == ([], None)
    assert settled().roll(100, errors_m=errors_m) == (["profilers_disagree"], None)


def test_a_wheelset_that_goes_where_it_points_is_the_policys_fault():
    stand = settled()
    assert stand.roll(60, yaw_rad=5e-3) == ([], None)
    assert stand.logic.reason_to_hand_over((0, 0)).rule == "lateral_limit"


def test_a_wheelset_that_its_flange_holds_accuses_no_profiler():
    stand = settled(PASSIVE)
    stand.roll(180, yaw_rad=5e-3)
    assert stand.roll(100, errors_m=[-6e-4, 6e-4] * 2) == ([], None)


@pytest.mark.parametrize("index", range(4))
def test_a_wrong_encoder_is_a_warning_and_a_very_wrong_one_a_stop(index):
    stand = settled()
    assert stand.roll(100, errors_m_per_s=only(index, 0.025)) == (["encoders_disagree"], None)
    assert stand.motion_request.encoder_error_m == pytest.approx(
        (1 if index < 2 else -1) * 0.025 / 4, rel=0.15
    )
    assert stand.roll(19, errors_m_per_s=only(index, 0.15))[1] == "encoders_disagree"
    assert stand.logic.reason_to_stop().detail.startswith(["front_left", "front_right"][index % 2])
    assert stand.inputs[12] == pytest.approx(1)


def test_unequal_radii_are_learned():
    assert Reviewed(speed=2.0).roll(400, errors_m_per_s=[0.008, 0.008, 0, 0]) == ([], None)


def test_mistimed_encoders_are_no_error():
    check, random = EncoderCheck(Vehicle()), np.random.default_rng(0)
    speeds = 2 + np.diff(2 * random.uniform(-5e-4, 5e-4, (2000, 4)), axis=0) / TICK_S
    doubts = []
    for rims in [*speeds.tolist(), [nan] * 4]:
        check.update([rim / RADIUS_M for rim in rims], 0.0, TICK_S, False, False)
        doubts.append(check.suspect)
    assert not any(doubts[50:])


@pytest.mark.parametrize(("change_m_per_s2", "false"), [(0, True), (-1, False)])
def test_a_slip_that_does_not_answer_a_cut_of_torque_is_an_encoders_error(change_m_per_s2, false):
    check = EncoderCheck(Vehicle())
    for tick in range(14):
        spins = (2 + only(1, 0.2 + change_m_per_s2 * tick * TICK_S)) / RADIUS_M
        verdict = check.slip_is_false(spins, (0, 2, 0, 0), TICK_S)
    assert verdict == false


def test_the_torque_that_a_false_slip_cut_comes_back_for_the_stop():
    stand = settled(speed=2.0)
    stand.tick(requested=(3, 3), ticks=4)
    limits_nm = []
    for tick in range(1, 21):
        stand.roll(1, swing_nm=3.0, errors_m_per_s=only(0, min(0.04 * tick, 0.16)))
        limits_nm.append(stand.logic.status()[2])
    assert (stand.rule, limits_nm[-1]) == ("encoders_disagree", 6)
    assert min(limits_nm) < 3


@pytest.mark.parametrize(("share", "failed"), [(1, False), (0.5, False), (2, False), (0.1, True), (-1, True)])
def test_motion_must_follow_torque_within_what_load_and_gradient_allow(share, failed):
    check = MotionCheck(Vehicle())
    for tick in range(150):
        check.update(share * 2.5 * tick * TICK_S, 24.0, TICK_S, slippery=False)
    assert check.failed == failed


def test_full_torque_with_no_acceleration_is_a_stop():
    assert Reviewed(Order("speed", 2), speed=0.5).roll(100)[1] == "motion_mismatch"


def test_a_fallback_that_oscillates_is_a_stop_that_fades_steering_out():
    stand = settled()
    assert stand.roll(50, DEGRADED, swing_nm=0.9) == ([], None)
    assert stand.roll(30, DEGRADED, swing_nm=0.9)[1] == "fallback_fails"
    stand.roll(10, STOPPING, swing_nm=5.0)
    assert list(stand.actuation.command[:4]) == [-6] * 4


def test_a_new_policy_clears_the_fallbacks_record():
    stand = settled()
    for _ in range(3):
        assert stand.roll(50, DEGRADED, swing_nm=0.9) == ([], None)
        stand.roll(1)


def test_the_fallback_may_bring_a_wheelset_back_but_not_leave_it_out():
    stand = settled()
    stand.roll(60, yaw_rad=5e-3)
    assert stand.roll(60, DEGRADED, yaw_rad=-5e-3) == ([], None)
    stand.roll(60, DEGRADED, yaw_rad=5e-3)
    assert stand.roll(100, DEGRADED) == ([], None)
    assert stand.roll(100, DEGRADED)[1] == "fallback_fails"


def test_a_fallback_that_heads_for_the_flange_is_stopped_before_it():
    stand = settled()
    stand.roll(1, DEGRADED, yaw_rad=4e-3)
    assert stand.roll(90, DEGRADED, yaw_rad=8e-3)[1] == "fallback_fails"
    assert stand.y_m < 8e-3


def test_in_a_stop_the_fallback_is_judged_only_by_its_torque():
    stand = settled()
    stand.roll(1, DEGRADED)
    stand.roll(5, STOPPING, yaw_rad=5e-3)
    assert stand.roll(1, STOPPED) == ([], None)


def test_the_fallbacks_estimate_is_reset_once_for_each_pair_that_is_left_out():
    stand, resets = settled(), []
    for tenths_mm in range(1, 100):
        stand.roll(1, errors_m=only(0, tenths_mm * 1e-4))
        resets.append(any(trip.inputs_were_wrong for trip in stand.logic.warnings()))
    assert sum(resets) == 1
    assert [isnan(stand.inputs[at]) for at in (0, 6)] == [True, False]


def test_a_sudden_error_is_not_blamed_on_the_policy_in_the_tick_before_its_check():
    stand = settled()
    stand.roll(16, yaw_rad=-5e-3)
    stand.roll(50)
    for tick in range(1, 9):
        stand.now_s += TICK_S
        stand.angle_rad += TICK_S / RADIUS_M
        measured = reading(stand.now_s, angle_rad=stand.angle_rad, rail_offset_m=0.8e-3 + 0.9e-3 * tick)
        stand.logic.observe(measured, stand.now_s, RUNNING)
        before = stand.logic.snapshot()["sensor_checks"]
        assert stand.logic.reason_to_hand_over((0, 0)) is None
        assert stand.logic.snapshot()["sensor_checks"] == before
        stand.logic.check_afterwards(stand.logic.actuate((0, 0), RUNNING).applied)
    assert stand.logic.reason_to_stop().rule == "profilers_disagree"


@pytest.mark.parametrize(("later_ticks", "excused"), [(30, True), (50, False)])
def test_a_sensors_stop_excuses_a_policy_that_was_dismissed_just_before(later_ticks, excused):
    stand = settled()
    stand.roll(40, yaw_rad=5e-3)
    assert stand.logic.reason_to_hand_over((0, 0)).rule == "lateral_limit"
    stand.roll(later_ticks, DEGRADED)
    assert stand.roll(18, DEGRADED, errors_m_per_s=only(0, 0.17))[1] == "encoders_disagree"
    assert ("not the policy" in stand.logic.reason_to_stop().detail) == excused


@pytest.mark.parametrize(("offset_mm", "warnings"), [(13.9, []), (14.1, ["profilers_disagree"])])
def test_no_wheelset_stands_5_mm_beyond_its_flange(offset_mm, warnings):
    stand = Reviewed(PASSIVE, rail_offset_m=[0, 0, offset_mm * 1e-3, offset_mm * 1e-3])
    assert stand.roll(3, errors_m=[0, 0, offset_mm * 1e-3, offset_mm * 1e-3]) == (warnings, None)
    assert all("is about 10.2 mm wrong" in trip.detail for trip in stand.logic.warnings())
