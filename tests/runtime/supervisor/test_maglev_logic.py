"""The maglev rules, on hand-made readings."""

import json
from math import cos, inf, isnan, nan, sin

import numpy as np
import pytest

from railloop.hal.devices import DriveMode
from railloop.models.maglev.machines import Benchmark, Train
from railloop.models.maglev.route import Route
from railloop.policies.maglev.signals import MAGLEV
from railloop.policies.policy import Policy
from railloop.runtime.core.controller import Controller
from railloop.runtime.core.loop import Order, State
from railloop.runtime.loops.maglev.capability import Capability
from railloop.runtime.loops.maglev.checks import SensorChecks
from railloop.runtime.loops.maglev.io import Measured
from railloop.runtime.loops.maglev.logic import MaglevLogic
from railloop.runtime.loops.maglev.references import RouteReference, SineReference
from railloop.runtime.loops.maglev.settings import Limits, Safety
from tests.runtime.supervisor.marks import long_run

BRAKE, OFF = (0.0, DriveMode.QUICK_STOP), (0.0, DriveMode.OFF)
# So gentle that a train which stands is on its reference for the first second.
GENTLE = {"stops": [{"at_m": 100}], "jerk_m_per_s3": 0.001}


class Constant(Policy):
    name, engine, signals, asked = "constant", "test", MAGLEV, 0

    def __init__(self, force_n):
        self.force_n = force_n

    def act(self, inputs):
        self.asked += 1
        return np.array([self.force_n])


class Loop:
    def __init__(self, machine=None, route=GENTLE, **safety):
        machine, route = machine or Train(), Route(**route)
        trajectory = SineReference()
        if machine.kind == "train":
            trajectory = RouteReference(route=route, capability=Capability(machine, route), barrier_m=0.1)
        self.logic = MaglevLogic(Limits.of(Safety(**safety), machine, route), trajectory, 0.01)
        self.policy, self.fallback = Constant(1000.0), Constant(7.0)
        self.controller = Controller(self.logic, self.policy, self.fallback)
        self.now_s, self.travel_m, self.speed, self.warned = 0.0, 0.0, 0.0, []

    def tick(self, *orders, ticks=1, gap_s=0.01, **changes):
        for _ in range(ticks):
            now_s = self.now_s = self.now_s + gap_s
            reading = Measured(self.travel_m, now_s, 0.0, now_s, 0.0, True, False, False, now_s)
            queue = [Order(order) if isinstance(order, str) else order for order in orders]
            self.step, orders = self.controller.step(reading._replace(**changes), now_s, queue), ()
            self.controller.advance_policies(self.step)
            self.warned += [each["rule"] for each in self.step.events if each["event"] == "sensor_warning"]
        return self.step

    def speed_up(self, acceleration, until):
        """Move as a train can, with sensors that agree."""
        for _ in range(1000):
            if until():
                break
            self.travel_m += 0.01 * (self.speed + 0.005 * acceleration)
            self.speed += 0.01 * acceleration
            self.tick(speed_m_per_s=self.speed)

    def follow(self, *orders, misread=float):
        """Be exactly on the reference until the run ends."""
        self.tick(*orders)
        references_m = []
        while self.step.state == State.RUNNING and len(references_m) < 10_000:
            snapshot = self.logic.snapshot()
            self.travel_m, speed, _ = self.logic._trajectory.reference(self.now_s + 0.01)
            self.logic.restore(snapshot)
            self.travel_m += 1e-12 * (len(references_m) % 2)  # a live sensor
            references_m.append(self.tick(speed_m_per_s=misread(speed)).inputs[2])
        self.tick(ticks=60)
        return np.array(references_m)

    def refusal(self, kind, value=0.0):
        return self.controller.refusal(Order(kind, value))

    @property
    def fault(self):
        return self.controller.supervisor.fault


def running(*arguments, **keys):
    loop = Loop(*arguments, **keys)
    assert loop.tick("start", ticks=3).command == (1000.0, DriveMode.TORQUE)
    return loop


