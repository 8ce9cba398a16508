"""Who may move a real machine. `ctl` is a real process, and the loop a simulation that says it is real."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from railloop.assembly import Run
from railloop.config_file import load_config
from railloop.devices.actuators import moves_real_machine
from railloop.runtime.core.control import gateway_process, port
from railloop.runtime.core.listeners import EventDispatcher, Listener
from railloop.runtime.core.loop import State
from railloop.tools.ctl.login import find_login

RAILLOOP = shlex.join([sys.executable, "-m", "railloop"])
JOG = f"{RAILLOOP} ctl jog forward --for 0.05"
SSH = "SSH_CONNECTION='192.0.2.1 50000 192.0.2.2 22'"
needs_local_login = pytest.mark.skipif(find_login().remote, reason="the tests run in a remote login or tmux")


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    with tempfile.TemporaryDirectory() as name:  # a socket's path must be short
        monkeypatch.setenv("RAILLOOP_RUNTIME_DIR", name)
        yield Path(name)


class Machine(Listener):
    def __init__(self, folder):
        run = Run(load_config("steering-oval", {"simulation.start_speed_m_per_s": 0}), fast=True)
        self.ticker, self.folder, self.moved = run.ticker, folder, False
        self.port = port.ControlPort(run.ticker, run.order, {}, {}, run.feed(), real_devices=True)
        self.journal = EventDispatcher([self.port, self], run.ticker.controller.rules)

    def tick(self, row):
        self.moved |= row[2] == State.RUNNING

    def serve(self, command):
        """Tick until the shell command has written its exit status. Return that, and what it said."""
        done, said = self.folder / "done", self.folder / "said"
        subprocess.run(["sh", "-c", f"({command}) < /dev/null &"], cwd=self.folder, check=True)
        deadline_s = time.monotonic() + 120
        with self.ticker.ticking():
            while not (done.exists() and done.read_text()):
                assert time.monotonic() < deadline_s
                self.ticker.tick(self.journal)
                time.sleep(0.005)
        return int(done.read_text()), said.read_text()


@pytest.fixture
def machine(folder, monkeypatch):
    monkeypatch.setattr(port, "_MAX_ORDER_AGE_S", 600)
    monkeypatch.setattr(gateway_process, "MAX_SILENCE_S", 600)
    with closing((built := Machine(folder)).port):
        yield built


def noted(command):
    return f"{command} 2> said; echo $? > done"


def as_program(name, folder, command):
    """Run a command under a parent process of this name."""
    (folder / name).symlink_to(shutil.which("sh"))
    return f"./{name} -c {shlex.quote(command + '; true')}"


LOGINS = {
    "ssh with no terminal": lambda _: noted(f"{SSH} {JOG}"),
    "nohup and setsid": lambda _: noted(f"{SSH} nohup setsid --wait {RAILLOOP} ctl start"),
    "sudo drops the variables": lambda _: f"{SSH} sh -c {shlex.quote(noted(f'env -u SSH_CONNECTION {JOG}'))}",
    "only the ssh server shows": lambda folder: as_program("sshd", folder, noted(JOG)),
    "mosh": lambda folder: as_program("mosh-server", folder, noted(JOG)),
    "screen": lambda _: noted(f"STY=1.pts-0.vehicle {JOG}"),
}


@pytest.mark.parametrize("login", LOGINS)
def test_an_unwatched_remote_login_moves_nothing(machine, folder, login):
    status, said = machine.serve(LOGINS[login](folder))
    assert (status, machine.moved) == (1, False)
    assert "--unattended" in said


@pytest.mark.system
@needs_local_login
@pytest.mark.parametrize(("answer", "moves"), [("Remote=yes", False), ("Remote=no", True)])
def test_with_no_other_sign_the_session_tells_a_remote_script_from_a_local_one(
    machine, folder, answer, moves
):
    (folder / "loginctl").write_text(f"#!/bin/sh\necho {answer}\n")
    (folder / "loginctl").chmod(0o755)
    status, _ = machine.serve(noted(f"PATH={folder}:$PATH {JOG}"))
    assert (status, machine.moved) == (0 if moves else 1, moves)


def test_unattended_moves_and_says_that_nothing_is_watched(machine):
    status, said = machine.serve(noted(f"{SSH} {JOG} --unattended"))
    assert (status, machine.moved) == (0, True)
    assert "no terminal is watched" in said


def test_a_stop_needs_no_watched_link(machine):
    assert machine.serve(noted(f"{SSH} TMUX=/tmp/a,1,0 {RAILLOOP} ctl estop"))[0] == 0
    assert machine.ticker.controller.supervisor.fault.startswith("operator_estop")


@pytest.mark.system
@pytest.mark.parametrize(
    ("command", "moves"),
    [(JOG, False), (f"env -u TMUX {JOG}", False), (f"{JOG} --unattended", True)],
    ids=["plain", "as under sudo", "unattended"],
)
def test_tmux_with_no_client_never_passes_for_a_watched_terminal(machine, folder, command, moves):
    if not shutil.which("tmux"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs tmux")
    tmux = f"tmux -S {folder}/tmux -f /dev/null new-session -d"
    status, said = machine.serve(f"{tmux} {shlex.quote(noted(command))}")
    assert (status, machine.moved) == (0 if moves else 1, moves)
    assert ("no terminal is watched" if moves else "runs in tmux") in said


@pytest.mark.system
@pytest.mark.parametrize(
    "arguments",
    ["run steering-bench --start", "calibrate steering-bench --pause 1 --allow-torque --out a.json"],
)
def test_run_and_calibrate_refuse_before_they_open_a_device(railloop, monkeypatch, arguments):
    monkeypatch.setenv("SSH_CONNECTION", "192.0.2.1 50000 192.0.2.2 22")
    assert "--unattended" in railloop(*arguments.split(), "--set", "emulator=null", status=1).stderr


@pytest.mark.parametrize(
    ("preset", "changes", "real"),
    [
        ("steering-scale", {}, False),
        ("steering-bench", {}, False),
        ("hydraulic-bench", {}, False),
        ("maglev-bench", {}, False),
        (
            "steering-bench",
            {"buses.can.channel": "socket://192.0.2.2:1", "emulator.host": "192.0.2.2"},
            False,
        ),
        ("steering-bench", {"emulator": None}, True),
        ("steering-bench", {"buses.can.interface": "socketcan", "buses.can.channel": "can0"}, True),
        ("hydraulic-bench", {"couplers.io.host": "192.0.2.3"}, True),
    ],
)
def test_a_bench_counts_as_real_once_its_actuators_may_be(preset, changes, real):
    assert moves_real_machine(load_config(preset, changes)) == real
