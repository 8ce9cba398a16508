import os
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import closing, suppress

import pytest

from railloop.running import service
from railloop.running.service import SystemdFeed


@pytest.fixture(params=["path", "abstract"])
def manager(request, tmp_path_factory, monkeypatch):
    """Stands in for systemd's socket."""
    name = f"@{uuid.uuid4()}" if request.param == "abstract" else str(tmp_path_factory.mktemp("n") / "s")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as end:
        end.bind(name.replace("@", "\0", name[0] == "@"))
        end.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", name)
        monkeypatch.setenv("WATCHDOG_USEC", "2000000")
        yield end


def heard(manager):
    lines = []
    with suppress(BlockingIOError):
        while True:
            lines += manager.recv(4096).decode().split("\n")
    return lines


def test_only_ticks_report_ready_and_feed_the_watchdog(manager, monkeypatch):
    with closing(SystemdFeed()) as feed:
        feed.begin("")
        assert heard(manager) == []
        assert "NOTIFY_SOCKET" not in os.environ
        lines = []
        for tick in range(1000):
            monkeypatch.setattr(service.time, "monotonic", lambda tick=tick: tick / 100)
            feed.tick([])
            lines += heard(manager)
    assert lines[:2] == ["READY=1", "STATUS=standby"]
    assert lines[2:] == ["WATCHDOG=1"] * 40


def test_the_status_names_the_fault_and_waits_out_a_full_queue(manager):
    with closing(SystemdFeed()) as feed:
        for _ in range(2000):
            feed.event({"event": "state", "state": "running"})
            feed.tick([])
        feed.event({"event": "safe_stop", "rule": "stale\nREADY=1"})
        feed.event({"event": "state", "state": "stopped"})
        feed.tick([])
        assert len(heard(manager)) < 2000
        feed.tick([])
        assert "STATUS=stopped: stale READY=1" in heard(manager)


def test_the_status_gives_the_last_runs_verdict(manager):
    with closing(SystemdFeed()) as feed:
        feed.end({"outcome": "completed", "unmet": ["overspeed"], "harms": {"overspeed": "2.5 m/s"}})
        feed.event({"event": "state", "state": "standby"})
        feed.tick([])
        assert "STATUS=standby; last run: Failed (overspeed)" in heard(manager)


@pytest.mark.parametrize("manager", ["path"], indirect=True)
def test_a_service_says_when_it_is_ready_and_when_it_stops(manager, tmp_path):
    command = [sys.executable, "-m", "railloop", "run", "--service", "--set", "realtime.priority=0"]
    environment = os.environ | {"RAILLOOP_RUNTIME_DIR": str(tmp_path / "run")}
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as loop:
        manager.settimeout(120)
        try:
            assert b"READY=1" in manager.recv(4096)
        finally:
            loop.send_signal(signal.SIGTERM)
        while b"STOPPING=1" not in manager.recv(4096):
            pass
    assert loop.returncode == 0