def test_in_standby_the_drive_is_off_and_no_policy_is_asked():
    loop = Loop()
    assert (loop.tick(ticks=3).command, loop.policy.asked) == (OFF, 0)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"travel_m": nan}, "not_finite: position"),
        ({"speed_m_per_s": inf}, "not_finite: speed"),
        ({"force_n": nan}, "not_finite: drive"),
        ({"travel_at_s": -0.011}, "stale_sample: position"),
        ({"speed_at_s": -0.011}, "stale_sample: speed"),
        ({"drive_at_s": nan}, "stale_sample: drive"),
        ({"travel_m": 0.051, "speed_m_per_s": 0.001}, "jumping_sample: position and speed disagree by 51 mm"),
        ({"speed_m_per_s": -0.29}, "jumping_sample: speed changed by -0.29"),
        ({"travel_m": -0.051}, "frozen_sample: speed"),
        ({"drive_faulted": True}, "drive_fault"),
        ({"drive_enabled": False}, "drive_fault"),
        ({"emergency_stop": True}, "emergency_stop"),
        ({"gap_s": 0.11}, "missed_deadlines: no tick ran for 110 ms"),
    ],
    ids=str,
)
def test_a_bad_reading_latches_the_brake_in_its_tick_before_the_law_is_asked(changes, fault):
    loop = running()
    asked = loop.policy.asked
    assert loop.tick(**changes).command == BRAKE
    assert loop.fault.startswith(fault)
    assert (loop.tick(ticks=60).state, loop.step.command) == (State.STOPPED, BRAKE)
    assert loop.policy.asked == asked


@pytest.mark.parametrize(
    "changes",
    [{"travel_at_s": -0.01}, {"travel_m": 0.049}, {"speed_m_per_s": 0.27}, {"gap_s": 0.1}],
    ids=str,
)
def test_just_inside_each_limit_it_runs_on(changes):
    assert running(hand_over_share=1).tick(**changes).state == State.RUNNING


def test_a_position_that_stands_while_the_speed_says_otherwise_is_frozen():
    loop = running(hand_over_share=1)
    loop.tick(speed_m_per_s=0.19, ticks=12)
    assert not loop.fault
    loop.tick(speed_m_per_s=0.19, ticks=45)
    assert loop.fault.startswith(("frozen_sample", "sensor_mismatch"))
    loop = running(hand_over_share=1)
    loop.tick(speed_m_per_s=0.25), loop.tick(speed_m_per_s=0.5), loop.tick(speed_m_per_s=0.7, gap_s=0.1)
    assert loop.fault == "frozen_sample: position repeats one value"


@pytest.mark.parametrize("machine", [Train(), Benchmark()])
def test_a_position_that_drifts_is_a_warning_and_then_a_stop(machine):
    loop = Loop(machine)
    loop.tick("start", ticks=3)
    for tick in range(400):
        travel_m, speed = (
            (0.0, 0.0) if machine.kind == "train" else (sin(loop.now_s - 0.01), cos(loop.now_s - 0.01))
        )
        loop.tick(travel_m=travel_m + 2e-4 * tick, speed_m_per_s=speed + 1e-6 * tick)
        if loop.fault:
            break
    assert loop.fault.startswith("sensor_mismatch: position and speed disagree by")
    assert loop.warned == ["sensor_mismatch"]


@long_run
@pytest.mark.parametrize(("tolerance", "stops"), [(0.0, True), (0.02, False)])
def test_the_scales_may_differ_only_by_what_the_config_allows(tolerance, stops):
    loop = Loop(route={"stops": [{"at_m": 10, "dwell_s": 0}]}, scale_tolerance=tolerance)
    loop.follow("start", misread=lambda speed: 0.985 * speed)
    assert (loop.fault or "").startswith("sensor_mismatch") == stops


@long_run
def test_a_speed_that_is_off_from_the_start_has_its_zero_learnt():
    loop = Loop(route={"stops": [{"at_m": 70, "dwell_s": 0}], "speed_limit_m_per_s": 1})
    loop.follow("start", misread=lambda speed: speed + 0.005)
    assert (loop.fault, loop.warned) == (None, ["speed_zero"])


def test_a_position_that_drifts_under_the_brake_becomes_unknown():
    loop = Loop()
    for tick in range(100):
        loop.tick(travel_m=1e-3 * tick)
    assert isnan(loop.logic.status()[0]) and "ctl zero" in loop.refusal("start")
    loop.tick(Order("zero", 5.0), travel_m=0.1, ticks=50)
    assert (loop.logic.status()[0], loop.refusal("start")) == (pytest.approx(5.001), None)


