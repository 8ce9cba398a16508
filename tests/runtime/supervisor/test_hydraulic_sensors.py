"""A sensor that lies is named before it does harm, and a machine that only differs is left alone."""

from math import isnan

import pytest

from railloop.models.hydraulic.cylinder import Hydraulics, Lift
from railloop.models.hydraulic.devices import PRESSURES
from railloop.runtime.core.loop import Order, State
from railloop.runtime.loops.hydraulic.joystick_check import JoystickCheck
from tests.runtime.supervisor.hydraulic_stand import Asks, Bench
from tests.runtime.supervisor.marks import long_run

FAST = Hydraulics(spool_gain_m2_per_s=0.15)  # 79 mm/s, so that the tests are short


def fault(device, kind, size=None, at_s=0.5):
    return [{"at_s": at_s, "device": device, "kind": kind, "size": size}]


def lift(start_m, target_m, **options):
    return Bench(lift=Lift(load_kg=120, start_m=start_m, target_m=target_m), **options)


def warnings(bench):
    events = [event for step in bench.steps for event in step.events]
    return [f"{event['rule']}: {event['detail']}" for event in events if event["event"] == "sensor_warning"]


@long_run
@pytest.mark.parametrize("noise", [0.0, 0.002])
@pytest.mark.parametrize("m_per_s", [0.01, -0.01])
@pytest.mark.parametrize("target_m", [0.4, 0.1])
def test_a_drifting_position_is_a_warning_and_then_a_stop(target_m, m_per_s, noise):
    bench = lift(0.25, target_m, faults=fault("position", "drift", m_per_s), noise=noise).run()
    assert bench.supervisor.fault.startswith("position_disagrees: position reads")
    assert ("above" in bench.supervisor.fault) == (m_per_s > 0)
    assert 0.015 < abs(bench.logic.status()[1] - bench.plant.position_m) < 0.022
    assert [text.partition(":")[0] for text in warnings(bench)] == ["position_disagrees"]


@long_run
@pytest.mark.parametrize(("start_m", "way"), [(0.4, 1), (0.1, -1)])
def test_near_an_end_stop_a_smaller_error_is_a_stop(start_m, way):
    faults = [
        *fault("position", "offset", -0.007 * way),
        *fault("position", "offset", -0.006 * way, at_s=1.5),
    ]
    bench = lift(start_m, 0.25, scripted=False, extra=["joystick"], faults=faults).run(0.1)
    bench.world.joystick = way
    assert bench.run(4).supervisor.fault.endswith("the end stop is near")
    assert 0.005 < bench.plant.position_m < 0.495


def test_the_same_error_is_only_a_warning_far_from_the_ends():
    bench = lift(0.2, 0.25, faults=fault("position", "offset", 0.013)).run()
    assert bench.supervisor.fault is None and len(warnings(bench)) == 1


@long_run
@pytest.mark.parametrize("m_per_s", [8e-4, -8e-4])
def test_a_slow_drift_at_rest_is_told_from_a_leak(m_per_s):
    bench = Bench(scripted=False, faults=fault("position", "drift", m_per_s)).run(21)
    assert bench.supervisor.fault.startswith("position_disagrees")


@long_run
def test_a_wrong_gain_is_a_stop():
    bench = lift(0.03, 0.48, hydraulics=FAST, faults=fault("position", "gain", 0.9, at_s=0)).run()
    assert bench.supervisor.fault.startswith("position_disagrees") and bench.plant.position_m < 0.25


@long_run
@pytest.mark.parametrize(
    "change", [{"spool_gain_m2_per_s": 0.1}, {"spool_gain_m2_per_s": 0.2}, {"lever_doubling_m": 0.7}]
)
def test_a_wrong_belief_about_the_flow_or_the_lever_is_no_fault_of_the_sensor(change):
    bench = lift(0.03, 0.48, hydraulics=FAST, plant=FAST.replace(**change), noise=0.002).run()
    assert bench.supervisor.fault is None and not warnings(bench)


@long_run
def test_a_load_that_changes_is_no_travel():
    bench = lift(0.03, 0.48, hydraulics=FAST, plant=FAST.replace(spool_gain_m2_per_s=0.18)).run(1.5)
    bench.plant.load_kg = 60
    assert bench.run().supervisor.fault is None and not warnings(bench)


@long_run
def test_the_errors_of_many_short_moves_do_not_add_up():
    plant = FAST.replace(spool_gain_m2_per_s=0.17, speed_lag_s=0.03)
    bench = lift(0.03, 0.2, hydraulics=FAST, plant=plant, scripted=False, extra=["joystick"], noise=0.006)
    for bench.world.joystick in [0.0, 1.0] * 30:
        bench.run(0.25)
    assert bench.supervisor.fault is None and bench.plant.position_m > 0.475


