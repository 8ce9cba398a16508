"""An operator's orders and the rarer hazards, in closed loop on simulated time."""

import numpy as np
import pytest

from railloop.assembly import Run
from railloop.config_file import load_config
from railloop.emulation import Bench, spare_bench_ports
from railloop.hal.devices import DriveMode
from railloop.models.steering.devices import ENCODERS
from railloop.runtime.core.listeners import Listener
from railloop.runtime.core.loop import Order, State
from railloop.sim_hal.emulators.emulator import Network
from railloop.sim_hal.emulators.lockstep import LockstepClock

AT_REST = {"simulation.start_speed_m_per_s": 0}


def at(schedule):
    """A `prepare` that hands in an order on each given tick."""

    def prepare(run):
        ticker = run.ticker
        ticker.inboxes.append(lambda: [schedule[ticker.ticks]] if ticker.ticks in schedule else [])

    return prepare


def refusals(events):
    return [event["refused"] for event in events if event.get("refused")]


def assert_at_rest(trace):
    assert trace["state"][-1] == State.STOPPED
    assert abs(trace["true_speed_m_per_s"][-1]) < 0.01


class Operator(Listener):
    """Serves a run, and takes one step of a generator after each tick. The service quits when that ends."""

    def __init__(self, run, script, plant=None):
        self.run, self.events, self.summaries, self.row = run, [], [], {}
        self._world, self._script = plant or run.world, script(self)
        run.serve([self])
        assert self._script is None

    def event(self, event):
        self.events.append(event)

    def end(self, summary):
        self.summaries.append(summary)

    def tick(self, row):
        self.row = dict(zip(self.run.ticker.columns, row, strict=True))
        assert self.row["time_s"] < 60
        if self._script and next(self._script, "over"):
            self._script = None
            self.run.quit("the test")

    @property
    def plant(self):
        return self._world.plant

    def wait(self, for_s):
        yield from [None] * round(for_s * 100)

    def until(self, state):
        while self.row["state"] != state:
            yield

    def order(self, kind, value=0.0, **more):
        """Return its refusal."""
        ticket = len(self.events) + 1
        self.run.order(Order(kind, value, ticket=ticket, **more))
        while not (answers := [event for event in self.events if event.get("ticket") == ticket]):
            yield
        return answers[0]["refused"]

    def hold(self, for_s):
        for _ in range(round(for_s * 10)):
            yield from self.order("renew", lease_s=0.3)
            yield from self.wait(0.09)

    def stop(self):
        yield from self.order("stop")
        yield from self.until(State.STANDBY)


@pytest.fixture
def serve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a service logs every run

    def start(script, **changes):
        return Operator(Run(load_config("steering-scale", AT_REST | changes), fast=True), script)

    return start


def test_a_lost_operator_link_is_a_stop(simulate):
    renewals = {tick: Order("renew", lease_s=0.505) for tick in range(10, 601, 10)}
    trace = simulate(prepare=at(renewals))
    assert_at_rest(trace)
    assert trace.summary["reason"].startswith("operator_link_lost")
    assert (trace.time_of("safe_stop"), trace.metrics["flange_contacts"]) == (6.51, 0)


def test_an_emergency_stop_order_brakes_in_the_tick_that_takes_it(simulate):
    trace = simulate(prepare=at({600: Order("estop")}))
    assert_at_rest(trace)
    pull_nm = trace.like("command_", "torque_nm").sum(axis=1)
    assert pull_nm[599] > -1 and pull_nm[600] < -12
    assert trace.summary["reason"].startswith("operator_estop")
    assert trace.metrics["flange_contacts"] == 0


def test_the_speed_changes_under_way_but_never_past_the_limit(simulate):
    orders = {10: Order("speed", 1.0), 300: Order("speed", 2.1), 301: Order("zero"), 400: Order("speed", 0.0)}
    trace = simulate(prepare=at(orders | {900: Order("speed", 0.5)}), duration_s=12)
    assert trace["true_speed_m_per_s"][[399, 899, 1199]] == pytest.approx([1, 0, 0.5], abs=0.01)
    assert [text[:15] for text in refusals(trace.events)] == ["The speed must ", "It is under way"]
    assert (trace.summary["outcome"], trace.summary["overrides"]) == ("completed", {})


