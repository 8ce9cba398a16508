"""Each part of the maglev rules alone, against closed forms and at the edges of its limits."""

from dataclasses import asdict, replace
from math import exp, inf, isnan, nan, sqrt

import numpy as np
import pytest

from railloop.models.maglev.machines import Benchmark, Train
from railloop.models.maglev.route import Route
from railloop.runtime.core.loop import Order
from railloop.runtime.loops.maglev.agreement import Agreement, SpeedZero
from railloop.runtime.loops.maglev.capability import Capability
from railloop.runtime.loops.maglev.checks import SensorChecks, TrainChecks
from railloop.runtime.loops.maglev.forces import Motor, UnseenMotion, Weighing
from railloop.runtime.loops.maglev.io import Measured
from railloop.runtime.loops.maglev.references import RouteReference, SineReference
from railloop.runtime.loops.maglev.settings import Limits, Safety
from railloop.runtime.loops.maglev.validation import SampleValidator, Standstill, usable

G = 9.81
TRAIN = Train()  # 250 t and 125 m, with 350 kN at 500 kN/s, and a brake of 250 kN
DRAG = 0.005 * G + 3300 / 50e3
LIMITS = Limits.of(Safety(), TRAIN, Route())


def sample(at_s, travel_m=0.0, speed=0.0, force_n=0.0):
    return Measured(travel_m, at_s, speed, at_s, force_n, True, False, False, at_s)


def slope(per_mille, from_m=-1e3, to_m=1e5):
    return {"from_m": from_m, "to_m": to_m, "per_mille": per_mille}


def test_the_default_limits():
    shared = (0.1, 0.050001, 0.100001, 0.05, 0)
    train = (1e-3, 2e-3, 0.01, 350e3, 0.05, 0.232, 4.8, 1 - 0.02 * G, 0.02 * G, 0.018, 0.026)
    found = Limits.of(Safety(), TRAIN, Route(gradients=[slope(-20)]))
    assert tuple(asdict(found).values()) == pytest.approx(shared + train)
    found = Limits.of(Safety(), Benchmark(), Route())
    assert tuple(asdict(found).values()) == pytest.approx((*shared, 0, 0, 0, *[inf] * 5, 0, inf, inf))
    found = Limits.of(Safety(barrier_m=0.01), TRAIN, Route(), speed_sensor=False)
    assert (found.drift_m, found.hand_over_m) == pytest.approx((0.0096, 8 * sqrt(1 + 1.2**2) / 1e3))
    assert found.speed_zero_m_per_s == 0


def test_each_key_takes_its_range_and_no_more():
    ranges = {"barrier_m": (1e-4, 100), "max_age_s": (0.01, 0.5), "max_tick_gap_s": (0.01, 10)}
    for key, (low, high) in (ranges | {"hand_over_share": (1e-9, 1), "scale_tolerance": (0, 0.1)}).items():
        assert [getattr(Safety(**{key: value}), key) for value in (low, high)] == [low, high]
        for value in (low * 0.9 - 1e-9, high * 1.005):
            with pytest.raises(ValueError, match=key):
                Safety(**{key: value})
    with pytest.raises(ValueError, match="hand_over_share"):
        Safety(hand_over_share=0)


@pytest.mark.parametrize(
    ("braking", "load", "left"), [(0.8, 1, 0.8), (0.8, 2, 0.3), (0.8, 9, 0.05), (0.03, 9, 0.03)]
)
def test_the_time_for_a_stop(braking, load, left):
    limits = replace(LIMITS, braking_m_per_s2=braking, gravity_m_per_s2=0.2)
    assert limits.stopping_s(-9, load) == pytest.approx(15 / left + 2)
    assert limits.stopping_s(9) == limits.stopping_s(9, 1)


def test_a_sample_is_usable_up_to_its_age():
    assert usable(sample(1, 2, 3), 1) == (2, 3) and all(map(isnan, usable(sample(1, 2, inf), 1.1)))
    validator = SampleValidator(replace(LIMITS, max_age_s=1))
    assert validator.fault(sample(1), 2, True) is None
    assert validator.fault(sample(1, speed=nan), 2, True).detail.startswith("speed sends values")