@long_run
@pytest.mark.parametrize("other_pa", [20e5, 100e5])
@pytest.mark.parametrize("mode", [2, 3, 4, 5, 6])
@pytest.mark.parametrize("device", PRESSURES[:4])
def test_a_pressure_that_lies_is_named(device, mode, other_pa):
    job = Lift(load_kg=40, other_load_pressure_pa=other_pa)
    bench = Bench(Asks(mode), job, faults=fault(device, "offset", 14e5, at_s=0.1)).run(0.7)
    alone_on_port_a = (device, mode) in (("pressure_a", 4), ("pressure_c", 6))
    if alone_on_port_a and other_pa == 100e5:  # the pump follows the other load, so it cannot show it
        assert bench.supervisor.fault is None
    else:
        assert bench.supervisor.fault.startswith("pressures_disagree") and device in bench.supervisor.fault
        assert bench.supervisor.fault.count(" or ") <= 2


@long_run
def test_the_pump_tells_which_of_two_joined_chambers_lies():
    job = Lift(load_kg=120, other_load_pressure_pa=20e5)
    for device in ("pressure_a", "pressure_c"):
        told = Bench(lift=job, faults=fault(device, "offset", -14e5)).run(1).supervisor.fault
        assert told.startswith(f"pressures_disagree: {device} (") and " or " not in told


def test_a_small_pressure_error_is_a_warning():
    bench = Bench(faults=fault("pressure_b", "offset", 8e5)).run(1.5)
    assert bench.supervisor.state == State.RUNNING
    assert warnings(bench) == [
        "pressures_disagree: pressure_b (23 bar) is 8 bar from what the rest imply in mode 2"
    ]


def test_a_piston_at_its_end_stop_is_not_called_a_frozen_sensor():
    bench = lift(0.48, 0.47, faults=fault("position", "offset", -0.06, at_s=0)).run()
    assert bench.supervisor.fault.startswith("stalled") and "end stop" in bench.supervisor.fault


def test_a_noisy_joystick_that_freezes_is_a_stop():
    faults = fault("joystick", "frozen", at_s=1)
    bench = Bench(scripted=False, extra=["joystick"], noise=0.002, faults=faults).run(0.1)
    bench.world.joystick = 1
    assert bench.run(1.2).supervisor.fault.startswith("sensor_frozen: joystick")


def test_a_joystick_that_is_quiet_or_at_the_end_of_its_range_or_not_polled_is_not_frozen():
    noisy = [(-1) ** tick * 0.01 for tick in range(100)]
    for values, stamps in (
        ([tick / 100 for tick in range(100)] + [0.5] * 100, range(200)),
        ([*noisy, *[1.0] * 100], range(200)),
        ([*noisy, *[0.005] * 100], [*range(100), *[100] * 100]),
    ):
        assert not any(map(JoystickCheck().is_frozen, values, (tick / 100 for tick in stamps)))


@long_run
@pytest.mark.parametrize(("device", "unknown"), [("position", [1, 2, 4]), ("pressure_a", [4])])
def test_an_estimate_from_stale_samples_is_unknown(device, unknown):
    plant = Hydraulics(spool_gain_m2_per_s=0.07)
    faults = [{"at_s": 1, "for_s": 3, "device": device, "kind": "silent"}]
    bench = Bench(plant=plant, faults=faults).run()
    bench.tick(Order("reset"))
    assert [index for index in (1, 2, 4) if isnan(bench.logic.status()[index])] == unknown
    assert bench.run(3).logic.status()[1] == pytest.approx(bench.plant.position_m)


def test_the_position_is_unknown_as_soon_as_its_sample_is_stale():
    bench = Bench(faults=fault("position", "silent")).run(0.55)
    assert bench.logic.status()[1] == pytest.approx(bench.plant.position_m)
    assert isnan(bench.run(0.01).logic.status()[1])


@long_run
@pytest.mark.parametrize("joystick", [0.45, 1])
@pytest.mark.parametrize(("device", "size"), [("pressure_a", -11e5), ("pressure_c", -35e5)])
def test_a_load_that_reads_too_light_for_a_weak_mode_is_not_dropped(device, size, joystick):
    job = Lift(load_kg=110, start_m=0.2, other_load_pressure_pa=130e5)
    faults = fault(device, "offset", size, at_s=0)
    bench = Bench(Asks(6), job, scripted=False, extra=["joystick"], faults=faults).run(0.1)
    bench.world.joystick = joystick
    assert bench.run(4).supervisor.fault and bench.metrics["max_load_drop_mm"] < 10