def test_zero_moves_the_end_of_the_track(serve):
    def script(operator):
        yield from operator.stop()
        assert "from 0 to 20 m" in (yield from operator.order("zero", 21))
        yield from operator.order("zero", 20)
        assert "at the end" in (yield from operator.order("start"))
        yield from operator.order("zero", 18)
        yield from operator.order("start")
        yield from operator.until(State.STOPPED)
        assert 1 < operator.plant.position_m < 2

    serve(script, **{"track.run_out_m": 0})


@pytest.mark.parametrize("way", [1, -1])
def test_a_jog_walks_while_it_is_held_and_ends_in_standby(serve, way):
    def script(operator):
        yield from operator.wait(2)
        yield from operator.stop()
        from_m = operator.plant.position_m
        yield from operator.order("jog", way, lease_s=0.3)
        yield from operator.hold(2)
        assert operator.plant.speed_m_per_s == pytest.approx(0.2 * way, abs=0.01)
        assert (operator.row["applied_front_torque_nm"] == 0) == (way < 0)
        yield from operator.wait(1)
        assert (operator.row["state"], operator.row["command_drive_mode"]) == (State.STANDBY, 0)
        assert abs(operator.plant.speed_m_per_s) < 0.005
        assert 0.3 < way * (operator.plant.position_m - from_m) < 0.5
        assert operator.row["status_position_m"] == pytest.approx(operator.plant.position_m, abs=0.01)
        yield from operator.order("start")
        yield from operator.wait(1)
        assert operator.plant.speed_m_per_s > 0.4

    summaries = serve(script).summaries
    assert [(summary["outcome"], summary["overrides"]) for summary in summaries] == [("completed", {})] * 3


def test_a_backward_jog_stops_short_of_the_start(serve):
    def script(operator):
        yield from operator.wait(1)
        yield from operator.stop()
        yield from operator.order("jog", -1, lease_s=30)
        yield from operator.until(State.STOPPED)
        assert 0 < operator.plant.position_m < 0.1

    serve(script)


def test_a_backward_jog_that_runs_away_is_a_stop(serve):
    def script(operator):
        yield from operator.stop()
        yield from operator.order("jog", -1, lease_s=30)
        yield from operator.wait(0.5)
        for tick in range(60):  # ever faster, as down a slope
            operator.plant.push(-tick * 5e-4 * (operator.row["state"] == State.RUNNING))
            yield
        yield from operator.until(State.STOPPED)

    assert serve(script).summaries[-1]["reason"].startswith("speed_limit")


def test_a_service_takes_run_after_run_and_latches_a_fault(serve):
    def script(operator):
        yield from operator.until(State.STOPPED)
        yield from operator.order("zero")
        yield from operator.order("start", label="second")
        yield from operator.wait(2)
        yield from operator.order("estop")
        yield from operator.wait(2)
        assert operator.row["state"] == State.STOPPED
        for kind in ("start", "jog"):
            assert "railloop ctl reset" in (yield from operator.order(kind, 1))
        yield from operator.order("reset")
        yield from operator.wait(1)
        assert (operator.row["state"], operator.row["command_drive_mode"]) == (State.STANDBY, 0)
        yield from operator.order("start", label="third")
        yield from operator.until(State.STOPPED)

    summaries = serve(script, **{"track.sections": [{"length_m": 3, "radius_m": 15}]}).summaries
    assert [(each.get("label"), each["outcome"], each["overrides"]) for each in summaries] == [
        (None, "completed", {}),
        ("second", "safe_stop", {"operator_estop": 1}),
        ("third", "completed", {}),
    ]


