"""Logs, read back with the MCAP project's own reader and ROS 2 decoder."""

import errno
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer
from mcap_ros2.decoder import DecoderFactory

from railloop.assembly import Run
from railloop.config_file import load_config
from railloop.hal.errors import InputError
from railloop.logs.replaying import replay
from railloop.loops.steering.config import SteeringConfig
from railloop.runtime.core.clocks import SimulatedClock
from railloop.runtime.core.listeners import Listener
from railloop.runtime.core.log import recorder
from railloop.runtime.core.log.recorder import InFolder
from railloop.runtime.core.log_reader import Log, unpack_scans
from railloop.runtime.core.loop import Order


class Unwaiting(SimulatedClock):
    """The recorder takes it for real time, and so never waits."""

    paced = True


class Operator(Listener):
    """Calls `at[n]` after a run's nth tick and `after[n]` after the nth run, and keeps what it is told."""

    def __init__(self, at=None, after=None):
        self.at, self.after, self.ticks, self.events, self.summaries = at or {}, after or {}, 0, [], []

    def tick(self, row):
        self.ticks += 1
        self.at.get(self.ticks, list)()

    def event(self, event):
        self.events.append(event)

    def end(self, summary):
        self.summaries.append(dict(summary))
        self.after.get(len(self.summaries), list)()

    def told(self, kind):
        return [event for event in self.events if event["event"] == kind]


@pytest.fixture
def writers(monkeypatch):
    """Each recorder process that has been started."""
    started = []

    class Noted(recorder.Sidecar):
        def __init__(self, module):
            super().__init__(module)
            started.append(self)

    monkeypatch.setattr(recorder, "Sidecar", Noted)
    return started


def short_run(folder, clock=None, **changes):
    changes = {key.replace("__", "."): value for key, value in changes.items()}
    config = load_config(changes={"policy": "lqg", "duration_s": 1, "log.folder": str(folder)} | changes)
    return Run(config, fast=True, clock=clock)


def again(run, label=""):
    return lambda: run.ticker.orders.extend((Order("reset"), Order("zero"), Order("start", label=label)))


def test_a_log_holds_the_whole_run(simulate, tmp_path):
    faults = [{"at_s": 6, "device": "front_lead", "kind": "silent"}]
    config, path = load_config(changes={"faults": faults, "plant.friction": 0.28}), tmp_path / "run.mcap"
    run = Run(config, fast=True)
    summary = run.execute(path)
    trace = simulate(faults=faults, plant__friction=0.28)

    with path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        records = {record.name: record.metadata for record in reader.iter_metadata()}
        ticks = [each.decoded_message for each in reader.iter_decoded_messages(["/railloop/tick"])]
        events = [json.loads(message.data) for _, _, message in reader.iter_messages(["/railloop/event"])]
        scans = [each.decoded_message for each in reader.iter_decoded_messages(["/railloop/scans"])]
        attachments = {each.name: each.data for each in reader.iter_attachments()}

    header = {key: json.loads(value) for key, value in records["railloop.header"].items()}
    assert header["format_version"] == 2
    assert SteeringConfig.model_validate(header["config"]).model_dump() == config.model_dump()
    assert attachments["policy"] == run.ticker.controller.policy.source
    assert json.loads(records["railloop.summary"]["json"]) == summary
    for column in (
        "time_s",
        "measured_rear_lead_rail_offset_m",
        "command_rear_left_torque_nm",
        "true_front_y_m",
    ):
        assert np.array_equal([getattr(tick, column) for tick in ticks], trace[column])
    assert [event["event"] for event in events] == [event["event"] for event in trace.events]
    assert int(ticks[603].overrides) == 1 << header["rules"].index("blind_hold")
    # From 3 s before the fault to the end of the stop.
    assert [scan.time_s for scan in scans] == trace["time_s"][
        round(trace.time_of("safe_stop") * 100) - 301 :
    ].tolist()
    assert np.array_equal(np.float32(scans[-1].rear_trail_z_m), run.ticker.io.scans[3].z_m, equal_nan=True)

    log = Log(path)
    assert (log.summary, log.cut_off, log.events()) == (summary, False, events)
    assert np.array_equal(
        log.table(), [[getattr(tick, name) for name in log.columns] for tick in ticks], equal_nan=True
    )


