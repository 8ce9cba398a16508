"""The maglev train through the CANopen drivers, against the emulators on the lockstep clock."""

import numpy as np
import pytest

from railloop.assembly import Run
from railloop.checks.all import check
from railloop.config_file import load_config
from railloop.emulation import Bench
from railloop.logs.replaying import replay
from railloop.runtime.core.listeners import EventDispatcher
from railloop.runtime.core.loop import Order, State
from railloop.sim_hal.emulators.emulator import Network
from railloop.sim_hal.emulators.lockstep import LockstepClock

ON_THE_HILL = {"route.start_m": 20, "route.gradients": [{"from_m": -200, "to_m": 200, "per_mille": 20}]}


@pytest.fixture
def bench(free_ports, request):
    def start(**changes):
        ports = {key: free_ports[key] for key in ("emulator.port", "buses.can.channel")}
        config = load_config("maglev-bench", ports | changes)
        emulated = Bench(config, Network(), on_event=lambda _: None)
        request.addfinalizer(emulated.close)
        return emulated.world.plant, config, LockstepClock(emulated.step)

    return start


@pytest.fixture
def operate(bench, request):
    """Return the plant, the run, and a function that gives orders and ticks until a state or for a time."""

    def start(**changes):
        plant, config, clock = bench(**changes)
        run = Run(config, clock=clock)
        request.addfinalizer(run.devices.close)
        ticking, journal = run.ticker.ticking(), EventDispatcher((), run.ticker.controller.rules)
        ticking.__enter__()
        request.addfinalizer(lambda: ticking.__exit__(None, None, None))

        def go(*orders, until=None, ticks=3000):
            run.ticker.orders.extend(Order(*order.split()) for order in orders)
            steps = []
            while len(steps) < ticks and not (steps and steps[-1].state == until):
                steps.append(run.ticker.tick(journal))
            return steps

        return plant, run, go

    return start


def test_the_bench_completes_its_route_and_replays(bench, tmp_path):
    plant, config, clock = bench()
    run = Run(config, clock=clock)
    run.start()
    summary = run.execute(tmp_path / "run.mcap")
    assert (summary["outcome"], summary["overrides"]) == ("completed", {})
    assert summary["metrics"]["max_error_mm"] < 10 and summary["metrics"]["stop_error_mm"] < 1
    assert (plant.position_m, plant.speed_m_per_s) == (pytest.approx(25, abs=1e-3), 0)
    replayed = replay(tmp_path / "run.mcap")
    assert (replayed["ticks"], replayed["max_command_difference"]) == (summary["ticks"], 0)


def test_on_a_gradient_it_is_held_and_restarts_from_where_it_stands(operate):
    plant, run, go = operate(**ON_THE_HILL)
    go(ticks=100)
    assert plant.position_m == 20
    go("start", ticks=200)
    go("estop", until=State.STOPPED)
    stood_m = plant.position_m
    go(ticks=50), go("reset", ticks=50)
    assert 20.3 < plant.position_m == stood_m < 23
    steps = go("start", until=State.STOPPED)
    inputs = np.array([step.inputs for step in steps if step.state == State.RUNNING])
    assert inputs[0, 2] == pytest.approx(stood_m, abs=1e-3)
    assert abs(inputs[:, 0]).max() < 0.015
    assert (run.ticker.controller.supervisor.fault, plant.position_m) == (None, pytest.approx(25, abs=1e-3))


def test_a_loop_that_stops_ticking_ends_in_the_brake(operate):
    plant, run, go = operate()
    go("start", ticks=300)
    assert plant.speed_m_per_s > 1.4
    clock = run.ticker.clock
    clock.sleep_until(clock.now_s() + 2.5)
    assert (plant.speed_m_per_s, plant.force_n) == (0, pytest.approx(0, abs=1))
    stood_m = plant.position_m
    go(ticks=100)
    assert run.ticker.controller.supervisor.fault.startswith("missed_deadlines")
    assert plant.position_m == stood_m


@pytest.mark.parametrize(
    ("device", "kind", "reason"),
    [
        ("position", "silent", "stale_sample: position"),
        ("position", "frozen", "frozen_sample: position"),
        ("drive_encoder", "frozen", "jumping_sample"),
        ("drive", "silent", "stale_sample: drive"),
        ("drive", "estop", "emergency_stop"),
    ],
)
def test_a_lost_device_ends_in_the_brake(operate, device, kind, reason):
    plant, run, go = operate(faults=[{"at_s": 2, "device": device, "kind": kind}])
    go("start", until=State.STOPPED)
    assert run.ticker.controller.supervisor.fault.startswith(reason)
    assert plant.speed_m_per_s == 0 and 0.5 < plant.position_m < 2


def test_encoders_that_stand_through_a_long_dwell_are_not_frozen(bench):
    _, config, clock = bench(**{"route.stops": [{"at_m": 0.5, "dwell_s": 30}], "plant.car_mass_kg": 60e3})
    run = Run(config, clock=clock)
    run.start()
    summary = run.execute()
    assert (summary["outcome"], summary["unmet"], summary.get("warnings")) == ("completed", [], None)


def test_real_devices_do_not_start_from_a_guessed_position(operate):
    _, run, go = operate(**{"route.start_m": None})
    assert {step.state for step in go("start", ticks=30)} == {State.STANDBY}
    run.order(Order("zero", 0.0))
    assert go("start", ticks=30)[-1].state == State.RUNNING


def test_check_tries_the_route_and_moves_nothing(bench):
    plant, config, clock = bench(policy="barrier-rbf")
    findings = {finding.subject: finding for finding in check(config, clock, seconds=0.3)}
    assert [findings[name].verdict for name in ("drive", "position", "policy")] == ["ok", "ok", "fail"]
    assert "fails in simulation" in findings["policy"].text
    assert plant.position_m == 0