def test_a_stop_that_a_drifting_position_draws_out_names_the_sensors():
    loop = running()
    loop.tick("stop")
    for tick in range(520):
        loop.tick(travel_m=1e-3 * tick, speed_m_per_s=1e-6 * tick)
    assert loop.fault.startswith("sensor_mismatch: position and speed disagree")


@pytest.mark.parametrize(
    ("changes", "status"),
    [({"travel_at_s": -1}, [nan, 0.5]), ({"speed_at_s": -1}, [2, nan]), ({"travel_m": inf}, [nan, 0.5])],
)
def test_what_is_stale_is_unknown(changes, status):
    loop = Loop()
    loop.tick(**{"travel_m": 2.0, "speed_m_per_s": 0.5} | changes)
    assert loop.logic.status()[::4] == pytest.approx(status, nan_ok=True)


def test_a_force_that_moves_nothing_shows_that_both_sensors_are_frozen():
    loop = running()
    loop.policy.force_n = 1e5
    loop.tick(ticks=30), loop.tick(travel_at_s=loop.now_s)
    assert not loop.fault
    loop.tick(ticks=30)  # 0.4 m/s² gives 25 mm in 0.35 s, and the motor needs 0.2 s to get there
    assert loop.fault.startswith(
        "frozen_sample: position repeats one value, while the train may have moved 2"
    )


def test_a_speed_sample_that_comes_twice_is_counted_once():
    loop = running()
    (
        loop.tick(speed_m_per_s=0.01),
        loop.tick(speed_m_per_s=0.01, speed_at_s=loop.now_s, travel_at_s=loop.now_s),
    )
    assert loop.logic.snapshot()["checks"]["agreement"]["mismatch_m"] == pytest.approx(-5e-5, rel=0.01)


def test_a_hop_whose_replanning_is_missed_still_brakes_for_the_heaviest_load():
    loop = running(route={"stops": [{"at_m": 100}]})
    trajectory = loop.logic._trajectory
    hop = trajectory.hop
    trajectory.offer_load(1.0, trajectory.departs_s + hop[2][0] + 0.01)
    assert trajectory.hop == hop
    assert min(phase[3] for phase in hop) == pytest.approx(-0.9 * (0.5 + 0.049 + 0.033), abs=1e-3)


def test_the_rollback_on_a_climb_is_about_what_a_simulation_gives():
    route = Route(gradients=[{"from_m": -200, "to_m": 200, "per_mille": 40}])
    assert Capability(Train(car_mass_kg=99e3), route).rollback_m(0.0) == pytest.approx(0.092, rel=0.05)


def test_the_benchmark_is_not_weighed():
    assert SensorChecks(Limits.of(Safety(), Benchmark(), Route())).load == 1


def test_a_speed_that_drifts_fast_is_blamed_and_not_the_policy():
    loop = running()
    for tick in range(30):
        loop.tick(travel_m=1e-9 * tick, speed_m_per_s=0.008 * tick)
    assert loop.fault.startswith("jumping_sample: position and speed disagree")
    assert loop.controller.supervisor.fallback_rule is None


def test_a_drive_that_reports_another_force_is_a_warning():
    loop = running()
    loop.tick(force_n=1e5, ticks=60)
    assert (loop.fault, loop.warned) == (None, ["drive_mismatch"])


@pytest.mark.parametrize(
    ("ticks", "detail"),
    [
        ([{"speed_m_per_s": 0.1}], "speed changed faster than the train can"),
        ([{"travel_m": 0.03}, {"travel_m": 0.0505, "speed_m_per_s": 1e-3}], "position and speed disagree by"),
        ([{"travel_m": 0.025}, {"travel_m": 0.0505}], "speed repeats one value"),
    ],
)
def test_a_sensor_that_leaps_is_blamed_and_not_the_policy(ticks, detail):
    loop = running()
    for changes in (*ticks, ticks[-1]):
        loop.tick(**changes)
    assert f"_sample: {detail}" in loop.fault
    assert loop.controller.supervisor.fallback_rule is None


