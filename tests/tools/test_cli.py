import json
import os
import pty
import signal
import subprocess
import sys

import pytest
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory

PATIENT = ["--set", "safety.max_tick_gap_s=10"]  # so that a busy machine cannot trip a paced run


def test_run_prints_the_documented_object(railloop, tmp_path):
    summary = railloop("run", "--fast", "--json", "--duration", 3, "--seed", 1)
    assert [summary[key] for key in ("loop", "outcome", "ticks", "engine")] == [
        "steering",
        "completed",
        300,
        "native",
    ]
    assert set(summary["timing"]) == {
        "latency_us",
        "wake_error_us",
        "sample_age_us",
        "busy_us",
        "overruns",
        "real_time_factor",
    }
    assert summary["metrics"]["curve_max_y_mm"] is None
    assert (tmp_path / summary["log"]).parent == tmp_path / "runs"
    assert (tmp_path / summary["log"]).is_file()


def test_the_summary_stands_beside_the_papers_and_says_how_they_differ(railloop):
    text = railloop("run", "--fast").stdout
    for words in ("Completed", "5.3", "simulation with assumed parameters", "first 2 s", "real vehicle"):
        assert words in text


def test_exit_status_follows_the_outcome_and_the_expectations(railloop):
    broken = ["run", "--fast", "--json", "--set", "faults=[{at_s: 3, device: front_lead, kind: silent}]"]
    assert railloop(*broken, status=1)["reason"].startswith("stale_sample")
    assert railloop(*broken, "--set", "expect.outcome=safe_stop")["unmet"] == []
    strict = railloop("run", "--fast", "--json", "--set", "expect.curve_max_y_mm=1e-3", status=1)
    assert "curve_max_y_mm" in strict["unmet"][0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.yaml"], "missing.yaml"),
        (["--policy", "notes.onnx"], "ONNX"),
        (["--engine", "tensorrt"], "tensorrt"),
        (["--duration", "-1"], "duration_s"),
        (["--set", "vehicle.size=full"], "steering-scale"),
        (["steering-track3", "--set", "simulation.datum=rail"], "centreline"),
        (["--log", "notes.onnx"], "never overwritten"),
    ],
)
def test_bad_input_ends_with_status_2_before_anything_is_written(railloop, tmp_path, arguments, cause):
    (tmp_path / "notes.onnx").write_text("my notes")
    done = railloop("run", "--json", *arguments, status=2)
    assert cause in done.stderr
    assert (done.stderr.count("\n"), done.stdout) == (1, "")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my notes"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_group_ends_at_rest_with_a_whole_log(tmp_path, number):
    flying = ["--set", "simulation.start_speed_m_per_s=2"]
    command = [sys.executable, "-m", "railloop", "run", "steering-oval", "--fast", "--json", *flying]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, text=True, start_new_session=True, **pipes) as process:
        assert "running" in process.stderr.readline()
        os.killpg(process.pid, number)
        out, errors = process.communicate()
    summary = json.loads(out)
    assert (process.returncode, summary["outcome"]) == (0, "completed")
    assert number.name in errors
    with (tmp_path / summary["log"]).open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        last = next(reader.iter_decoded_messages(["/railloop/tick"], reverse=True))
        assert reader.get_summary().statistics.channel_message_counts[last.channel.id] == summary["ticks"]
    assert abs(last.decoded_message.true_speed_m_per_s) < 0.01
    assert last.decoded_message.command_front_left_torque_nm == 0


def test_a_terminal_shows_live_figures_in_real_time(tmp_path):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "railloop", "run", "--duration", "0.5", "--json", *PATIENT]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=terminal, env=environment
    ) as process:
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError):  # how a terminal ends
            while True:
                shown += os.read(screen, 65536)
        summary = json.loads(process.stdout.read())
    os.close(screen)
    assert "torque, N·m" in shown.decode()
    assert summary["timing"]["real_time_factor"] <= 1


def test_init_lists_presets_and_prints_one_that_runs(railloop, tmp_path):
    assert "steering-oval" in railloop("init").stdout
    (tmp_path / "mine.yaml").write_text(railloop("init", "steering-scale").stdout)
    assert railloop("run", "mine.yaml", "--fast", "--json")["outcome"] == "completed"
    assert "steering-oval" in railloop("init", "oval", status=2).stderr


@pytest.mark.system
def test_bench_reports_each_ratio(railloop):
    comparisons = railloop("bench", "--seconds", 0.3, "--json")["comparisons"]
    assert {
        "latency_p50",
        "latency_p99",
        "warmed_latency_p50",
        "wake_error_p50",
        "sample_age_p99",
        "sample_to_torque_p50",
        "busy_p50",
        "fast_tick",
        "hydraulic_latency_p50",
        "maglev_latency_p50",
    } <= set(comparisons)
    assert all(row["baseline_us"] > 0 and row["railloop_us"] > 0 for row in comparisons.values())
