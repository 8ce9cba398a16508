import pytest
from pydantic import ValidationError

from railloop.models.hydraulic.cylinder import BAR_PA, MODES, Hydraulics, compensated_m

RIG = Hydraulics()


def test_areas_and_forces():
    assert [RIG.supply_area_m2(mode) * 1e4 for mode in MODES] == pytest.approx([75.6, 69.3, 56.7, 50.4, 18.9])
    assert [RIG.tank_area_m2(mode) * 1e4 for mode in MODES] == pytest.approx([-8.4, -2.1, 10.5, 16.8, 48.3])
    forces_kn = [RIG.force_n(mode, 100 * BAR_PA) / 1e3 for mode in MODES]
    assert forces_kn == pytest.approx([74.34, 68.98, 58.28, 52.92, 26.14], abs=0.006)


def test_the_papers_forces_follow_with_the_tanks_sign_reversed():
    forces_kn = [1e4 * RIG.supply_area_m2(mode) - 1.5e3 * RIG.tank_area_m2(mode) for mode in MODES]
    assert [round(force) for force in forces_kn] == [77, 70, 55, 48, 12]


@pytest.mark.parametrize(("mode", "spool_mm"), [(2, 6), (4, 5), (6, 3)])
@pytest.mark.parametrize("sign", [1, -1])
def test_rule_3(mode, spool_mm, sign):
    assert compensated_m(sign * 6e-3, 2e-3, RIG.area_ratio(mode)) == pytest.approx(sign * spool_mm * 1e-3)


def test_pressures_and_losses_at_one_point():
    load_n = RIG.load_n(120, 0.25)
    assert load_n == pytest.approx(37768.5)
    loads_pa = [RIG.load_pressure_pa(mode, load_n) for mode in MODES]
    assert [pa / BAR_PA for pa in loads_pa] == pytest.approx([51.62, 54.95, 63.83, 69.94, 161.50], abs=0.006)
    assert RIG.permitted_modes(load_n) == (2, 3, 4, 5)
    losses_w = [
        RIG.loss_w(RIG.supply_area_m2(mode) * 0.03, RIG.supply_pressure_pa(pa, 1e7), pa, 1e7)
        for mode, pa in zip(MODES[:4], loads_pa, strict=False)
    ]
    assert losses_w == pytest.approx([1687.3, 1498.3, 1120.3, 931.3], abs=0.06)


@pytest.mark.parametrize(
    ("kg", "at_m", "weakest"), [(80, 0.1, 6), (80, 0.3, 5), (240, 0.39, 4), (600, 0.1, 1)]
)
def test_rule_2_at_a_decision(kg, at_m, weakest):
    assert RIG.permitted_modes(RIG.load_ahead_n(RIG.load_n(kg, at_m), at_m)) == tuple(range(2, weakest + 1))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"modes": [{"port_a": "AC", "port_b": "BCD"}] * 5}, "exactly one port"),
        ({"modes": [{"port_a": "ACD", "port_b": "B"}] * 5}, "no pressure sensor"),
        ({"modes": [{"port_a": "B", "port_b": "ACD"}] * 5}, "cannot lift"),
        ({"modes": RIG.model_dump()["modes"][::-1]}, "reorder"),
        ({"spool_overlap_m": 6e-3}, "spool_limit_m"),
        ({"pump_limit_pa": 20e5}, "pump_limit_pa"),
    ],
)
def test_a_cylinder_that_cannot_work_is_refused(changes, message):
    with pytest.raises(ValidationError, match=message):
        RIG.replace(**changes)


def test_only_the_valves_that_the_modes_use_exist():
    conventional = RIG.replace(modes=[{"port_a": "AC", "port_b": "BD"}] * 5)
    assert (len(RIG.valves), len(conventional.valves)) == (7, 4)