@pytest.mark.parametrize(("way", "fault"), [(1, "overrun: at 0.4"), (-1, "barrier")])
def test_a_train_that_would_pass_its_stop_is_braked_in_time(way, fault):
    loop = running(route=GENTLE | {"stops": [{"at_m": 0.11}], "start_m": 0.0}, hand_over_share=1)
    loop.logic._trajectory.braking_m_per_s2 = 0.5
    loop.speed_up(way * 2.0, until=lambda: loop.fault)
    assert loop.fault.startswith(fault)


def test_an_old_sample_is_carried_forward_to_now():
    loop = running()
    assert loop.tick(speed_m_per_s=0.1, travel_at_s=0.02).inputs[0] == pytest.approx(0.002, abs=1e-6)


@pytest.mark.parametrize(("way", "side"), [(1, "ahead of"), (-1, "behind")])
@pytest.mark.parametrize(("force_n", "cause"), [(0.0, ""), (4e5, ", with the motor at its limit")])
def test_the_barrier(way, side, force_n, cause):
    loop = running(hand_over_share=1)
    loop.policy.force_n = force_n
    loop.speed_up(way * 0.5, until=lambda: abs(loop.travel_m) > 0.097)
    assert loop.step.state == State.RUNNING
    asked = loop.policy.asked
    step = loop.tick(travel_m=way * 0.101, speed_m_per_s=loop.speed)
    assert (step.command, loop.policy.asked) == (BRAKE, asked)
    assert loop.fault.startswith("barrier: 10") and loop.fault.endswith(
        f"{side} the reference, against 100{cause}"
    )


@pytest.mark.parametrize(("asked", "sent"), [(350e3, 350e3), (350001, 350e3), (-1e300, -350e3), (nan, 7.0)])
def test_the_force_stays_within_its_limit(asked, sent):
    loop = running()
    loop.policy.force_n = asked
    assert loop.tick().command == (sent, DriveMode.TORQUE)
    assert ("force_limit" in loop.step.overrides) == (abs(asked) > 350e3)


def test_a_fallback_that_overflows_gives_no_force():
    loop = running()
    loop.policy.force_n = loop.fallback.force_n = nan
    assert loop.tick().command == (0.0, DriveMode.TORQUE)


def test_the_fallback_takes_over_when_the_error_heads_for_half_the_barrier():
    loop = running()
    loop.speed_up(0.2, until=lambda: loop.step.state != State.RUNNING)
    assert 0.05 < loop.travel_m + 0.6 * loop.speed < 0.0522
    assert loop.step.command == (7.0, DriveMode.TORQUE)
    assert loop.step.overrides == ["tracking_limit"]


def test_the_brake_is_latched_until_a_reset_at_standstill():
    loop = running()
    loop.tick("estop", speed_m_per_s=0.03, ticks=450)
    assert loop.step.state == State.STOPPING
    assert loop.tick(speed_m_per_s=0.03, ticks=60).state == State.STOPPED
    assert "still moving" in loop.refusal("reset") and "reset" in loop.refusal("start")
    loop.tick(emergency_stop=True)
    assert "still pressed" in loop.refusal("reset")
    loop.tick()
    assert loop.tick("reset", Order("zero", 0.0), "start").command == OFF
    assert loop.tick().state == State.RUNNING


def test_a_brake_that_does_not_stop_the_train_is_a_fault():
    loop = running()
    loop.tick("stop")
    loop.speed_up(0.1, until=lambda: loop.fault)
    assert (loop.step.command, loop.fault[:12]) == (BRAKE, "not_stopping")


@pytest.mark.parametrize(
    ("lost", "ticks"), [(["travel_m"], 51), (["speed_m_per_s"], 51), (["travel_m", "speed_m_per_s"], 502)]
)
def test_one_sensor_is_enough_to_end_a_stop_and_with_none_it_gets_ample_time(lost, ticks):
    loop, changes = running(), dict.fromkeys(lost, nan)
    assert loop.tick(ticks=ticks - 1, **changes).state == State.STOPPING
    assert loop.tick(ticks=3, **changes).state == State.STOPPED


