import pytest

from railloop.runtime.loops.steering.steering_torque import SteeringTorque, share

from .steering_stand import LIMITS


def follow(steering, *requested_nm):
    overrides = []
    return list(steering.follow(requested_nm, overrides)), overrides


def settled(*torques_nm):
    steering = SteeringTorque(LIMITS)
    for _ in range(12):
        follow(steering, *torques_nm)
    return steering


def test_a_start_holds_nothing_and_fades_in_over_100_ms():
    assert list(SteeringTorque(LIMITS).hold()) == [0, 0]
    steering = SteeringTorque(LIMITS)
    for tick in range(1, 13):
        part = min(tick / 10, 1)
        assert follow(steering, 5, -3) == (pytest.approx([5 * part, -3 * part]), [])


@pytest.mark.parametrize(("method", "ticks"), [("hold", 4), ("fade_in", 10)])
def test_control_resumes_from_the_last_torque(method, ticks):
    steering = settled(1, -2)
    assert list(steering.hold()) == [1, -2]
    for _ in range(5):
        follow(steering, 2, -1)
    getattr(steering, method)()
    assert follow(steering, 4, -5) == (pytest.approx([2 + 2 / ticks, -1 - 4 / ticks]), [])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("last_nm", "asked_nm", "given_nm", "rules"),
    [
        (5, 6, 6, []),
        (5, 6.01, 6, ["torque_limit"]),
        (1, 3, 3, []),
        (1, 3.01, 3, ["torque_rate"]),
        (1, 1e308, 3, ["torque_limit", "torque_rate"]),
    ],
)
def test_torque_and_its_rate_are_limited(order, side, last_nm, asked_nm, given_nm, rules):
    def pair(torque_nm):
        return [side * torque_nm, -side * 3][::order]

    assert follow(settled(*pair(last_nm)), *pair(asked_nm)) == (pair(given_nm), rules)


@pytest.mark.parametrize(
    ("torques_nm", "given_nm"), [((2, -2), [2, -2]), ((-3, 1), [-2, 1]), ((1, 3), [1, 2]), ((3, -3), [2, -2])]
)
def test_steering_gives_way_to_braking(torques_nm, given_nm):
    overrides = []
    assert list(settled(*torques_nm).clamp(2, overrides)) == given_nm
    assert overrides == ([] if given_nm == list(torques_nm) else ["braking_first"])


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("order", [1, -1])
def test_a_dead_axle_gets_nothing_and_comes_back_at_the_allowed_rate(side, order):
    steering = settled(*[3 * side, 6][::order])
    for dead, torque_nm, acts in [(True, 0, True), (False, 2, True), (False, 3, False), (False, 3, False)]:
        overrides = []
        assert (
            steering.limit_failed_axles([dead, False][::order], overrides) == [torque_nm * side, 6][::order]
        )
        assert overrides == ["dead_axle"] * acts
    assert not steering.caps_nm


def test_a_dead_axle_is_reported_even_with_no_steering_to_lose():
    overrides = []
    settled(0, 0).limit_failed_axles([True, False], overrides)
    assert overrides == ["dead_axle"]


@pytest.mark.parametrize(
    ("steering_nm", "common_nm", "wheels_nm"),
    [(1, 2, (3, 1)), (1, 5.1, (6, 4)), (-1, 5.1, (4, 6)), (1, -9, (-4, -6)), (-1, -9, (-6, -4))],
)
def test_traction_gets_what_steering_leaves(steering_nm, common_nm, wheels_nm):
    assert share(steering_nm, common_nm, 6) == wheels_nm


@pytest.mark.parametrize("steering_nm", [0.3, -0.3])
@pytest.mark.parametrize("common_nm", [9, -9, 0.9 - 0.3])
def test_rounding_never_passes_the_limit(steering_nm, common_nm):
    assert (0.9 - 0.3) + 0.3 > 0.9
    assert max(map(abs, share(steering_nm, common_nm, 0.9))) == 0.9


def test_steering_fades_out_from_the_limit_in_100_ms():
    assert settled(6, -0.5).fade_out() == pytest.approx([5.4, 0])