def test_the_short_drift_is_the_travel_less_the_mean_speed_and_fades_in_a_quarter_second():
    validator = SampleValidator(LIMITS)
    for at_s, travel_m, speed, drift_m in ((5, 1, 1, 0), (5.05, 1.075, 1.2, 0.02), (5.1, 1.135, 1.2, 0.016)):
        assert validator.fault(sample(at_s, travel_m, speed), at_s, True) is None
        assert validator.drift_m == pytest.approx(drift_m)
    validator.fault(sample(5.6, 1.735 - 0.051, 1.2), 5.6, False)
    assert validator.lost_position and validator.drift_m == pytest.approx(-0.051)
    assert validator.fault(sample(5.61, 9, 9), 5.61, False) is None and not validator.lost_position


def test_a_standstill_needs_half_a_second_of_each_working_sensor():
    def stands(*samples):
        standstill = Standstill(LIMITS)
        assert not (standstill.rolling or standstill.is_certain(9))
        for each in (sample(1, 5), *samples):
            standstill.update(each, each.drive_at_s)
        assert not standstill.is_certain(1.49)
        return standstill.is_certain(1.5)

    assert stands(sample(1.2, 4.983, -0.025)) and stands(sample(1.2, 9)._replace(travel_at_s=1.14))
    assert not any(
        stands(each) for each in (sample(1.2, 4.981), sample(1.2, 5, -0.027), sample(1.2, nan, nan))
    )


def test_the_motor_has_a_lag_and_a_rate():
    motor = Motor(TRAIN)
    motor.update(1e4, 0, 0.05), motor.update(-3e5, 0, 0.05)
    assert motor.force_n == pytest.approx(1e4 * (1 - exp(-1)))
    motor.update(3e5, 0, 0.2), motor.update(3e5, 0, 0.4)
    assert motor.force_n == pytest.approx(1e5 + 1e4 * (1 - exp(-1)))
    motor.force_n = -1e5
    assert (motor.run_on_m_per_s(-1), motor.run_on_m_per_s(1)) == pytest.approx((0.4 * (0.05 + 0.1), 0))
    assert motor.is_at_its_limit(-125e3, -1) and not motor.is_at_its_limit(-124e3, -1)
    motor.force_n = 340e3
    assert motor.is_at_its_limit(350e3, 1) and not motor.is_at_its_limit(349e3, 1)


def test_a_drive_disagrees_by_a_quarter_of_its_limit_for_half_a_second():
    motor, found = Motor(TRAIN), []
    motor.force_n = motor.commanded_n = 1e5
    for error_n in (-88e3, -88e3, -87e3, 88e3, 88e3, 88e3):
        motor.update(1e5, 1e5 + error_n, 0.25)
        found.append(motor.disagrees)
    assert found == [False] * 5 + [True]


@pytest.mark.parametrize(("load", "way"), [(1.5, 1), (1.2, -1), (0.7, 1)])
def test_the_train_is_weighed_a_little_on_the_heavy_side(load, way):
    weighing, gravity, planned = Weighing(TRAIN), 0.1 * way, 0.4 * way
    assert weighing.load == 2
    force_n = load * 250e3 * (planned + gravity + way * 0.005 * G) + way * (7.2 * 30**2 + 16500)
    for _ in range(2):
        weighing.update(force_n, 30 * way, planned * 0.1, gravity, planned, 0.1)
    net = 0.5 + 0.005 * G
    assert weighing.load == pytest.approx(max(1, load * net / (net - 0.02)))


@pytest.mark.parametrize(("acceleration", "load"), [(0.039, 2), (0.041, 1)])
def test_an_acceleration_within_the_drags_error_weighs_nothing(acceleration, load):
    weighing = Weighing(TRAIN)
    weighing.update(0, 0, acceleration, 0, 0.5, 1)
    assert weighing.load == load