@pytest.mark.parametrize(
    ("changes", "command", "fault"),
    [
        ({"travel_at_s": -inf}, OFF, "stale_sample: position sends nothing new"),
        ({"speed_m_per_s": 0.03}, OFF, "cannot_start: the train does not stand"),
        (
            {"drive_enabled": False},
            (0.0, DriveMode.TORQUE),
            "cannot_start: the drive stays off, or has a fault",
        ),
        (
            {"drive_faulted": True},
            (0.0, DriveMode.TORQUE),
            "cannot_start: the drive stays off, or has a fault",
        ),
    ],
)
def test_a_start_waits_two_seconds_for_all_to_be_well(changes, command, fault):
    loop = Loop()
    assert (loop.tick("start", ticks=199, **changes).command, loop.fault) == (command, None)
    assert (loop.tick(ticks=4, **changes).command, loop.fault) == (BRAKE, fault)


def test_a_sensor_lost_while_the_brake_is_let_off_is_a_stop_at_once():
    loop = Loop()
    loop.tick("start", drive_enabled=False)
    assert "under way" in loop.refusal("target", 1.0)
    assert loop.tick(drive_enabled=False, travel_m=nan).command == BRAKE


def test_a_start_past_the_last_stop_never_lets_the_brake_off():
    loop = Loop()
    assert loop.tick("start", travel_m=99.95).command == BRAKE
    assert "end of the route" in loop.fault


@long_run
def test_a_run_calls_at_each_stop_ahead_and_a_target_brings_it_back():
    stops = [{"at_m": at_m, "dwell_s": 0.5} for at_m in (1, 2, 3)]
    loop = Loop(route={"stops": stops, "jerk_m_per_s3": 10})
    loop.travel_m = 0.95
    references_m = loop.follow("start")
    assert [49 <= np.sum(abs(references_m - at_m) < 1e-9) <= 53 for at_m in (1, 2, 3)] == [False, True, True]
    assert (references_m[0], loop.logic.status()[2], loop.fault) == (pytest.approx(0.95), 2, None)
    loop.tick("reset")
    assert "end of the route" in loop.refusal("start")
    loop.tick(Order("target", 2.5), Order("speed", 0.25), "start", "stop", ticks=60)
    loop.tick("reset")
    assert dict(zip(loop.logic.status_columns, loop.logic.status(), strict=True))["target_m"] == 2.5
    references_m = loop.follow("start")
    assert (references_m[-1], np.diff(references_m).min()) == pytest.approx((2.5, -0.0025))
    loop.tick("reset")
    assert loop.follow("start")[-1] == 3


def test_what_an_operator_cannot_ask():
    loop = Loop()
    assert "must stand" in loop.refusal("zero")
    loop.tick()
    assert [loop.refusal(*order) for order in (("zero", 100), ("target", 0), ("speed", 50))] == [None] * 3
    assert all(
        "must be from" in loop.refusal(*order)
        for order in (("zero", -1), ("target", 101), ("speed", 51), ("speed", 0))
    )
    assert "does not jog" in loop.refusal("jog", 1)
    assert "no wheels" in loop.refusal("probe")
    loop.tick(speed_m_per_s=0.03)
    assert "must stand" in loop.refusal("zero")
    assert "under way" in running().refusal("speed", 1)


@pytest.mark.parametrize("cause", ["restart", "outage"])
def test_an_unknown_position_must_be_told_before_a_start(cause):
    loop = Loop()
    loop.tick(*["forget_position"] * (cause == "restart"))
    loop.tick(travel_m=nan, ticks=10)
    loop.travel_m = 5.0 * (cause == "outage")
    loop.tick(ticks=2)
    assert "ctl zero" in loop.refusal("start")
    assert loop.tick(Order("zero", 40.0), "start").inputs == [0, 0, 40, 0, 0]
    assert loop.step.state == State.RUNNING


def test_an_outage_at_rest_loses_nothing():
    loop = Loop()
    loop.tick(), loop.tick(travel_m=nan, ticks=10), loop.tick()
    assert loop.refusal("start") is None


