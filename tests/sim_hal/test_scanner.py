import numpy as np
import pytest

from railloop.models.steering.rail_head import rail_height_m
from railloop.sim_hal.steering.scanner import Scanner
from railloop.sim_hal.steering.settings import Simulation

OFFSETS_M = np.array([-9e-3, 0.0, 0.1234e-3, 12e-3])


def scanner(offset_noise_m=0.0, **settings):
    return Scanner(0.2, offset_noise_m, Simulation(**settings), np.random.default_rng(0))


def test_a_clean_scan_is_the_shifted_rail():
    clean = scanner(point_noise_m=0, missing_share=0, spike_share=0)
    for offset_m, z_m in zip(OFFSETS_M, clean.scan(OFFSETS_M), strict=True):
        on_head = np.abs(clean.x_m - offset_m) < 6.5e-3
        assert z_m.shape == (648,)
        assert z_m[on_head] == pytest.approx(rail_height_m(clean.x_m[on_head] - offset_m, 0.2), abs=1e-6)


def test_scans_have_the_stated_noise_gaps_and_spikes():
    flawed = scanner()
    errors_m = np.array([flawed.scan(OFFSETS_M)[1].copy() for _ in range(600)]) - rail_height_m(
        flawed.x_m, 0.2
    )
    assert np.isnan(errors_m).mean() == pytest.approx(0.05, rel=0.1)
    assert (np.abs(errors_m) > 5e-5).mean() == pytest.approx(0.02, rel=0.15)
    assert errors_m[np.abs(errors_m) < 5e-5].std() == pytest.approx(1e-5, rel=0.05)


def test_measured_offsets_carry_the_vehicles_noise(simulate):
    parked = simulate(speed_m_per_s=0, duration_s=10, policy="passive")
    offsets_m = parked.like("measured_", "rail_offset_m")
    assert offsets_m.mean(axis=0) == pytest.approx([-1e-3] * 4, abs=2e-5)
    assert (offsets_m - offsets_m.mean(axis=0)).std() == pytest.approx(2e-5, rel=0.1)
