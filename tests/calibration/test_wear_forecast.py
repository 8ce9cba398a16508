"""Forecasts against simulated depots, whose wheels run on to their true limits."""

from pathlib import Path

import numpy as np
import pytest

from railloop.models.wear import Wheel, paper_scaled_increment_m, physical_increment_m
from railloop.tools.wear.depot import advise
from railloop.tools.wear.request import Request


def advice(text, **options):
    wheels = advise(Path("absent/readings.csv"), text.encode(), Request(**options))["wheels"]
    return sorted(wheels, key=lambda wheel: wheel["wheel"])


def simulated_depot(increment, wheels, readings, gap, pace, seed=0):
    """Return the file, and each wheel's true remaining km. Each 1000 km has its own load and curve."""
    random, wheel, stages = np.random.default_rng(seed), Wheel(), 900
    curvature = random.integers(0, 2, (wheels, stages)) / random.uniform(300, 1500, (wheels, stages))
    steps_m = increment(wheel, random.uniform(14.5e3, 84.5e3, (wheels, stages)), curvature)
    own = pace * random.lognormal(0, 0.25, (wheels, 1, 2))[..., [0, 0, 1]]
    loss_m = np.cumsum(own * steps_m * random.normal(1, 0.05, (wheels, stages, 1)), axis=1)
    gauged_mm = wheel.gauged_mm(loss_m) + random.normal(0, 0.1, loss_m.shape)
    rows = [
        f"{index:05},{(stage + 500) * 1000}," + ",".join(f"{mm:.2f}" for mm in gauged_mm[index, stage])
        for index in range(wheels)
        for stage in range(gap, gap * readings + 1, gap)
    ]
    ends = np.array([np.interp(1, (each / wheel.room_m).max(axis=1), range(stages)) for each in loss_m])
    return "\n".join(["wheel,km,tread_mm,Sh,Sd", *rows]), np.maximum(ends - gap * readings, 0) * 1000


DEPOTS = {
    "the default duty": (physical_increment_m, 6, 15, 1),
    "two readings": (physical_increment_m, 2, 20, 1),
    "three times as fast": (physical_increment_m, 5, 6, 3),
    "paper-scaled": (paper_scaled_increment_m, 4, 2, 1),
}


def coverage(name, wheels, **options):
    increment, *rest = DEPOTS[name]
    text, true_km = simulated_depot(increment, wheels, *rest)
    found = advice(text, **options)
    low, high, ahead = (
        np.array([each[key] for each in found])
        for key in ("remaining_low_km", "remaining_high_km", "next_gauging_km")
    )
    kept = np.array([each["advice"] == "keep" for each in found])
    return np.mean((low <= true_km) & (true_km <= high)), kept.mean(), np.sum(kept & (true_km < ahead))


@pytest.mark.parametrize("name", DEPOTS)
def test_the_interval_holds_the_truth_as_often_as_it_says_and_no_kept_wheel_fails(name):
    held, kept, failed = coverage(name, 300)
    assert 0.83 <= held <= 0.96
    assert (kept > 0.2, failed) == (True, 0)


def test_another_confidence():
    assert coverage("the default duty", 300, changes=["confidence=0.5"])[0] == pytest.approx(0.5, abs=0.08)


def line(mm_per_km, step_km, count=6):
    return "wheel,km,tread_mm\n" + "".join(
        f"a,{n * step_km},{n * step_km * mm_per_km}\n" for n in range(count)
    )


@pytest.mark.parametrize("duty", [{}, {"weight_t": 20.0}])
@pytest.mark.parametrize("step_km", [100, 2000, 30_000, 1_000_000])
def test_readings_overrule_any_duty(step_km, duty):
    (wheel,) = advice(line(1 / step_km, step_km), duty=duty)
    assert wheel["remaining_km"] == pytest.approx(5 * step_km, rel=0.06)


def test_a_flange_that_thins_fast_is_not_put_down_to_chance():
    (wheel,) = advice("wheel,km,Sd\na,0,32.5\na,2000,32\na,4000,31.5\na,6000,31")
    assert wheel["remaining_km"] == pytest.approx(12_000, rel=0.1)


def test_with_one_reading_the_duty_gives_archards_rate():
    duty = {"weight_t": 49.5, "curve_share": 1.0, "curve_radius_m": 600.0}
    (wheel,) = advice("wheel,km,tread_mm,Sh,Sd\na,0,0,28,32.5", duty=duty)
    rates = [each["mm_per_1000_km"] for each in wheel["dimensions"].values()]
    assert rates == pytest.approx([0.04169, 0.04169, 0.0345], rel=0.02)
    assert not wheel["dimensions"]["tread"]["rate_from_readings"]


def test_one_reading_that_shows_fast_wear_is_believed():
    assert advice("wheel,km,tread_mm\na,20000,5")[0]["remaining_km"] == pytest.approx(20000, rel=0.1)


def test_wear_that_has_sped_up_is_judged_by_its_new_rate():
    text = line(1e-5, 10_000, 12) + "".join(f"a,{110_000 + n * 10_000},{1.1 + n}\n" for n in range(1, 5))
    assert advice(text)[0]["remaining_km"] == pytest.approx(49_000, rel=0.1)


@pytest.mark.parametrize("advisor", ["margin", "routine"])
def test_a_wheel_past_a_limit_says_so_and_limits_are_settings(advisor):
    text = "wheel,km,Sh,Sd\na,0,28,29\na,9000,28.3,27.99"
    (wheel,) = advice(text, advisor=advisor)
    assert (wheel["past_limit"], wheel["advice"], wheel["remaining_high_km"]) == (True, "reprofile", 0)
    assert wheel["limiting_dimension"] == "flange_thickness"
    assert (
        advice(text, advisor=advisor, changes=["wheel.flange_thickness_limit_mm=22"])[0]["advice"] == "keep"
    )