def test_the_benchmark_starts_only_inside_its_barrier_and_stops_at_once():
    loop = Loop(Benchmark(), barrier_m=0.31)
    assert loop.tick("start", travel_m=0.31).state == State.STOPPED
    assert (loop.fault[:7], loop.policy.asked, isnan(loop.step.inputs[0])) == ("barrier", 0, True)
    loop.tick("reset", "forget_position")
    assert "takes no target" in loop.refusal("target")
    assert loop.tick("start", travel_m=0.3, ticks=2).inputs == pytest.approx([0.3, -1, 0, 1, 0])
    assert (loop.tick(travel_m=0.1).state, loop.step.command) == (State.STOPPED, BRAKE)


def test_a_snapshot_holds_all_state():
    loop, twin = running(), Loop()
    twin.controller.restore(json.loads(json.dumps(loop.controller.snapshot())))
    twin.now_s = loop.now_s
    for changes in ({"travel_m": 0.01}, {"travel_m": 0.07}, {}):
        assert repr(loop.tick(**changes).inputs) == repr(twin.tick(**changes).inputs)
        assert (loop.step.command, loop.fault) == (twin.step.command, twin.fault)


def test_the_inputs_are_the_errors_carried_forward_and_the_reference():
    loop = Loop(Benchmark(), barrier_m=9, max_age_s=0.5)
    loop.tick("start", speed_m_per_s=1.0)
    for _ in range(6):
        time_s = loop.now_s + 0.08
        loop.tick(
            gap_s=0.1, travel_m=sin(time_s), speed_m_per_s=cos(time_s) + 0.01, speed_at_s=loop.now_s + 0.08
        )
    late = 0.01 - 0.02 * sin(0.59)
    expected = [0, late, sin(0.59), cos(0.59), -sin(0.59)]
    assert loop.step.inputs == pytest.approx(expected, abs=1e-9)
    assert loop.logic.status()[:2] == pytest.approx([sin(0.59)] * 2)


def test_a_stop_from_speed_is_not_believed_too_soon_and_gets_ample_time():
    def stopped_after_s(speed):
        loop = running()
        loop.logic._progress.reference_m_per_s = speed
        loop.logic.actuate([0.0], State.STOPPING)
        return loop.logic._progress.rest_earliest_s - loop.now_s, loop.logic._progress.rest_due_s - loop.now_s

    assert stopped_after_s(-4.8) == pytest.approx((1, 1.5 * 5.8 * 2 + 2))
    loop = running()
    loop.logic._progress.rest_earliest_s, loop.logic._progress.rest_due_s = 1, 9
    assert loop.tick("stop", ticks=90).state == State.STOPPING and loop.tick(ticks=9).state == State.STOPPED


def test_a_short_run_ends_at_its_stop_with_no_fault_and_can_be_repeated():
    loop = Loop(route={"stops": [{"at_m": 0.11, "dwell_s": 0}], "jerk_m_per_s3": 10})
    assert loop.follow("start")[-1] == 0.11 and (loop.step.state, loop.fault) == (State.STOPPED, None)
    assert isnan(loop.logic.status()[1]) and all(map(isnan, loop.step.inputs[:2]))
    loop.tick("reset", Order("target", 0.11))
    assert loop.tick("start", ticks=3).state == State.RUNNING


def test_a_reset_forgets_the_last_runs_findings_and_deadlines():
    loop = running()
    loop.policy.force_n = 4e5
    loop.tick(ticks=60, force_n=-3e5)
    assert loop.fault.startswith("frozen_sample") and "unknown" in loop.logic.refusal(Order("start"))
    loop.tick(ticks=60), loop.tick(gap_s=20)
    loop.policy.force_n, loop.warned = 0.0, []
    assert loop.tick("reset", Order("zero", 0.0), "start", ticks=9).state == State.RUNNING
    assert loop.tick("stop", ticks=3).state == State.STOPPING and not (loop.fault or loop.warned)


def test_a_rollback_is_no_reason_to_hand_over():
    for force_n, state in ((4e5, State.RUNNING), (0.0, State.DEGRADED)):
        loop = running(route=GENTLE | {"gradients": [{"from_m": -200, "to_m": 9, "per_mille": 40}]})
        loop.policy.force_n = force_n
        loop.speed_up(-0.4, until=lambda loop=loop: loop.speed < -0.09)
        assert loop.step.state == state
    assert loop.controller.supervisor.fallback_rule == "tracking_limit"