def test_a_reset_is_refused_while_the_stop_is_pressed(serve):
    def script(operator):
        yield from operator.until(State.STOPPED)
        assert "still pressed" in (yield from operator.order("reset"))
        yield from operator.wait(2)
        assert operator.row["state"] == State.STOPPED  # letting go is no reset
        assert (yield from operator.order("reset")) is None
        assert operator.row["state"] == State.STANDBY

    serve(script, faults=[{"at_s": 1, "for_s": 2, "device": "rear_left", "kind": "estop"}])


def test_a_restart_with_real_devices_forgets_the_position(tmp_path, monkeypatch):
    def script(operator):
        yield from operator.wait(0.3)
        assert (operator.row["state"], operator.plant.position_m) == (State.STANDBY, 0)
        assert "position is unknown" in (yield from operator.order("start"))
        yield from operator.order("zero", 1)
        assert (yield from operator.order("start")) is None
        yield from operator.wait(0.7)
        assert operator.plant.speed_m_per_s > 0.1

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAILLOOP_RUNTIME_DIR", str(tmp_path))
    config = load_config("steering-bench", spare_bench_ports())
    bench = Bench(config, Network(), (), on_event=lambda _: None)
    try:
        Operator(Run(config, clock=LockstepClock(bench.step)), script, bench.world)
    finally:
        bench.close()


def test_a_stop_that_lost_the_speed_also_loses_the_position(serve):
    def script(operator):
        yield from operator.until(State.STOPPED)
        yield from operator.wait(2)
        assert np.isnan(operator.row["status_position_m"])
        yield from operator.order("reset")
        assert "position is unknown" in (yield from operator.order("start"))

    serve(script, faults=[{"at_s": 2, "for_s": 2, "device": name, "kind": "silent"} for name in ENCODERS])


def test_a_drive_that_does_not_deliver_is_a_stop(simulate):
    def weaken(run):
        write = run.world.drives[2].write
        run.world.drives[2].write = lambda torque_nm, mode: write(torque_nm / 10, mode) * 10

    trace = simulate(prepare=weaken, **AT_REST | {"acceleration_m_per_s2": 1})
    assert_at_rest(trace)
    assert trace.summary["reason"] == "drive_mismatch: rear_left does not deliver the torque asked of it"


@pytest.mark.parametrize("stop_at", [None, 20])
@pytest.mark.parametrize("frozen", [3, 4])
def test_encoders_frozen_from_rest_do_not_pass_for_rest(simulate, frozen, stop_at):
    faults = [{"at_s": 0, "device": name, "kind": "frozen"} for name in ENCODERS[:frozen]]
    trace = simulate(faults=faults, prepare=at({stop_at: Order("stop")}), **AT_REST)
    assert_at_rest(trace)
    assert 0.05 < trace["true_speed_m_per_s"].max() < 0.6
    unnoticed = stop_at and frozen == 4  # they agree, and the stop comes before traction shows them up
    assert trace.summary["outcome"] == ("completed" if unnoticed else "safe_stop")


def test_rolling_back_is_a_stop(simulate):
    def roll_back(run):
        def push():
            if 5 <= run.ticker.ticks < 15:
                run.world.push(-0.0015)
            return ()

        run.ticker.inboxes.append(push)

    trace = simulate(prepare=roll_back, **AT_REST)
    assert_at_rest(trace)
    assert trace.summary["reason"].startswith("rolling_back")


def test_a_quick_stop_is_not_over_while_the_vehicle_is_seen_to_move(simulate):
    trace = simulate(prepare=at({0: Order("stop")}), speed_m_per_s=1, plant__torque_limit_nm=0.5)
    assert trace["command_drive_mode"][0] == DriveMode.QUICK_STOP  # begun before any speed was known
    assert_at_rest(trace)
    assert trace["time_s"][-1] > 4


def test_a_drive_silent_for_50_ms_gets_its_torque_back_at_the_allowed_rate(simulate):
    trace = simulate(faults=[{"at_s": 6, "for_s": 0.05, "device": "front_left", "kind": "silent"}])
    assert "dead_axle" in trace.summary["overrides"]
    assert np.diff(trace["applied_front_torque_nm"]).max() <= 2 + 1e-9