@pytest.mark.parametrize(
    ("changes", "kept_s"),
    [
        ({}, []),
        ({"log__scans": "all"}, [0, 0.99]),
        ({"log__scans": "none", "faults": [{"at_s": 0.5, "device": "rear_lead", "kind": "silent"}]}, []),
        (
            {"log__scans_before_s": 0.198, "faults": [{"at_s": 0.5, "device": "policy", "kind": "nan"}]},
            [0.29, 0.69],
        ),
    ],
)
def test_which_scans_are_kept(tmp_path, changes, kept_s):
    log = Log(short_run(tmp_path, **changes).execute(InFolder())["log"])
    times_s = [unpack_scans(message)[0] for block in log.blocks() for message in block.scans]
    assert times_s[:1] + times_s[-1:] == pytest.approx(kept_s)
    assert np.diff(times_s) == pytest.approx(0.01)


def test_a_service_logs_each_run_alone_under_a_safe_name(tmp_path, writers):
    run = short_run(tmp_path / "logs")
    operator = Operator(after={1: again(run, "../Kurve ü\n2"), 2: lambda: run.quit("the test")})
    run.serve([operator])

    paths = [Path(summary["log"]) for summary in operator.summaries]
    assert sorted(paths) == sorted((tmp_path / "logs").iterdir())
    assert "-Kurve-ü-2-" in paths[1].name
    assert len(writers) == 1
    for path, summary in zip(paths, operator.summaries, strict=True):
        assert Log(path).summary == summary
        result = replay(path)
        assert (result["ticks"], result["differing_ticks"]) == (summary["ticks"], 0)


def test_a_log_that_cannot_be_written_is_refused_before_the_first_tick(tmp_path):
    (tmp_path / "taken").write_text("mine")
    for where, message in ((InFolder(), "log.folder"), (tmp_path / "taken", "never overwritten")):
        run = short_run(tmp_path / "taken")
        with pytest.raises(InputError, match=message):
            run.execute(where)
        assert run.ticker.ticks == 0
    assert (tmp_path / "taken").read_text() == "mine"


def test_the_budget_takes_the_oldest_and_only_its_own(tmp_path, writers):
    folder = tmp_path / "logs"
    oldest, renamed = (Path(short_run(folder).execute(InFolder())["log"]) for _ in range(2))
    elsewhere = Path(short_run(tmp_path).execute(InFolder())["log"])
    stamp = "2020-01-01T00-00-00"
    short_run(folder).execute(folder / f"{stamp}-named-abcdef.mcap")
    renamed.rename(folder / f"{stamp}-renamed-abcdef.mcap")
    shutil.copy2(oldest, folder / f"{stamp}-copied-abcdef.mcap")
    shutil.copy2(elsewhere, folder)
    (folder / f"{stamp}-link-abcdef.mcap").symlink_to(elsewhere)
    (folder / f"{stamp}-foreign-abcdef.mcap").write_bytes(bytes(2_000_000))
    others = set(folder.iterdir()) - {oldest}
    operator = Operator()

    def fill_the_folder():
        while not (made := set(folder.iterdir()) - others - {oldest}) or not min(made).stat().st_size:
            writers[0].flush()
            time.sleep(0.01)
        others.update(made)
        short_run(folder, duration_s=9, log__budget_mb=1, log__scans="all").execute(InFolder(), [operator])

    writers.clear()
    short_run(folder).execute(InFolder(), [Operator({50: fill_the_folder})])  # its file is open meanwhile

    own = set(folder.iterdir()) - others
    deleted = [event["path"] for event in operator.told("log_deleted")]
    assert all(path.exists() for path in others)
    assert deleted + sorted(map(str, own), key=os.path.getmtime) == [
        str(oldest),
        *operator.summaries[0]["log_parts"],
    ]
    assert 0 < sum(path.stat().st_size for path in own) <= 1e6


def test_a_full_disk_is_reported_and_the_next_run_tries_again(tmp_path, writers):
    def allow(size_bytes):
        resource.prlimit(writers[0]._process.pid, resource.RLIMIT_FSIZE, (size_bytes, resource.RLIM_INFINITY))

    run = short_run(tmp_path, duration_s=2, log__scans="all")
    operator = Operator(
        {1: lambda: allow(20_000)},
        {1: lambda: (allow(resource.RLIM_INFINITY), again(run)()), 2: lambda: run.quit("the test")},
    )
    run.serve([operator])

    first, second = operator.summaries
    assert (first["outcome"], second["outcome"]) == ("completed", "completed")
    assert os.strerror(errno.EFBIG) in first["log_error"]
    assert len(operator.told("log_failed")) == 1
    assert Log(first["log"]).cut_off
    assert "log_error" not in second
    assert len(Log(second["log"]).table()) == second["ticks"]


