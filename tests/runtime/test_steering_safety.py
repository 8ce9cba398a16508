import numpy as np
import pytest

from railloop.runtime.core.loop import Order, State

IN_THE_CURVE_S = 6.0


def fault(device, kind, at_s=IN_THE_CURVE_S, **more):
    return [{"at_s": at_s, "device": device, "kind": kind, **more}]


def assert_safe(trace):
    """No command is past a limit, and the run ends at rest."""
    assert np.abs(trace.like("command_", "torque_nm")).max() <= 6
    assert trace["state"][-1] == State.STOPPED
    assert abs(trace["true_speed_m_per_s"][-1]) < 0.01
    assert not trace.like("command_", "torque_nm")[-1].any()


@pytest.fixture
def policy_class(tmp_path):
    def write(body):
        path = tmp_path / "mine.py"
        path.write_text(
            "import math\nfrom railloop.policies import load_policy\n"
            "class Mine:\n"
            "    def __init__(self): self.good, self.calls = load_policy('steering-scale'), 0\n"
            "    def __call__(self, inputs):\n"
            "        self.calls += 1\n"
            f"        if self.calls < 600: return self.good(inputs)\n        {body}\n"
        )
        return f"{path}:Mine"

    return write


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        ("raise RuntimeError('oops')", "policy_error"),
        ("raise SystemExit", "policy_error"),
        ("return [1.0]", "policy_error"),
        ("return [math.nan, 0]", "policy_not_finite"),
        ("return [math.inf, -math.inf]", "policy_not_finite"),
        ("return [0, 0]", "lateral_limit"),
        ("return [1e9, -1e9]", "lateral_limit"),
        ("return [-6, -6]", "lateral_limit"),
        ("return self.good(inputs) + (-1) ** self.calls", "policy_oscillates"),
    ],
)
def test_a_bad_policy_is_replaced_before_the_flange(simulate, policy_class, body, rule):
    trace = simulate(policy=policy_class(body))
    assert_safe(trace)
    assert (trace.summary["outcome"], trace.metrics["flange_contacts"]) == ("completed", 0)
    assert rule in trace.summary["overrides"]
    assert State.DEGRADED in trace["state"]
    assert np.abs(np.diff(trace.like("applied_")[:-1], axis=0)).max() <= 2 + 1e-9


def test_the_fallback_takes_over_in_the_same_tick(simulate):
    trace = simulate(faults=fault("policy", "nan"))
    tick = round(IN_THE_CURVE_S * 100)
    assert np.isnan(trace["requested_front_torque_nm"][tick])
    assert trace["state"][tick - 1 : tick + 1].tolist() == [State.RUNNING, State.DEGRADED]
    assert trace["applied_front_torque_nm"][tick] == pytest.approx(2.14, abs=0.5)
    assert trace.metrics["curve_max_y_mm"] < 0.15


@pytest.mark.parametrize("kind", ["silent", "frozen", "nan", "spike", "offset"])
@pytest.mark.parametrize("at_s", [3.0, 4.95, 7.0])
def test_50_ms_without_a_profiler_is_ridden_through(simulate, kind, at_s):
    trace = simulate(faults=fault("front_lead", kind, at_s, for_s=0.05))
    assert trace.summary["outcome"] == "completed"
    assert set(trace.summary["overrides"]) == {"blind_hold"}
    assert trace.metrics["max_y_mm"] < 1
    assert np.abs(np.diff(trace["applied_front_torque_nm"][100:1000])).max() < 1.5


@pytest.mark.parametrize(
    ("device", "kind", "rule"),
    [
        ("front_lead", "silent", "stale_sample"),
        ("front_trail", "frozen", "frozen_sample"),
        ("rear_lead", "nan", "no_rail"),
        ("rear_trail", "offset", "jumping_sample"),
        ("front_lead", "delay", "stale_sample"),
        ("front_left", "silent", "stale_sample"),
        ("front_right", "fault", "drive_fault"),
        ("rear_left", "nan", "not_finite"),
        ("rear_right", "estop", "emergency_stop"),
        ("rear_right_encoder", "frozen", "frozen_sample"),
    ],
)
def test_a_lasting_fault_brakes_within_70_ms(simulate, device, kind, rule):
    trace = simulate(faults=fault(device, kind))
    assert_safe(trace)
    assert trace.summary["outcome"] == "safe_stop"
    assert trace.summary["reason"].startswith(rule)
    assert device in trace.summary["reason"]
    last_good_s = IN_THE_CURVE_S - 0.01
    braking = trace.like("command_", "torque_nm").sum(axis=1) < -5
    assert 0 < trace["time_s"][braking.argmax()] - last_good_s <= 0.07 + 1e-9


@pytest.mark.parametrize("device", ["front_lead", "rear_trail"])
def test_a_stop_with_a_profiler_lost_on_curve_entry_misses_the_flange(simulate, device):
    assert simulate(faults=fault(device, "silent", 4.9)).metrics["flange_contacts"] == 0


