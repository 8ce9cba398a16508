import pytest

from railloop.runtime.loops.steering.policy_watchdog import PolicyWatchdog

from .steering_stand import LIMITS, rule_of


def inputs(axle=0, y_m=0.0, yaw_rad=0.0, speed=1.0):
    values = [0.0] * 12 + [speed]
    values[6 * axle : 6 * axle + 2] = y_m, yaw_rad
    return values


def centred():
    watchdog = PolicyWatchdog(LIMITS)
    watchdog.update(inputs(), moving=False)
    return watchdog


@pytest.mark.parametrize("axle", [0, 1])
@pytest.mark.parametrize(
    ("speed", "yaw_rad", "trips"),
    [(1, 0.0099, False), (1, 0.0101, True), (2, 0.0066, False), (2, 0.0067, True)],
)
def test_the_lateral_limit_looks_100_ms_ahead_but_no_further_than_its_reach(axle, speed, yaw_rad, trips):
    watchdog = centred()
    watchdog.update(inputs(axle, 1e-3, yaw_rad, speed), moving=True)
    trip = watchdog.lateral_limit()
    assert rule_of(trip) == ("lateral_limit" if trips else None)


@pytest.mark.parametrize("axle", [0, 1])
@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("moving", [True, False])
def test_only_a_wheelset_put_down_on_the_flange_may_be_there(axle, side, moving):
    watchdog, outside = centred(), inputs(axle, side * 9.1e-3)
    watchdog.update(outside, moving)
    assert rule_of(watchdog.flange_reached()) == ("flange_reached" if moving else None)
    watchdog.update(inputs(axle, side * 7e-3), moving=True)
    for y_m, rule in [(9e-3, None), (9.1e-3, "flange_reached")]:
        watchdog.update(inputs(axle, side * y_m), moving=True)
        assert rule_of(watchdog.flange_reached()) == rule


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("swing_nm", "ticks"), [(0.89, None), (1.8, 14), (-1.8, 14), (1e9, 4)])
def test_oscillation_is_a_mean_over_200_ms(order, swing_nm, ticks):
    """The mean after n changes is 1 - 0.95ⁿ of the swing, which counts up to the torque limit."""
    watchdog = centred()
    for _ in range(2):
        trips = [watchdog.oscillation([3 + tick % 2 * swing_nm, -2][::order]) for tick in range(100)]
        assert next((tick for tick, trip in enumerate(trips) if trip), None) == ticks
        watchdog.forget_policy()


def test_a_wheelset_may_go_on_as_it_pointed_when_it_was_put_down_until_it_has_come_in():
    watchdog = PolicyWatchdog(LIMITS)
    for y_m, yaw_rad, moving, rule in [
        (1e-3, 0.03, False, None),
        (1.5e-3, 0.0, True, None),
        (0.9e-3, 0.0, True, None),
        (2.05e-3, 0.0, True, "lateral_limit"),
    ]:
        watchdog.update(inputs(0, y_m, yaw_rad), moving)
        assert rule_of(watchdog.lateral_limit()) == rule
        assert moving or watchdog.nearest_m[0] == pytest.approx(4e-3)
