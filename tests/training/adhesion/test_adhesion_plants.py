"""The classifier's two data plants, against closed forms."""

import numpy as np
import pytest

from railloop.models.steering.adhesion import LEVELS
from railloop.training.adhesion.plants import AXLE_SAMPLE_S, run_axle, run_vehicle

RADII_M = np.full(2, 0.086)


def probe(level, demand=0.15):
    """Return the slide and the torque of the front wheel, with no noise."""
    run = run_vehicle(*LEVELS[level][1:], demand, 2.0, RADII_M, np.zeros((4 * 63, 2, 2)))
    return 0.086 * (run[:, 0, 1] - run[:, 1, 1]) / 2, run[:, 0, 2]


@pytest.mark.parametrize(("level", "creep"), [(0, 0.000725), (1, 0.00131), (2, 0.00267), (3, 0.0124)])
def test_the_probe_peaks_at_the_creep_that_carries_its_force(level, creep):
    slide_m_per_s, torque_nm = probe(level)
    assert torque_nm.max() == pytest.approx(3.315, rel=0.005)
    assert slide_m_per_s.max() / 2.0 == pytest.approx(creep, rel=0.03)


@pytest.mark.parametrize("level", [4, 5, 6])
def test_the_slip_limit_holds_a_wheel_that_cannot_carry_the_probe(level):
    slide_m_per_s, torque_nm = probe(level)
    assert 0.03 < abs(slide_m_per_s).max() < 1.0
    assert abs(torque_nm[63:]).max() < 1.3 * LEVELS[level].friction * 0.086 * 257


def test_the_axle_twists_by_one_wheels_torque():
    run = run_axle(0.55, 1.0, 0.15, 20.0, np.zeros(1000))
    assert run[-1, 0] - run[-1, 1] == pytest.approx(0.5 * 6e4 * 0.15 / 6e6, rel=0.01)


def test_the_axle_rings_at_its_torsion_mode():
    run = run_axle(1e-6, 1e-6, 0.001, 20.0, np.zeros(40))
    ringing = np.diff(run[:, 0] - run[:, 1], 3)
    # A damped mode is a pole of the recurrence that its samples follow. The other is the motor's lag.
    weights = np.linalg.lstsq(np.column_stack([ringing[2:-1], ringing[1:-2], ringing[:-3]]), ringing[3:])[0]
    hertz = np.angle(np.roots([1, *-weights])).max() / (2 * np.pi * AXLE_SAMPLE_S)
    assert hertz == pytest.approx(59.24, rel=0.01)


@pytest.mark.parametrize("level", LEVELS, ids=lambda level: level.name)
def test_the_axle_stays_within_its_flange_clearance(level):
    y_m = run_axle(*level[1:], 0.15, 22.0, np.random.default_rng(0).standard_normal(1400))[:, 3]
    assert 0 < abs(y_m).max() < 0.01