@pytest.mark.parametrize("size_m", [-2.8e-3, 2.8e-3])
@pytest.mark.parametrize("at_s", [3.0, 10.5], ids=["cruising", "braking"])
def test_one_mistimed_answer_from_all_encoders_trips_nothing(simulate, at_s, size_m):
    wheels = ("front_left", "front_right", "rear_left", "rear_right")
    trace = simulate(faults=[fault(f"{wheel}_encoder", "spike", at_s, size_m=size_m)[0] for wheel in wheels])
    assert trace.summary["outcome"] == "completed"
    assert set(trace.summary["overrides"]) <= {"blind_hold"}


def test_a_dead_drives_axle_gets_no_torque(simulate):
    trace = simulate(faults=fault("front_left", "fault", 3.0))
    stopping = trace["state"] == State.STOPPING
    assert not trace.like("command_front")[stopping].any()
    assert trace.like("command_rear")[stopping][0].sum() < -10


def test_with_no_speed_the_drives_brake_by_themselves(simulate):
    wheels = ("front_left", "front_right", "rear_left", "rear_right")
    trace = simulate(faults=[fault(f"{wheel}_encoder", "frozen", 2.0)[0] for wheel in wheels])
    assert_safe(trace)
    assert "quick_stop" in trace.summary["overrides"]


def test_a_fault_from_the_first_tick_is_a_stop(simulate):
    trace = simulate(faults=fault("rear_lead", "silent", 0))
    assert_safe(trace)
    assert trace.summary["outcome"] == "safe_stop"
    assert State.RUNNING not in trace["state"]


def test_an_operators_stop_steers_while_it_brakes(simulate):
    def stop_in_the_curve(run):
        advance_to = run.world.advance_to

        def advance(tick, now_s):
            advance_to(tick, now_s)
            if tick == 600:
                run.ticker.orders.append(Order("stop"))

        run.world.advance_to = advance

    trace = simulate(prepare=stop_in_the_curve)
    assert_safe(trace)
    assert trace.summary["outcome"] == "completed"
    assert trace.metrics["max_y_mm"] < 0.5
    assert trace["true_position_m"][-1] - trace["true_position_m"][600] < 1.6


@pytest.mark.parametrize("speed", [0.3, 2.0])
def test_with_no_run_out_it_stops_short_of_the_end_on_one_axle(simulate, speed):
    healthy = simulate(track__run_out_m=0, speed_m_per_s=speed)
    faults = fault("rear_left", "fault", healthy.time_of("stop"))
    crippled = simulate(track__run_out_m=0, speed_m_per_s=speed, faults=faults)
    assert 17 < healthy["true_position_m"][-1] < crippled["true_position_m"][-1] < 20


def test_too_fast_is_a_stop(simulate):
    trace = simulate(simulation__start_speed_m_per_s=2.5)
    assert_safe(trace)
    assert trace.summary["reason"].startswith("speed_limit")


@pytest.mark.parametrize("policy", ["steering-scale", "lqg"])
def test_a_vehicle_put_down_off_centre_is_brought_in(simulate, policy):
    trace = simulate(policy=policy, simulation__start_offset_m=6e-3, simulation__start_speed_m_per_s=0)
    assert (trace.summary["outcome"], trace.metrics["flange_contacts"]) == ("completed", 0)
    assert trace.metrics["curve_max_y_mm"] < 0.15


def test_a_crash_of_the_loop_leaves_the_drives_braking(simulate):
    drives = []

    def sabotage(run):
        drives.extend(run.world.drives)
        run.world.truth = lambda: 1 / 0

    with pytest.raises(ZeroDivisionError):
        simulate(prepare=sabotage)
    assert [drive.torque_nm(quick_stop_nm=-6) for drive in drives] == [-6] * 4


TRANSITION = [{"length_m": 3}, {"length_m": 12, "radius_m": 15, "transition_m": 2}]


@pytest.mark.parametrize(
    ("preset", "changes", "lie", "rule", "max_m"),
    [
        ("steering-scale", {"track__sections": TRANSITION}, ("front_lead", "gain", 0.2), "profilers", 1.7),
        ("steering-scale", {"track__sections": TRANSITION}, ("rear_lead", "gain", -1), "profilers", 1.7),
        ("steering-track1", {}, ("front_lead", "drift", 1e-3), "profilers", 340),
        ("steering-track2", {}, ("rear_right_encoder", "gain", 1.02), "encoders", 720),
    ],
)
def test_a_stop_does_not_steer_by_the_sensor_that_lies(simulate, preset, changes, lie, rule, max_m):
    trace = simulate(preset, faults=fault(*lie[:2], 2.0, size=lie[2]), **changes)
    assert trace.summary["reason"].startswith(f"{rule}_disagree")
    assert ("not the policy" in trace.summary["reason"]) == ("fallback" in trace.summary)
    assert trace.metrics["flange_contacts"] == 0
    assert np.ptp(trace["true_position_m"][trace["state"] >= State.STOPPING]) < max_m


@pytest.mark.parametrize("speed", [4, 6])
def test_a_vehicle_that_slides_sideways_accuses_no_profiler(simulate, speed):
    summary = simulate(speed_m_per_s=speed, safety__max_speed_m_per_s=6).summary
    assert (summary["outcome"], summary.get("warnings")) == ("safe_stop", None)