def test_a_dead_recorder_is_reported_once_and_replaced_for_the_next_run(tmp_path, writers):
    def kill():
        writers[0]._process.kill()
        writers[0]._process.wait()

    run = short_run(tmp_path, duration_s=2)
    operator = Operator({10: kill}, {1: again(run), 2: lambda: run.quit("the test")})
    run.serve([operator])

    first, second = operator.summaries
    assert first["outcome"] == "completed"
    assert "recorder failed" in first["log_error"]
    assert len(operator.told("log_failed")) == 1
    assert Log(second["log"]).summary == second


def test_a_stalled_disk_leaves_a_gap_that_replays(tmp_path, writers, monkeypatch):
    def resume():
        os.kill(writers[0]._process.pid, signal.SIGCONT)
        writers[0].flush(None)

    monkeypatch.setattr(recorder, "_STALLED_BYTES", 1_000_000)
    run = short_run(tmp_path, Unwaiting(), duration_s=3, log__scans="all")
    operator = Operator({1: lambda: os.kill(writers[0]._process.pid, signal.SIGSTOP), 250: resume})
    summary = run.execute(InFolder(), [operator])  # would hang if it waited

    assert (summary["ticks"], len(operator.told("log_failed"))) == (300, 1)
    assert "dropped" in summary["log_error"]
    result = replay(summary["log"])
    assert 100 < result["ticks"] < 200
    assert result["differing_ticks"] == 0


def test_a_log_cut_anywhere_gives_its_first_ticks_or_a_refusal(tmp_path):
    whole = Path(short_run(tmp_path, duration_s=2, log__scans="all").execute(InFolder())["log"])
    content, table, cut = whole.read_bytes(), Log(whole).table(), tmp_path / "cut.mcap"
    counts = []
    for size in (0, 5, 8, 20, *np.geomspace(50, len(content) * 0.98, 40).astype(int)):
        for rest in (b"", bytes(len(content) - size)):  # a power cut can leave zeros
            cut.write_bytes(content[:size] + rest)
            try:
                log = Log(cut)
            except InputError:
                assert size < 20_000
                continue
            counts.append(len(ticks := log.table()))
            assert log.cut_off
            assert np.array_equal(ticks, table[: len(ticks)], equal_nan=True)
    assert counts == sorted(counts)
    assert counts[0] == 0 and counts[-1] > 100


def test_what_is_no_log_is_refused(tmp_path):
    (tmp_path / "text").write_text("time_s,y\n")
    for name, record in (("foreign", "other"), ("newer", "railloop.header")):
        writer = Writer(str(tmp_path / name))
        writer.start()
        writer.add_metadata(record, {"format_version": "3"})
        writer.finish()
    causes = {"text": "not a log", "foreign": "no railloop header", "newer": "Upgrade", "": "not a file"}
    for name, cause in (causes | {"absent": "No such file"}).items():
        with pytest.raises(InputError, match=cause):
            Log(tmp_path / name)


@pytest.mark.system
def test_killing_every_process_keeps_the_log(tmp_path):
    options = ["--policy", "lqg", "--log", tmp_path / "a.mcap"]
    command = [sys.executable, "-m", "railloop", "run", "steering-oval", *options]
    environment = os.environ | {"RAILLOOP_RUNTIME_DIR": str(tmp_path / "run")}
    with subprocess.Popen(command, start_new_session=True, env=environment) as loop:
        while loop.poll() is None and not (tmp_path / "a.mcap").exists():
            time.sleep(0.1)
        while loop.poll() is None and (tmp_path / "a.mcap").stat().st_size < 80_000:
            time.sleep(0.1)
        os.killpg(loop.pid, signal.SIGKILL)
    result = replay(tmp_path / "a.mcap")
    assert result["ticks"] > 10
    assert (result["cut_off"], result["differing_ticks"]) == (True, 0)


@pytest.mark.system
def test_memory_is_flat_over_a_simulated_hour(tmp_path):
    class Watcher(Listener):
        def __init__(self):
            self.resident_mb = []

        def tick(self, row):
            if round(row[0] * 100) % 36_000 == 0:
                with open("/proc/self/statm") as file:  # noqa: PTH123
                    self.resident_mb.append(int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6)

    watcher = Watcher()
    summary = Run(load_config("steering-oval", {"duration_s": 3600}), fast=True).execute(
        tmp_path / "a.mcap", [watcher]
    )
    assert (summary["ticks"], summary["overrides"]) == (360_000, {})
    assert max(watcher.resident_mb[1:]) - watcher.resident_mb[1] < 2
