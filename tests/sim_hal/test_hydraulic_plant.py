"""The plant under commands that no rule has checked."""

import pytest

from railloop.models.hydraulic.cylinder import MODES, Hydraulics, Lift
from railloop.sim_hal.hydraulic.settings import Simulation
from railloop.sim_hal.hydraulic.world import HydraulicWorld

RIG = Hydraulics()
FULL_M = {2: 6e-3, 3: 2e-3 + 4e-3 * 69.3 / 75.6, 4: 5e-3, 5: 2e-3 + 4e-3 * 50.4 / 75.6, 6: 3e-3}


def drive(*stages, kg=40, rig=RIG, step_s=0.01, channels=()):
    """Each stage is a mode or a set of valves, the spool's position, and seconds."""
    lifts = [Lift(load_kg=kg, start_m=0.2)]
    world, steps = HydraulicWorld(rig, Simulation(lifts=lifts), step_s=step_s, channels=channels), 0
    world.advance_to(0, 0.0)
    for valves, spool_m, seconds in stages:
        opened = rig.mode(valves).valves if isinstance(valves, int) else valves
        for valve in rig.valves:
            world.devices[valve].write(float(valve in opened))
        world.devices["spool"].write(spool_m)
        steps += round(seconds / step_s)
        world.advance_to(steps, steps * step_s)
    return world


@pytest.mark.parametrize("step_s", [0.01, 0.001])
@pytest.mark.parametrize("mode", MODES)
def test_full_speed_is_the_same_in_every_mode(mode, step_s):
    world = drive((mode, FULL_M[mode], 1), step_s=step_s)
    assert world.plant.speed_m_per_s == pytest.approx(0.03)
    assert world.metrics()["rule_violations"] == 0


def test_lowering_is_not_scored_and_has_the_pump_at_its_limit():
    world = drive((4, -5e-3, 1))
    assert (world.plant.speed_m_per_s, world.plant.supply_pa) == pytest.approx((-0.03, 140e5))
    assert [world.metrics()[name] for name in ("energy_loss_kj", "rule_violations", "max_load_drop_mm")] == [
        0
    ] * 3


def test_mode_1_traps_the_pressures():
    moving, held = drive((5, FULL_M[5], 1)).plant, drive((5, FULL_M[5], 1), ((), 0.0, 1)).plant
    assert held.pressures_pa == pytest.approx(moving.pressures_pa)
    assert (held.position_m, held.speed_m_per_s, held.supply_pa) == (moving.position_m, 0, 75e5)


@pytest.mark.parametrize(
    ("valves", "spool_m", "violation", "moves"),
    [
        (2, 0.0, "rule_1", 0),
        (6, 3e-3, "rule_2", -1),
        (3, 6e-3, "rule_3", 1),
        (2, -6e-3, "rule_4", -1),
        ((*RIG.mode(2).valves, "valve_b_port_a"), 6e-3, "short_circuit", -1),
        (("valve_a_port_a", "valve_b_port_b", "valve_d_port_b"), 4e-3, "blocked_chamber", 0),
        (("valve_a_port_a", "valve_c_port_a", "valve_d_port_b"), 4e-3, "blocked_chamber", 0),
    ],
)
def test_a_wrong_command_has_its_effect_and_is_counted(valves, spool_m, violation, moves):
    world = drive((valves, spool_m, 1), kg=160)
    assert dict(world.score.violations) == {violation: 1}
    assert world.metrics()["rule_violations"] == 1
    travel_m = world.plant.position_m - 0.2
    assert travel_m * moves > 0.02 if moves else travel_m == 0
    assert (world.metrics()["max_load_drop_mm"] > 20) == (moves < 0 < spool_m)


def test_a_load_on_the_return_line_falls():
    world = drive((("valve_a_port_r", "valve_c_port_r", "valve_b_port_b", "valve_d_port_b"), 0.0, 3))
    assert world.plant.position_m == 0


@pytest.mark.parametrize("step_s", [0.01, 0.001])
def test_slow_valves_join_supply_and_tank_unless_they_break_first(step_s):
    slow = {"rig": Hydraulics(valve_open_s=0.02, valve_close_s=0.05), "step_s": step_s}
    both = set(RIG.mode(2).valves) & set(RIG.mode(3).valves)
    assert drive((2, 0.0, 0.1), (3, 0.0, 0.1), **slow).metrics()["short_circuits"] == 1
    assert drive((2, 0.0, 0.1), (both, 0.0, 0.03), (3, 0.0, 0.1), **slow).metrics()["short_circuits"] == 1
    patient = drive((2, 0.0, 0.1), (both, 0.0, 0.05), (3, 0.0, 0.1), **slow).metrics()
    assert (patient["short_circuits"], patient["mode_switches"]) == (0, 1)


def test_the_spool_needs_its_enable_where_it_has_one():
    assert drive((2, 6e-3, 1), channels=["spool_enable"]).plant.position_m == 0.2
