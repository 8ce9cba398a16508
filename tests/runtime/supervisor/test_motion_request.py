from dataclasses import replace
from math import inf, nan

import pytest

from railloop.runtime.core.loop import Order
from railloop.runtime.loops.steering.motion_request import MotionRequest

from .steering_stand import LIMITS, rule_of

LOST = Order("forget_position")


def after(*orders, length_m=20.0, limits=LIMITS):
    motion_request = MotionRequest(limits, length_m, 1.0)
    for order in orders:
        motion_request.apply_order(order)
    return motion_request


@pytest.mark.parametrize(
    ("kind", "allowed", "refused", "words"),
    [
        ("speed", (0, 2), (-0.01, 2.01, nan), "from 0 to 2 m/s"),
        ("zero", (0, 20), (-0.01, 20.01, nan), "from 0 to 20 m"),
        ("jog", (0.1, -0.1), (0, nan), "direction"),
        ("target", (), (1,), "no target"),
        ("stop", (nan,), (), ""),
    ],
)
def test_values_out_of_range_are_refused(kind, allowed, refused, words):
    assert not any(after().refusal(Order(kind, value)) for value in allowed)
    assert all(words in after().refusal(Order(kind, value)) for value in refused)


def test_a_start_needs_a_known_position_with_track_ahead():
    start = Order("start")
    assert "unknown" in after(LOST).refusal(start)
    assert "at the end" in after(Order("zero", 20)).refusal(start)
    assert not after(LOST, Order("zero", 19.99)).refusal(start)
    assert not after(LOST, Order("episode")).refusal(start)
    assert not after(LOST, length_m=inf).refusal(start)
    assert not after(Order("zero", 20), LOST).refusal(Order("jog", -1))


def test_at_the_end_a_jog_goes_back_only():
    at_the_end = after(Order("zero", 20))
    assert "at the end" in at_the_end.refusal(Order("jog", 1))
    assert "direction" in at_the_end.refusal(Order("jog", 0))
    assert not at_the_end.refusal(Order("jog", -1))
    assert not at_the_end.refusal(Order("speed", 1))
    assert not after(Order("zero", 20), LOST).refusal(Order("jog", 1))


@pytest.mark.parametrize("end", ["start", "reset"])
@pytest.mark.parametrize("way", [1, -1])
def test_a_jog_is_at_walking_pace_and_leaves_the_speed_set(way, end):
    assert (after().target_m_per_s, after().position_m, after().backward) == (0, 0, False)
    motion_request = after(Order("speed", 1.5), Order("jog", 9 * way), Order("renew"))
    assert (motion_request.target_m_per_s, motion_request.backward) == (0.2 * way, way < 0)
    motion_request.apply_order(Order(end))
    assert (motion_request.target_m_per_s, motion_request.backward) == (1.5, False)


def test_a_jog_keeps_to_a_lower_speed_limit():
    motion_request = after(Order("jog", -1), limits=replace(LIMITS, max_speed_m_per_s=0.1))
    assert (motion_request.target_m_per_s, rule_of(motion_request.reason_to_stop(-0.14))) == (
        -0.1,
        "speed_limit",
    )


def test_a_policys_name_switches_no_rule_off():
    assert not after(Order("policy", label="passive")).flanges_guide


@pytest.mark.parametrize(
    ("order", "speed", "rule"),
    [
        (Order("start"), 2.2, None),
        (Order("start"), 2.3, "speed_limit"),
        (Order("start"), -0.06, "rolling_back"),
        (Order("jog", -1), -0.56, None),
        (Order("jog", -1), -0.58, "speed_limit"),
        (Order("jog", -1), 0.06, "rolling_back"),
    ],
)
def test_speed_is_judged_in_the_direction_of_travel(order, speed, rule):
    assert rule_of(after(order).reason_to_stop(speed)) == rule


def test_the_end_of_the_track_counts_where_the_position_is_known():
    assert after(Order("zero", 19.18)).reason_to_stop(1.6) is None
    assert after(Order("zero", 19.2)).reason_to_stop(1.6).rule == "end_of_track"
    assert after(Order("zero", 19.2), LOST).reason_to_stop(1.6) is None


def test_a_backward_jog_pauses_short_of_the_start_and_the_next_goes_on():
    back = Order("jog", -1)
    motion_request = after(Order("zero", 5), back)
    for motion_request.position_m, rule in [(0.096, None), (0.094, "start_of_track")]:
        assert rule_of(motion_request.reason_to_stop(-0.2)) == rule
    for free in (after(Order("zero", motion_request.jog_floor_m), back), after(Order("zero", 5), LOST, back)):
        free.position_m = -3
        assert free.reason_to_stop(-0.2) is None
