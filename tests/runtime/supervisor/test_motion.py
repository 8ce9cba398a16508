from math import inf, nan

import pytest

from railloop.runtime.loops.steering.motion import Motion

from .steering_stand import LIMITS


def going(speed, unseen=0.0, at_s=0.0):
    motion = Motion(LIMITS)
    motion.update(speed, at_s)
    motion.unseen_m_per_s += unseen
    return motion


def test_distance_is_counted_until_the_speed_is_lost():
    motion = Motion(LIMITS)
    assert (motion.update(2.0, 5.0), motion.gap_s) == (0, 0)
    assert motion.update(nan, 5.05) == pytest.approx(0.1)
    assert motion.update(nan, 5.06) == 0
    assert motion.update(1.9, 5.07) == pytest.approx(0.019)


@pytest.mark.parametrize(("sample", "believed"), [(3.0, 2.12), (2.1, 2.1), (1.9, 1.9), (-1.0, 1.88)])
def test_the_speed_changes_no_faster_than_grip_allows(sample, believed):
    motion = going(2.0, at_s=5.0)
    motion.update(sample, 5.02)
    assert motion.speed_m_per_s == pytest.approx(believed)


@pytest.mark.parametrize(("after_s", "lost"), [(0.058, False), (0.059, True)])
def test_the_speed_is_lost_after_the_longest_outage(after_s, lost):
    motion = going(1.0)
    motion.update(nan, after_s)
    assert (motion.speed_lost, motion.speed_m_per_s) == (lost, 1)


def test_a_speed_never_measured_is_lost():
    motion = going(nan)
    assert (motion.speed_lost, motion.may_be_moving, motion.at_rest) == (True, False, False)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("speed", "unseen", "for_s", "at_rest"),
    [
        (0.005, 0, 0.03 - 0.9e-6, True),
        (0.005, 0, 0.03 - 1e-6, False),
        (0.0051, 0, 0.03, False),
        (nan, 0, 0.03, False),
        (0, 0.005, 0.03, True),
        (0, 0.0051, 0.03, False),
        (0.001, 0.1, 0.03, True),
    ],
)
def test_rest_must_be_measured_for_30_ms(side, speed, unseen, for_s, at_rest):
    motion = going(0.0, side * unseen)
    motion.update(side * speed, for_s)
    assert motion.at_rest == at_rest


def test_the_first_sample_is_no_proof_of_rest():
    motion = going(0.0, at_s=5.0)
    assert not motion.at_rest
    motion.update(0.0, 5.03)
    assert motion.at_rest


@pytest.mark.parametrize(
    ("speed", "unseen", "moving"), [(0.005, 0, False), (-0.0051, 0, True), (0, 0.0051, True)]
)
def test_what_may_be_moving(speed, unseen, moving):
    assert going(speed, unseen).may_be_moving == moving


@pytest.mark.parametrize(
    ("after_s", "late", "quick"),
    [(0.58, False, False), (0.581, True, False), (1.0, True, False), (1.01, True, True)],
)
def test_a_stop_that_falls_behind(after_s, late, quick):
    motion = going(0.8)  # one axle needs a second
    motion.watch_stop(can_brake=True)
    motion.update(0.4, after_s)
    motion.watch_stop(can_brake=True)
    assert (motion.stop_is_late, motion.quick_stop_at_s) == (late, after_s if quick else inf)


@pytest.mark.parametrize(("speed", "unseen"), [(0.8, 0), (-0.8, 0), (0, 0.8)])
def test_with_no_speed_a_quick_stop_ends_by_the_clock(speed, unseen):
    motion = going(speed, unseen)
    for now_s, over in [(1.0, False), (2.5, False), (2.51, True)]:
        motion.update(nan, now_s)
        assert motion.at_rest == over
        motion.watch_stop(can_brake=True)
    assert motion.quick_stop_at_s == 1


def test_a_quick_stop_never_ends_while_the_vehicle_is_seen_to_move():
    motion = going(0.0)
    motion.watch_stop(can_brake=False)
    assert motion.quick_stop_at_s == 0
    for speed, now_s, over in [(0.4, 60.0, False), (nan, 60.99, False), (nan, 61.01, True)]:
        motion.update(speed, now_s)
        assert motion.at_rest == over


def test_a_quick_stop_may_skid_for_as_long_as_the_worst_rail_needs_from_top_speed():
    motion, skid_s = Motion(LIMITS), 2.0 / (0.015 * 9.81)
    motion.update(2.0, 100.0)
    assert not motion.may_be_skidding
    motion.watch_stop(can_brake=False)
    for after_s, skidding in [(0, True), (skid_s, True), (1.2 * skid_s, False)]:
        motion.update(0.0, 100.0 + after_s)
        assert motion.may_be_skidding == skidding