def test_orders_wait_for_the_end_of_a_stop_and_only_zero_needs_a_position():
    loop = Loop()
    assert loop.refusal("reset") is None and loop.refusal("target", 1) is None
    assert "must be from" in loop.refusal("zero", -1)
    loop.tick(speed_m_per_s=nan)
    assert "must stand" in loop.refusal("zero")
    loop = running()
    loop.tick("stop")
    assert "under way" in loop.refusal("target", 1)


def test_the_position_is_carried_forward_and_is_unknown_after_a_jump_even_in_a_stop():
    loop = running()
    loop.tick("stop", speed_m_per_s=0.1, travel_at_s=0.02)
    assert loop.logic.status()[0] == pytest.approx(0.002)
    loop.tick(travel_m=0.06)
    assert loop.fault.startswith("jumping_sample") and isnan(loop.logic.status()[0])


@pytest.mark.parametrize("earlier", [{"drive_faulted": True}, {"speed_m_per_s": 0.1}])
def test_a_bad_sample_is_named_before_other_causes(earlier):
    loop = running()
    if "speed_m_per_s" in earlier:
        loop.tick(**earlier)  # its stop is due in the next tick, and leaves the position known
    loop.tick(**earlier, force_n=nan)
    assert loop.fault.startswith("not_finite") and loop.logic.status()[0] == 0


def test_a_stop_is_timed_from_the_references_speed():
    loop = running(route={"stops": [{"at_m": 100}], "jerk_m_per_s3": 10})
    reference = loop.logic._trajectory.reference
    while reference(loop.now_s)[1] < 0.5:
        loop.travel_m, loop.speed, _ = reference(loop.now_s + 0.01)
        loop.tick(speed_m_per_s=loop.speed)
    loop.tick("stop", speed_m_per_s=loop.speed, travel_m=loop.travel_m + 0.005)
    progress = loop.logic.snapshot()["progress"]
    assert progress["rest_earliest_s"] - loop.now_s == pytest.approx(0.51 / 4.8, rel=0.03)
    loop.travel_m += 0.005
    loop.speed_up(-1, until=lambda: loop.speed < 0.1)
    assert (loop.fault, list(loop.step.applied)) == (None, [0])


def test_each_start_has_its_own_two_seconds_and_each_stop_its_own_time():
    loop = Loop()
    loop.tick(), loop.tick("start", "stop", ticks=55), loop.tick("reset", gap_s=9)
    loop.tick("start", drive_enabled=False), loop.tick("stop", ticks=55), loop.tick("reset", gap_s=9)
    assert loop.tick("start", drive_enabled=False, ticks=3).state == State.STANDBY
    assert loop.tick().state == State.RUNNING and loop.tick("stop", ticks=9).state == State.STOPPING


def test_the_hand_over_says_where_the_error_is_heading():
    loop = running()
    loop.speed_up(-0.2, until=lambda: loop.step.state != State.RUNNING)
    assert loop.step.events[0]["detail"] in [f"the error is heading for {mm} mm" for mm in (50, 51, 52)]


def test_the_speed_counts_while_the_train_brakes_but_not_once_it_is_held():
    def mismatch_m(loop, *orders):
        before_m = loop.logic.snapshot()["checks"]["agreement"]["mismatch_m"]
        loop.tick(*orders, speed_m_per_s=0.01, ticks=10), loop.tick(travel_m=nan)
        return before_m - loop.logic.snapshot()["checks"]["agreement"]["mismatch_m"]

    loop = running()
    assert mismatch_m(loop, "stop") == pytest.approx(0.001, rel=0.06)
    assert loop.tick(ticks=50).state == State.STOPPED and mismatch_m(loop) == 0 == mismatch_m(Loop())
    assert mismatch_m(loop, "reset", Order("speed", 1)) == 0, "only `zero` forgets the mismatch"


def test_a_fault_in_the_last_tick_of_a_route_or_of_a_stop_is_still_named():
    loop = running()
    loop.logic._trajectory.finished = True
    assert loop.tick(drive_faulted=True).command == BRAKE and loop.fault.startswith("drive_fault")
    loop = running()
    loop.tick("stop"), loop.tick(gap_s=9, force_n=nan)
    assert loop.fault.startswith("not_finite")