def frozen(push, seconds, speed=0.0, noise=0.0, every=1):
    """Hold a train at a steady speed on a climb. Then freeze its sensors, and add a push."""
    unseen, force_n = UnseenMotion(TRAIN), 250e3 * (0.2 + DRAG * np.tanh(speed / 0.05))
    unseen.begin(0.2)
    unseen.update(sample(0, 3, speed), force_n, 0, noise, 0.01)
    assert unseen.possible_m == 0
    for tick in range(1, round(seconds * 100) + 1):
        unseen.update(sample(tick // every * every / 100, 3, speed), force_n + 250e3 * push, 0, noise, 0.01)
    return unseen


def test_the_motion_that_a_frozen_position_may_hide():
    assert frozen(0, 1).possible_m == pytest.approx(0)
    assert frozen(0, 1, noise=0.002, every=5).possible_m == pytest.approx(0.004)
    assert frozen(0, 0.5, speed=-2).possible_m == pytest.approx(1 + DRAG / 2 * 0.5**2 / 2, abs=3e-4)
    fading = 1 - 1 / 30 + 0.3 / 10 * 0.6  # the balance follows the force in 10 s
    assert frozen(0.5, 1, speed=2).moved_m - frozen(0, 1, speed=2).moved_m == pytest.approx(
        0.25 * fading, rel=0.02
    )
    unseen = frozen(0.5, 0.3, noise=0.1)
    assert unseen.balance_m_per_s2 == pytest.approx(0.2 + 0.5 * (1 - exp(-1)), rel=0.01)
    unseen.update(sample(1, 4), 250e3, 0.1, 0, 0.5)
    assert (unseen.possible_m, unseen.held_m_per_s2) == pytest.approx((0, 0.8))
    unseen.moved_m = 1
    unseen.begin(0)
    assert unseen.possible_m == 0


def test_gravity_is_the_mean_under_the_train():
    capability = Capability(TRAIN, Route(gradients=[slope(40, 100, 200), slope(-10, 300, 400)]))
    found = [capability.gravity_m_per_s2(front_m) / G * 125 for front_m in (-50, 150, 210, 310, 450, 900)]
    assert found == pytest.approx([0, 2, 4, 0.5, -0.75, 0])
    assert capability.rollback_m(450) == 0


def test_the_motors_spare_acceleration_is_at_the_worst_place_and_the_top_speed():
    route = Route(
        gradients=[slope(20, 100, 200), slope(-30, 900, 1000)],
        curves=[{"from_m": 0, "to_m": 99, "radius_m": 60}],
    )
    capability = Capability(TRAIN, route)
    for from_m, to_m, top, speed2, share in (
        (0, 5000, 30, 900, 0.03),
        (320, 500, 30, 144, 0.02),
        (330, 900, 10, 100, 0),
        (325, 505, 30, 144, 0),
        (950, 500, 10, 100, 0.03),
    ):
        spare = (0.9 * 350e3 - 7.2 * speed2) / 250e3 - DRAG - G * share
        assert capability.acceleration_m_per_s2(from_m, to_m, top) == pytest.approx(spare)


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize(
    ("ends_m", "top"), [((500, 900), 50), ((500, 900), 12), ((1010, 1200), 50), ((-900, 2000), 50)]
)
def test_the_braking_is_the_least_mean_deceleration_over_any_way_to_the_stop(ends_m, top, way):
    capability = Capability(TRAIN, Route(gradients=[slope(-40 * way, *ends_m)]))
    level, ways_m = 0.9 * (0.5 + 0.005 * G + 0.033), np.arange(1, 500) * 2.0
    gravity = [capability.gravity_m_per_s2(1000 - way * (way_m - 1)) for way_m in ways_m]
    means = level + way * np.cumsum(gravity) / np.arange(1, 500)
    found = capability.braking_m_per_s2(1000 - way * 1000, 1000, top, 2, 0.9)
    assert found == pytest.approx(means[2 * means * ways_m < top**2].min(), abs=0.006)


def test_a_hop_of_no_length_and_a_brake_that_is_too_weak():
    assert Capability(TRAIN, Route()).braking_m_per_s2(5, 5, 9, 1) == pytest.approx(1 + DRAG)
    assert Capability(TRAIN, Route(gradients=[slope(-200)])).braking_m_per_s2(0, 99, 9, 1) == 0.02


@pytest.mark.parametrize(
    ("train", "route", "load", "jerk", "up", "down"),
    [
        ({}, {}, 1, 0.4, 0.8, 0.8),
        (
            {"brake_n": 1e6},
            {"jerk_m_per_s3": 9, "gradients": [slope(-20, 500, 600)]},
            2,
            0.8,
            0.8,
            0.63 - 0.02 * G,
        ),
        (
            {},
            {"gradients": [slope(50, 500, 600)]},
            2,
            0.4,
            1.25712 - DRAG - 0.05 * G,
            0.9 * (0.533 + 0.005 * G),
        ),
        ({"force_limit_n": 1e3}, {}, 1, 0.4, 0.02, 0.02),
    ],
)
def test_a_hop_keeps_within_the_route_the_motor_and_the_brake(train, route, load, jerk, up, down):
    hop = np.array(Capability(Train(**train), Route(**route)).plan(0, 9000, 10, load))
    assert (hop[0, 4], hop[:, 3].max(), -hop[:, 3].min()) == pytest.approx((jerk, up, down))


def reference(train=TRAIN, **route):
    route = Route(**{"stops": [{"at_m": 100, "dwell_s": 2}, {"at_m": 200, "dwell_s": 3}]} | route)
    return RouteReference(route=route, capability=Capability(train, route), barrier_m=0.1)


def test_a_route_is_followed_stop_by_stop():
    it, now_s = reference(start_m=7), 9.0
    assert (it.origin_m, it.stops_made, it.finished, it.wants_load) == (7, 0, False, False)
    it.begin(99.89, now_s)
    for stops, (at_m, dwell_s) in enumerate(((100, 2), (200, 3))):
        now_s += it.hop[-1][0] + dwell_s
        assert (it.reference(now_s - 0.01), it.stops_made, it.finished) == ((at_m, 0, 0), stops, False)
        it.reference(now_s)
    it.reference(now_s + 99)
    assert (it.stops_made, it.finished) == (2, True)
    it.begin(99.91, 0)
    assert (it.stops_made, it.finished, it.hop[-1][1]) == (0, False, 200)
    assert it.obstacle(199.89) is None and it.obstacle(199.91)


def test_a_target_takes_the_place_of_the_stops_once():
    it = reference()
    assert it.refusal(Order("speed", 0.01), False) is None and it.refusal(Order("speed", 0.009), False)
    it.apply_order(Order("target", 50), 0), it.apply_order(Order("speed", 2), 0)
    assert it.obstacle(200) is None
    it.begin(0, 0)
    assert (max(phase[2] for phase in it.hop), it.leaves_s) == pytest.approx((2, it.hop[-1][0] + 5))
    it.reference(999)
    assert it.finished and isnan(it.target_m)
    it.apply_order(Order("target", 50), 0), it.begin(50, 0)
    assert not it.wants_load
    it.apply_order(Order("zero", 30), 4)
    assert it.origin_m == 26 and SineReference().origin_m == 0


def test_the_braking_is_planned_again_for_the_load_as_the_acceleration_ends():
    for load, planned_load in ((1.5, 1.5), (3, 2)):
        it = reference(speed_limit_m_per_s=5)
        it.begin(0, 10)
        assert it.braking_m_per_s2 == pytest.approx(1 + DRAG)
        it.offer_load(load, 10 + it.hop[2][0] - 0.16)
        assert it.wants_load
        it.offer_load(load, 10 + it.hop[2][0] - 0.14)
        assert not it.wants_load and it.hop == it.capability.plan(0, 100, 5, planned_load)
        assert (it.braking_m_per_s2, it.leaves_s) == pytest.approx(
            (1.066 / load + 0.005 * G, 12 + it.hop[-1][0])
        )


def learnt_zero(mismatch_m, seconds=2.2, position_m=0.0, speed=0.0):
    """Return the zero that is learnt from a mismatch, and the mismatch that is then left."""
    zero, added_m = SpeedZero(LIMITS), 0.0
    assert zero.learn(9, 3, 0, 0) == 0, "nothing is learnt before a start"
    zero.begin(0.5)
    for tick in range(1, round(seconds * 32) + 1):
        time_s = tick / 32
        left_m = mismatch_m(time_s) + added_m
        added_m += zero.learn(0.5 + left_m, 1 / 32, position_m**2, speed**2) + zero.value_m_per_s / 32
    return zero.value_m_per_s, mismatch_m(time_s) + added_m


def test_a_steady_mismatch_of_up_to_10_mm_per_s_is_the_speeds_zero():
    assert learnt_zero(lambda s: -0.009 * s) == pytest.approx((0.009, 0), abs=5e-4)
    assert learnt_zero(lambda s: 0.004 * s)[0] == pytest.approx(-0.004, rel=0.04)
    assert learnt_zero(lambda s: 0.004 * s, seconds=1.95)[0] == learnt_zero(lambda s: 0.0106 * s)[0] == 0
    assert learnt_zero(lambda s: 0.004 * min(s, 3), seconds=70)[0] == pytest.approx(-0.004 * 3 / 60, rel=0.01)


@pytest.mark.parametrize(("noise", "error"), [({"position_m": 2e-3}, 5e-4), ({"speed": 4e-3}, 5.77e-4)])
def test_a_zero_must_be_certain_and_is_refined_only_within_its_error(noise, error):
    assert learnt_zero(lambda s: -4.7 * error * s, **noise)[0] == 0
    found = learnt_zero(lambda s: -5.3 * error * s - max(s - 2.1, 0), **noise)[0]
    assert found == pytest.approx(8.3 * error, rel=0.03)


@pytest.mark.parametrize(
    ("noise", "limit_m"), [({}, 2e-5), ({"position_m": 1e-3}, 2.157e-4), ({"speed": 4e-3}, 2.615e-4)]
)
def test_a_mismatch_that_bends_is_no_zero(noise, limit_m):
    for share in (0.9, -0.9, 1.1, -1.1):  # s (s - 2) has 2/15 of P2
        found = learnt_zero(lambda s, share=share: 0.006 * s + share * limit_m * 7.5 * s * (s - 2), **noise)
        assert bool(found[0]) == (abs(share) < 1)


def agreement(samples, braked=False, **limits):
    limits = replace(LIMITS, **limits)
    it = Agreement(limits, SpeedZero(limits))
    for each in samples:
        it.update(each, braked)
    return it


def accelerating(ticks, error_m=lambda tick: 0.0):
    return [
        sample(5 + t / 100, 1 - t / 100 - (t / 100) ** 2 / 4 + error_m(t), -1 - t / 200) for t in range(ticks)
    ]


def test_the_mismatch_is_the_travel_less_the_sum_of_the_speed():
    it = agreement(accelerating(11, lambda tick: -0.02 * bool(tick)), scale_tolerance=0.01)
    assert (it.mismatch_m, it.earlier_m) == pytest.approx((-0.02, -0.02 * (1 - 0.98**10)), rel=1e-3)
    assert it.excess_m == pytest.approx(0.02 * (1 - 0.9**10) - 0.01 * 0.10275, rel=1e-3)
    late = [sample(0, 0, 2), sample(1, 1.8, 2)._replace(travel_at_s=0.9)]
    assert agreement(late).mismatch_m == pytest.approx(0)
    it = agreement([sample(0), sample(1, 0.01)])
    assert it.smooth_m == it.earlier_m == 0.01
    it.zero.value_m_per_s = 0.005
    it.update(sample(3, 0.01), False)
    assert it.mismatch_m == pytest.approx(0.02)


@pytest.mark.parametrize(
    ("braked", "speeds", "counts"),
    [
        (True, (-0.02, -0.02), 0),
        (True, (-0.03, -0.01), 1),
        (True, (-0.01, -0.03), 1),
        (False, (-0.02, -0.02), 1),
    ],
)
def test_a_braked_train_that_stands_has_no_speed(braked, speeds, counts):
    it = agreement([sample(0, 1, speeds[0]), sample(0.1, 1.01, speeds[1])], braked)
    assert (it.mismatch_m, it.distance_m) == pytest.approx((0.01 + 0.002 * counts, -0.1 * speeds[1] * counts))


def noisy(position_m, speed, ticks=200):
    noise = np.random.default_rng(4).standard_normal((ticks, 2)) * (position_m, speed)
    return [sample(tick / 100, *each) for tick, each in enumerate(noise.tolist())]


def test_the_noise_is_learnt_up_to_ten_times_its_setting():
    it = agreement(noisy(3e-3, 6e-3))
    assert (sqrt(it.position_m2), sqrt(it.speed_m2_per_s2)) == pytest.approx((3e-3, 6e-3), rel=0.13)
    it = agreement([sample(0), sample(1, 9, 9), sample(1.25, 99, 9)])
    assert (it.position_m2, it.speed_m2_per_s2) == pytest.approx((1e-4, 4e-4))
    it = agreement([sample(0), sample(0.25, 0.01)])
    assert it.position_m2 == pytest.approx(0.5 * 1e-4 / 2)


def test_the_sum_of_the_speeds_noise_is_forgotten_at_a_twelfth_of_the_barrier():
    for braked, variance, kept in ((False, 1e-4, 1 - 1e-6 * 120**2 / 2), (False, 1.0, 0), (True, 1e-4, 1)):
        it = agreement([sample(0)])
        it.mismatch_m = it.smooth_m = 0.01
        it.speed_m2_per_s2 = variance
        it.update(sample(0.1), braked)
        assert it.mismatch_m == pytest.approx(0.01 * kept)


@pytest.mark.parametrize(("learnt", "noise"), [(0.0, 1.0), (2.0, 2.0)])
def test_what_counts_as_a_recent_fault(learnt, noise):
    *before, now = accelerating(4)
    it = agreement(before)
    it.position_m2, it.speed_m2_per_s2 = (learnt * 1e-3) ** 2, (learnt * 2e-3) ** 2

    def off(error_m=0.0, change=-0.005):
        return now._replace(travel_m=now.travel_m + error_m, speed_m_per_s=it.speed_m_per_s + change)

    step_m, jump, hint_m = 0.003 + 0.005 * noise, 0.0226 * noise + 0.024, 0.001 + 0.001 * noise
    assert not any(map(it.recent_fault, (off(-0.97 * step_m), off(change=-0.98 * jump), off(change=0))))
    assert it.recent_fault(off(-1.03 * step_m)).detail.endswith(f"by {step_m * 1e3:.0f} mm")
    assert it.recent_fault(off(change=-1.02 * jump)).detail.startswith("speed changed")
    found = [
        it.speed_may_mislead(off(share * hint_m), way) for share, way in ((-1.1, 1), (-0.9, 1), (-1.1, -1))
    ]
    assert found == [True, False, False]


def test_a_jump_is_remembered_for_half_a_second_and_an_old_mismatch_is_not_recent():
    samples = [
        sample(tick / 100, 0.1 * tick / 100 * bool(tick), (0.1 + 1e-6 * tick) * bool(tick))
        for tick in range(54)
    ]
    assert agreement(samples[:50]).recent_fault(samples[50]) and not agreement(samples[:53]).recent_fault(
        samples[53]
    )
    it = agreement([sample(0), sample(1, 0.05)])
    assert it.recent_fault(sample(1, 0.05)) is None
    assert it.recent_fault(sample(1.01, 0.05)).rule == "frozen_sample"


@pytest.mark.parametrize(
    ("mismatch_mm", "error_mm", "warns", "stops", "lost"),
    [
        (24, 90, 0, 0, 0),
        (26, 90, 1, 0, 0),
        (33, 90, 1, 0, 0),
        (34, -37, 1, 1, 0),
        (69, 0, 1, 0, 0),
        (-71, 0, 1, 1, 1),
    ],
)
def test_a_mismatch_stops_once_it_threatens_the_barrier(mismatch_mm, error_mm, warns, stops, lost):
    checks = SensorChecks(LIMITS)
    for each in (sample(0), sample(1, mismatch_mm / 1e3, 1e-9)):
        trip = checks.check_run(each, (0, 0, 0), error_mm / 1e3, 0, 0)
    assert (len(checks.warnings()), bool(trip), checks.lost_position) == (warns, stops, lost)
    assert checks.mismatch().detail == f"position and speed disagree by {abs(mismatch_mm)} mm"
    assert not checks.is_rolling_back(-1, 1e9, 0)
    checks.begin(0)
    assert not checks.warnings()


def train_checks(to_m=100, **route):
    trajectory = reference(**route)
    trajectory.apply_order(Order("target", to_m), 0)
    trajectory.begin(50, 10)
    checks = TrainChecks(LIMITS, trajectory, 0.01)
    checks.begin(50)
    return checks, trajectory


@pytest.mark.parametrize("way", [1, -1])
def test_an_overrun_is_found_while_the_brake_can_still_stop_within_the_barrier(way):
    def trip(spare_m, speed=4 * way):
        checks, trajectory = train_checks(50 + 40 * way)
        trajectory.wants_load, trajectory.braking_m_per_s2 = False, 0.5
        checks._motor.force_n = 1e5 * way  # adds 0.06 m/s
        needed_m = 4 * (2 + 0.06) / 0.5 + 4 * 0.03 - 0.1
        reference_m = 50 + way * (40 - needed_m - spare_m)
        return checks.check_run(sample(11, 0, speed), (reference_m - 0.05, 0, 0), 0.05, 0, 11)

    assert trip(0.005) is None and trip(-0.005).rule == "overrun" and trip(-99, -4 * way) is None


@pytest.mark.parametrize("way", [1, -1])
def test_a_rollback_is_excused_only_at_the_start_while_the_motor_does_all_it_can(way):
    checks, trajectory = train_checks(gradients=[slope(40 * way, -100, 50)])
    assert checks.is_rolling_back(-0.1 * way, 3e4 * way, 14.9)
    for ahead_m, force_n, now_s in ((0.1, 3e4, 11), (-0.1, 2e4, 11), (-0.1, -3e4, 11), (-0.1, 3e4, 15.1)):
        assert not checks.is_rolling_back(ahead_m * way, force_n * way, now_s)
    trajectory.stops_made = 1
    assert not checks.is_rolling_back(-0.1 * way, 3e4 * way, 11)
    assert not any(train_checks()[0].is_rolling_back(-0.1, force_n, 11) for force_n in (-3e5, 3e5))


def test_a_train_is_weighed_as_it_leaves_and_afresh_at_each_departure():
    checks, trajectory = train_checks(gradients=[slope(10)])
    force_n = 1.3 * 250e3 * (0.5 + 0.015 * G) + 16500
    checks._motor.force_n = checks._motor.commanded_n = force_n

    def run(now_s):
        checks.check_run(
            sample(now_s, now_s + (now_s - 10) ** 2 / 4, now_s / 2 - 4), (50, 0, 0.5), 0, force_n, now_s
        )

    run(10.1), run(10.2)
    assert checks.load == pytest.approx(1.3 * 1.032, rel=0.002) and trajectory.wants_load
    run(10 + trajectory.hop[2][0] - 0.1)
    assert not trajectory.wants_load
    weighed = checks.snapshot()
    trajectory.departs_s = 30
    run(30)
    assert checks.load == 2
    checks.restore(weighed), checks.begin(0)
    assert (checks.load, checks._motor.force_n) == (2, 0)


def test_unseen_motion_is_suspect_at_2_mm_and_a_stop_at_25():
    for possible_mm, suspect, stops in ((1.9, 0, 0), (2.1, 1, 0), (24, 1, 0), (26, 1, 1)):
        checks, _ = train_checks()
        checks.check_run(sample(11), (50, 0, 0), 0, 0, 11)
        checks._unseen.moved_m = possible_mm / 1e3
        trip = checks.check_run(sample(11), (50, 0, 0), 0, 0, 11.01)
        assert (bool(checks.sensor_fault(sample(11))), bool(trip)) == (suspect, stops)
    assert trip.detail.endswith("moved 26 mm")


def test_a_speeds_zero_is_a_warning():
    checks, _ = train_checks()
    for tick in range(44):
        checks.check_run(sample(11 + tick / 20, tick * 1e-9, 0.004), (50, 0, 0), 0, 0, 11)
    assert checks.warnings()[0].detail.startswith("speed reads +4.0 mm/s")


def test_each_run_learns_its_zero_afresh():
    zero = SpeedZero(LIMITS)
    zero.value_m_per_s = 0.005
    zero.begin(0)
    assert zero.value_m_per_s == 0


def test_a_drift_after_the_window_is_never_a_zero_and_a_zeros_bound_has_its_sign():
    assert learnt_zero(lambda s: 0.004 * max(s - 2, 0), seconds=4)[0] == 0
    found = learnt_zero(lambda s: 0.004 * s + max(s - 2.1, 0), position_m=2e-3)[0]
    assert found == pytest.approx(-0.0055, rel=0.03)


def test_a_repeated_sample_teaches_nothing_of_the_noise():
    first, second = accelerating(2)
    assert agreement([first, second, second]).change_m_per_s == pytest.approx(-0.005)


def test_the_rollback_falls_with_the_square_of_the_motors_rate():
    capability = Capability(Train(force_rate_n_per_s=1e6), Route(gradients=[slope(40)]))
    assert capability.rollback_m(0) == pytest.approx(1.5 * (0.04 * G) ** 3 / 16)


def test_gradients_count_from_the_trains_tail_to_its_destination_in_either_direction():
    capability = Capability(TRAIN, Route(gradients=[slope(-30, 100, 200), slope(30, 600, 700)]))
    level = Capability(TRAIN, Route()).acceleration_m_per_s2(0, 900, 1)
    assert capability.acceleration_m_per_s2(400, 500, 1) == pytest.approx(level)
    assert capability.acceleration_m_per_s2(500, 300, 1) == pytest.approx(level - 0.03 * G)
    assert Capability(TRAIN, Route(gradients=[slope(30, -50, 50)])).gravity_m_per_s2(-60) == 0


@pytest.mark.parametrize("way", [1, -1])
def test_a_descent_counts_only_where_the_train_must_already_brake(way):
    steep = slope(-60 * way, *sorted((1000 - 900 * way, 1000 - 300 * way)))
    capability = Capability(TRAIN, Route(gradients=[steep]))
    slow, fast = (capability.braking_m_per_s2(1000 - 900 * way, 1000, top, 1) for top in (19, 99))
    assert slow == pytest.approx(1 + DRAG) and fast < 0.8
    assert Capability(TRAIN, Route(gradients=[slope(-40 * way)])).braking_m_per_s2(
        9, 9 + way / 2e3, 9, 1
    ) == pytest.approx(1 + DRAG - 0.04 * G)


def test_a_drive_that_reports_too_little_disagrees_too():
    motor = Motor(TRAIN)
    motor.update(0, -88e3, 0.6)
    assert motor.disagrees


def test_a_position_that_comes_seldom_counts_its_whole_time():
    unseen = UnseenMotion(TRAIN)
    unseen.begin(0)
    for at_s in (0, 0, 0.5):
        unseen.update(sample(at_s, 3), 0, 0, 0.002, 0.01)
    assert unseen.possible_m == pytest.approx(0.002)


def test_a_trains_checks_keep_their_state_and_name_a_speed_that_repeats():
    checks, _ = train_checks()
    for now_s in (11, 11.1, 11.2):
        checks.check_run(sample(now_s), (50, 0, 0.5), 0, 1e5, now_s)
    assert checks.mismatch().detail.startswith("speed repeats one value")
    assert checks.snapshot()["weighing"]["error"] == pytest.approx(0.5 * 0.02 * 0.2)


def test_an_overrun_that_a_jump_of_the_speed_shows_names_the_sensor():
    checks, _ = train_checks(51)
    for each in (sample(11), sample(11.01, 0.01, 2)):
        trip = checks.check_run(each, (50, 0, 0), 0, 0, each.speed_at_s)
    assert trip.rule == "jumping_sample"


def test_a_rollback_goes_by_the_gradient_at_the_start():
    assert not train_checks(gradients=[slope(40, 50, 200)])[0].is_rolling_back(-0.1, 3e5, 11)
    assert train_checks(gradients=[slope(40, 49.999, 50)])[0].is_rolling_back(-0.1, 3e5, 11)


def test_each_hop_begins_at_the_last_stop_and_is_planned_again_only_once():
    it = reference()
    assert it.refusal(Order("speed", 50), False) is None
    assert reference(stops=[{"at_m": 1}]).refusal(Order("speed", 2), False) is None
    it.begin(3, 0)
    it.offer_load(1, it.hop[2][0] - 0.1)
    assert (it.hop[0][1], it.hop[-1][1]) == (3, 100)
    assert it.reference(it.leaves_s) == (100, 0, 0) and it.wants_load
    it.offer_load(1, 999)
    assert not it.wants_load


def test_a_stale_or_infinite_sample_says_nothing():
    assert isnan(usable(sample(1, 2, inf), 0)[1])
    assert SampleValidator(LIMITS).fault(sample(1)._replace(drive_at_s=0), 1, True).rule == "stale_sample"
    standstill = Standstill(LIMITS)
    standstill.update(sample(1, 0, 9), 2)
    assert not standstill.rolling


def test_a_disagreement_is_told_by_its_size():
    validator = SampleValidator(LIMITS)
    validator.fault(sample(1), 1, True)
    assert validator.fault(sample(1.01, -0.06, 1e-3), 1.01, True).detail.endswith("by 60 mm")
