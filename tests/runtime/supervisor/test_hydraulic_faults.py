"""Whatever fails, the loop ends in mode 1 with the spool closed, and says why."""

import json
from math import isnan

import pytest

from railloop.models.hydraulic.cylinder import Lift
from railloop.models.hydraulic.devices import PRESSURES
from railloop.runtime.core.loop import Order, State
from railloop.runtime.loops.hydraulic.io import Correction, HydraulicIO
from tests.runtime.supervisor.hydraulic_stand import SLOW_VALVES, Asks, Bench
from tests.runtime.supervisor.marks import long_run

EXTRA = ["joystick", "emergency_stop", "spool_enable"]
INPUTS = [*PRESSURES, "position", "joystick", "emergency_stop"]
OUTPUTS = ["spool", "spool_enable", *SLOW_VALVES.valves]


def faulty(device, kind, policy=None, at_s=0.3, **fault):
    faults = [{"at_s": at_s, "device": device, "kind": kind, **fault}]
    return Bench(policy, hydraulics=SLOW_VALVES, extra=EXTRA, faults=faults)


def assert_stops(bench, reason, within_s, drop_mm=0.0):
    assert bench.run(within_s).supervisor.state == State.STOPPED
    assert bench.supervisor.fault.startswith(reason)
    assert not any(bench.steps[-1].command) and bench.plant.speed_m_per_s == 0
    assert bench.metrics["short_circuits"] == 0 and bench.metrics["max_load_drop_mm"] <= drop_mm


@long_run
@pytest.mark.parametrize("kind", ["silent", "delay", "nan"])
@pytest.mark.parametrize("device", INPUTS + OUTPUTS)
def test_a_lost_channel(device, kind):
    rule = "sensor_not_finite" if kind == "nan" else "sensor_stale"
    bench = faulty(device, kind)
    assert_stops(bench, f"{rule if device in INPUTS else 'outputs_not_confirmed'}: {device} ", 1)
    assert bench.modes[37] == 1, "the safe state does not wait for the stop"


@long_run
@pytest.mark.parametrize(
    ("device", "kind", "size", "reason"),
    [
        ("position", "frozen", None, "sensor_frozen: position"),
        ("pressure_a", "frozen", None, "sensor_frozen: pressure_a"),
        ("pressure_c", "frozen", None, "sensor_frozen: pressure_c"),
        *((name, "offset", None, "pressures_disagree") for name in PRESSURES),
        ("pressure_b", "offset", -30e5, "sensor_implausible: pressure_b"),
        ("supply_pressure", "offset", 150e5, "pressure_limit: supply_pressure reads 225 bar"),
        ("position", "offset", 0.03, "sensor_implausible: position has jumped"),
        ("position", "offset", 1.0, "sensor_implausible: position reads"),
        ("joystick", "offset", 1.5, "sensor_implausible: joystick"),
        ("spool", "offset", -4e-3, "speed_error"),
        ("position", "estop", None, "emergency_stop"),
    ],
)
def test_a_channel_that_lies(device, kind, size, reason):
    assert_stops(faulty(device, kind, size=size), reason, 1.5)


def test_a_valve_that_stays_open_keeps_its_rival_shut():
    bench = faulty("valve_b_port_b", "frozen", Asks(2, 3))
    assert_stops(bench, "outputs_not_confirmed: valve_b_port_b does not shut", 1.5)


def test_a_valve_that_stays_shut_keeps_the_spool_closed():
    bench = faulty("valve_b_port_a", "frozen", Asks(2, 3))
    assert_stops(bench, "outputs_not_confirmed: valve_b_port_a does not open", 1.5)
    assert bench.metrics["blocked_chambers"] == 0


def test_a_valve_that_changes_by_itself_is_a_stop_at_once():
    bench = faulty("valve_a_port_a", "offset", size=-1.0)
    assert_stops(bench, "outputs_not_confirmed: valve_a_port_a", 1)
    assert bench.modes[31] == 1
    bench = faulty("valve_a_port_r", "offset").run(1)
    assert bench.modes[31] == 1 and bench.metrics["max_load_drop_mm"] < 1


