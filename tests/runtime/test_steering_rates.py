"""Runs with faults behave alike in a slow loop and a fast one."""

import numpy as np
import pytest

from railloop.runtime.core.loop import State

CURVE = [{"length_m": 1}, {"length_m": 4, "radius_m": 15, "transition_m": 1}]
pytestmark = pytest.mark.parametrize("rate_hz", [50, pytest.param(250, marks=pytest.mark.system), 500])


@pytest.fixture
def run(simulate, rate_hz):
    def call(*fault, **changes):
        faults = [dict(zip(("device", "kind", "size", "for_s"), fault, strict=False), at_s=1.2)] * bool(fault)
        usual = {"policy": "lqg", "rate_hz": rate_hz, "track__sections": CURVE, "faults": faults}
        return simulate(**usual | changes)

    return call


def test_a_healthy_run_with_three_times_the_noise_has_no_override(run):
    summary = run(plant__profiler_noise_m=6e-5, simulation__start_speed_m_per_s=0).summary
    assert (summary["outcome"], summary["overrides"], summary.get("warnings")) == ("completed", {}, None)


def test_50_ms_without_a_profiler_is_ridden_through(run):
    summary = run("front_lead", "silent", None, 0.05).summary
    assert (summary["outcome"], set(summary["overrides"])) == ("completed", {"blind_hold"})


@pytest.mark.parametrize(
    ("fault", "rule", "within_s"),
    [
        (("rear_lead", "offset"), "jumping_sample", 0.07),
        (("front_lead", "drift", 0.01), "profilers_disagree", 0.6),
        (("front_left_encoder", "gain", 0.9), "encoders_disagree", 0.2),
    ],
)
def test_a_sensors_fault_is_a_stop_off_the_flange(run, fault, rule, within_s):
    trace = run(*fault)
    assert trace.summary["reason"].startswith(rule)
    assert trace.time_of("safe_stop") < 1.2 + within_s
    assert trace.metrics["flange_contacts"] == 0
    assert np.ptp(trace["true_position_m"][trace["state"] >= State.STOPPING]) < 1.7


@pytest.mark.system
def test_a_slip_on_a_patch_is_caught_and_accuses_no_sensor(run):
    sections = [{"length_m": 0.3}, {"length_m": 1, "adhesion": 6}, {"length_m": 2}]
    trace = run(track__sections=sections, acceleration_m_per_s2=2, simulation__start_speed_m_per_s=0)
    assert (trace.summary["outcome"], trace.summary.get("warnings")) == ("completed", None)
    assert np.abs(trace.like("true_", "slide_m_per_s")).max() < 1.3
