"""A ratio means something only if the baseline does the loop's job."""

from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from can.interfaces.virtual import VirtualBus

from railloop.config_file import load_config
from railloop.emulation import Bench, spare_bench_ports
from railloop.models.maglev.route import plan_hop, reference_at
from railloop.policies.hydraulic.signals import HYDRAULIC
from railloop.sim_hal.emulators.emulator import STEP_S, Network
from railloop.sim_hal.emulators.lockstep import LockstepClock
from railloop.tools.bench import baseline
from railloop.tools.bench.loops import PLAIN
from railloop.tools.bench.plain_loops import PlainHydraulic, PlainMaglev
from railloop.tools.bench.rates import missed


def plain_on_the_bench(monkeypatch, preset, seconds, changes):
    """Run the benchmark's whole baseline on simulated time. Return the plant's truth after each sleep."""
    bus = {"buses.can": {"interface": "virtual", "channel": f"plain-{preset}"}, "emulator": None}
    realtime = {"realtime": {"priority": 0, "lock_memory": False}}
    config, truths = load_config(preset, changes | bus | realtime), []
    with closing(Bench(config, Network(), on_event=lambda _: None)) as bench:
        clock, receive = LockstepClock(bench.step), VirtualBus.recv

        def sleep(seconds):
            clock.sleep_until(clock.now_s() + seconds)
            truths.append(bench.world.truth())

        def receive_in_lockstep(bus, timeout_s):
            give_up_s = clock.now_s() + timeout_s
            while not (message := receive(bus, 0)) and clock.now_s() < give_up_s:
                sleep(STEP_S)
            return message

        monkeypatch.setattr(VirtualBus, "recv", receive_in_lockstep)
        fake_time = SimpleNamespace(monotonic=clock.now_s, thread_time=clock.now_s, sleep=sleep)
        monkeypatch.setattr(baseline, "time", fake_time)
        make_devices, make_law = PLAIN[preset]
        with closing(make_devices(config)) as devices:
            baseline.run_plain(config, devices, make_law(config), seconds)
    return dict(zip(bench.world.truth_columns, np.transpose(truths), strict=True))


@pytest.mark.system
def test_the_plain_steering_loop_takes_the_emulated_vehicle_round_the_curve(monkeypatch):
    truth = plain_on_the_bench(monkeypatch, "steering-bench", 12.3, spare_bench_ports())
    assert truth["position_m"][-1] > 20
    assert truth["speed_m_per_s"][-1] == pytest.approx(2, abs=0.1)
    under_way = truth["position_m"] > 4  # it starts 1 mm off centre
    for name in ("front_y_m", "rear_y_m"):
        assert np.abs(truth[name][under_way]).max() < 0.5e-3  # unsteered, it reaches 10 mm


@pytest.mark.system
def test_the_plain_maglev_loop_keeps_the_emulated_train_on_its_reference(monkeypatch):
    truth = plain_on_the_bench(monkeypatch, "maglev-bench", 4, {})
    route = load_config("maglev-bench").route
    hop = plan_hop(0.0, 24.0, route.speed_limit_m_per_s, route.acceleration_m_per_s2, route.jerk_m_per_s3)
    assert truth["position_m"][-1] == pytest.approx(reference_at(hop, 4.0)[0], abs=0.05)


@pytest.mark.parametrize("load_kg", [40, 120])
def test_the_plain_hydraulic_loop_sets_the_same_valves_and_spool(simulate, load_kg):
    changes = {
        "duration_s": 9,
        "simulation": {"lifts": [{"load_kg": load_kg, "other_load_pressure_pa": 6e6}]},
    }
    run, plain = simulate("hydraulic", **changes), PlainHydraulic(load_config("hydraulic", changes))
    frames = np.column_stack([run[f"measured_{name}"] for name in (*HYDRAULIC.inputs[2:7], "position_m")])
    spools_m, valves = map(np.array, zip(*map(plain.step, frames.tolist()), strict=True))
    assert (valves == run.like("command_valve")).all()
    assert spools_m == pytest.approx(run["command_spool_m"], abs=1e-6)


def test_the_plain_maglev_loop_asks_for_the_same_force(simulate):
    run, plain = simulate("maglev-train", duration_s=9), PlainMaglev(load_config("maglev-train"))
    frames = np.column_stack([run["measured_travel_m"], run["measured_speed_m_per_s"]])
    frames[:, 0] -= frames[0, 0]  # the loop's reference starts from its first reading
    forces_n = np.array(list(map(plain.step, frames[1:].tolist())))
    assert np.abs(forces_n / run["command_force_n"][1:] - 1)[300:].max() < 0.02


def test_missed_ticks_are_the_gaps_between_deadlines():
    assert missed(100 + 0.002 * np.array([0, 1, 2, 5, 6, 8]), 0.002) == 3
