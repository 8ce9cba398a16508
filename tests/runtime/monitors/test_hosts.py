import time
from collections import deque
from contextlib import closing
from itertools import count

import pytest

from railloop.runtime.monitors.hosts import InlineMonitors, SidecarMonitors
from railloop.runtime.monitors.monitor import MonitorSpec

MONITORS = """
import os, time
from railloop.runtime.monitors.monitor import Monitor

class Adder(Monitor):
    def begin(self): self.total = 0
    def take(self, ticks):
        self.total += ticks["x"].sum()
        return [{"event": "seven", "level": "info", "time_s": t} for t in ticks["time_s"][ticks["x"] == 7]]
    def findings(self): return {"total": self.total}

class Raiser(Adder):
    def take(self, ticks): raise ValueError("No good.")

class Crasher(Adder):
    def take(self, ticks): os._exit(1)

class Sleeper(Adder):
    def take(self, ticks): time.sleep(60)
"""


@pytest.fixture
def host(tmp_path, monkeypatch):
    (tmp_path / "own_monitors.py").write_text(MONITORS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    def make(kind, *names):
        notices = deque()
        made = kind(
            [MonitorSpec(name, f"own_monitors:{name}", {}) for name in names], ("time_s", "x"), notices
        )
        made.begin("")
        for tick in range(10):
            made.tick([tick / 100, tick])
        return closing(made), notices

    return make


def tick_until(monitors, done):
    deadline_s = time.monotonic() + 60
    for tick in count(100):
        if done():
            return
        assert time.monotonic() < deadline_s
        monitors.tick([tick / 100, 0.0])
        time.sleep(0.001)


@pytest.mark.parametrize("kind", [InlineMonitors, SidecarMonitors])
def test_a_monitor_that_raises_leaves_the_others_working(host, kind):
    opened, notices = host(kind, "Raiser", "Adder")
    with opened as monitors:
        tick_until(monitors, lambda: len(notices) == 2)
        monitors.end(summary := {})
    assert summary["monitors"] == {"Raiser": {"failure": "No good."}, "Adder": {"total": 45}}
    assert [each["event"] for each in notices] == ["monitor_failed", "seven"]
    assert notices[1]["time_s"] == 0.07


def test_a_dead_process_is_reported_and_started_again_for_the_next_run(host):
    opened, notices = host(SidecarMonitors, "Crasher")
    with opened as monitors:
        tick_until(monitors, lambda: notices)
        monitors.end(summary := {})
        assert "ended" in summary["monitors"]["Crasher"]["failure"]
        monitors.begin("")
        tick_until(monitors, lambda: len(notices) == 2)


def test_a_hung_process_holds_no_tick_up(host, monkeypatch):
    monkeypatch.setattr("railloop.runtime.core.sidecar._TIMEOUT_S", 0.05)
    opened, notices = host(SidecarMonitors, "Sleeper")
    with opened as monitors:
        for tick in range(700_000):
            monitors.tick([tick / 5000, 0.0])
    assert ["stalled" in each["detail"] for each in notices] == [True]