def test_a_pump_that_cannot_bear_the_load():
    bench = Bench(
        Asks(6), Lift(load_kg=80), plant=SLOW_VALVES.replace(pump_limit_pa=80e5), hydraulics=SLOW_VALVES
    )
    assert bench.run(1).supervisor.fault and bench.metrics["max_load_drop_mm"] < 15


@long_run
def test_a_load_that_sinks_at_rest_is_a_stop_but_creep_is_not():
    for m_per_s, fault in ((5e-4, None), (8e-3, "load_drops")):
        bench = Bench(scripted=False)
        for _ in range(2500 if fault is None else 300):
            bench.plant.position_m -= m_per_s * 0.01
            bench.tick()
        assert (bench.supervisor.fault and bench.supervisor.fault.partition(":")[0]) == fault


@long_run
@pytest.mark.parametrize("device", [*PRESSURES, "position", "spool"])
def test_a_spike_or_a_short_dropout_is_ridden_through(device):
    for bench in (faulty(device, "spike"), faulty(device, "nan", for_s=0.1)):
        assert bench.run(1.2).supervisor.state == State.RUNNING and bench.plant.speed_m_per_s > 0.029
        assert bench.metrics["max_load_drop_mm"] == 0


def test_a_loose_wire_is_a_stop():
    blinks = [{"at_s": n / 10, "for_s": 0.03, "device": "pressure_a", "kind": "nan"} for n in range(1, 20)]
    assert_stops(Bench(faults=blinks), "sensor_not_finite", 1.5)


def test_it_does_not_start_blind():
    bench = faulty("position", "silent", at_s=0.0)
    assert_stops(bench, "sensor_stale", 2.5)
    assert bench.sequence == [1] and isnan(bench.logic.status()[1])


def test_a_pressed_stop_blocks_a_start_and_a_reset():
    bench = faulty("emergency_stop", "estop", at_s=0.0, for_s=0.5)
    assert_stops(bench, "emergency_stop", 0.2)
    assert bench.sequence == [1] and "still pressed" in bench.controller.refusal(Order("reset"))
    for _ in range(60):
        bench.tick()
    assert bench.controller.refusal(Order("reset")) is None


@pytest.mark.parametrize(("missed", "stops"), [(9, False), (10, True)])
def test_missed_deadlines(missed, stops):
    bench = Bench().run(0.5)
    bench.ticks += missed
    assert (bench.tick().state == State.STOPPING) == stops
    assert bench.logic.status()[1] == pytest.approx(bench.plant.position_m)


def test_a_boom_that_was_moved_in_standby_is_found_again():
    bench = Bench(scripted=False, start=False).run(0.3)
    bench.plant.position_m = 0.3
    assert bench.tick(Order("start")).inputs[-1] == 0.3


@long_run
def test_a_snapshot_holds_all_state():
    def bench():
        return Bench(Asks(6), Lift(load_kg=80, start_m=0.19), hydraulics=SLOW_VALVES, noise=0.006)

    whole, pieced = bench().run(2), bench()
    for _ in range(200):
        pieced.tick()
        state, pieced.controller = json.dumps(pieced.controller.snapshot()), bench().controller
        pieced.controller.restore(json.loads(state))
        pieced.logic = pieced.controller.logic
    assert [step.command for step in pieced.steps] == [step.command for step in whole.steps]
    assert whole.sequence == [6, 5]


def test_the_rig_applies_a_calibration_and_arms_only_when_told():
    class Channel:
        def __init__(self):
            self.told = []

        def read(self):
            return (3.0, 0.0)

        def write(self, value):
            self.told.append(value)
            return value

        def arm(self):
            self.told.append("arm")

        def flush(self):
            self.told.append("flush")

    spool = Channel()
    channels = {"position": Channel(), "spool": spool}
    rig = HydraulicIO(channels, [spool], {"position": Correction(1.0, 0.1)}, (0.5, 0.25))
    assert rig.flatten(rig.estimate(rig.read())) == [0.2, 3.0, 0.0, 0.0]
    for command in ((0.0, 1.0), (3.0, 0.0), (-3.0, 0.0)):
        rig.write(command)
    rig.make_safe()
    assert spool.told == [0.0, "arm", "flush", 3.5, "flush", -3.25, "flush", None, "flush"]
