import re

import pytest

from railloop.models.steering.contact import creep_stiffness_n
from railloop.models.vehicle import Vehicle


def test_creep_stiffness_is_the_initial_slope_of_kalkers_exact_theory(reference_data):
    text = (reference_data / "contact" / "SOURCES.md").read_text()
    creepage, share = (
        float(re.search(rf"\| {row}[^|]*\| ([\d.]+)", text)[1]) for row in ("longitudinal", "force")
    )
    exact_n = share * 0.33 * 106.7e3 / creepage
    assert creep_stiffness_n(6.304e-3, 12.61e-3)[0] == pytest.approx(exact_n, rel=0.03)


@pytest.mark.parametrize("size", ["scale", "full"])
def test_the_default_creep_stiffness_follows_from_load_and_radius(size):
    vehicle = Vehicle(size=size)
    assert vehicle.hertz_kalker_n() == pytest.approx((vehicle.f11_n, vehicle.f22_n), rel=0.03)


def test_creep_stiffness_grows_with_load_to_the_two_thirds_unless_given():
    heavy = {"body_mass_kg": 8 * 84.8, "wheelset_mass_kg": 80.0}
    assert Vehicle(**heavy).f11_n == pytest.approx(4 * Vehicle().f11_n)
    assert Vehicle(**heavy, f11_n=1e5).f11_n == 1e5
