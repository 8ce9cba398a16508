"""The control socket with its real gateway. The tests take each tick themselves, on simulated time."""

import os
import select
import signal
import socket
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from railloop.assembly import Run
from railloop.config_file import load_config
from railloop.hal.errors import DeviceError, InputError
from railloop.hal.paths import runtime_dir
from railloop.runtime.core.control import gateway_process
from railloop.runtime.core.control import port as port_module
from railloop.runtime.core.control.client import Client
from railloop.runtime.core.control.gateway import MAX_CALLERS
from railloop.runtime.core.control.port import ControlPort
from railloop.runtime.core.control.sockets import connect, listen
from railloop.runtime.core.listeners import EventDispatcher, Listener

NOBODY = 65534
needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    with tempfile.TemporaryDirectory() as name:  # a socket's path must be short
        monkeypatch.setenv("RAILLOOP_RUNTIME_DIR", name)
        yield Path(name)


class Loop(Listener):
    """A simulation in standby, whose gateway is told that the devices are real."""

    def __init__(self, stack):
        config = load_config("steering-oval", {"simulation.start_speed_m_per_s": 0})
        self.run, self.stack, self.events = Run(config, fast=True), stack, []
        self.port = ControlPort(self.run.ticker, self.run.order, {}, {}, self.run.feed(), real_devices=True)
        self.dispatcher = EventDispatcher([self.port, self], self.run.ticker.controller.rules)
        self.supervisor = self.run.ticker.controller.supervisor
        stack.callback(self.port.close)
        stack.enter_context(self.run.ticker.ticking())

    def event(self, event):
        self.events.append(event)

    def client(self):
        return self.stack.enter_context(closing(Client(connect())))

    def advance(self, count=1):
        for _ in range(count):
            self.run.ticker.tick(self.dispatcher)

    def take_orders(self):
        """Tick once the gateway has said something, so that waiting uses up no simulated time."""
        assert select.select([self.port._line], [], [], 60)[0]
        self.advance()

    def ask(self, client, **request):
        client.line.send(request)
        while True:
            ready = select.select([client.line, self.port._line], [], [], 60)[0]
            assert ready
            if self.port._line in ready:
                self.advance()
            while message := client.hear(0):
                if found := message.get("answer") or message.get("status"):
                    return found

    def advance_until(self, condition):
        deadline_s = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline_s
            self.advance()
            time.sleep(0.005)

    def orders(self, kind):
        return [event for event in self.events if event.get("kind") == kind]


@pytest.fixture
def loop(monkeypatch):
    monkeypatch.setattr(port_module, "_MAX_ORDER_AGE_S", 600)
    monkeypatch.setattr(gateway_process, "MAX_SILENCE_S", 600)
    with ExitStack() as stack:
        yield Loop(stack)


def test_only_its_holder_renews_a_lease_and_no_client_picks_its_length(loop):
    holder, other = loop.client(), loop.client()
    assert loop.ask(holder, kind="start", lease_s=0)["lease_s"] == 0.75
    for _ in range(3):
        loop.advance(50)
        holder.line.send({"kind": "renew", "lease_s": 1e6})
        loop.take_orders()
        loop.ask(holder, kind="status")
    assert loop.supervisor.moving and not loop.supervisor.fault
    assert "Only the connection" in loop.ask(other, kind="renew")["refused"]
    assert "under way" in loop.ask(other, kind="start")["refused"]
    loop.advance(80)
    assert loop.supervisor.fault.startswith("operator_link_lost")


def test_a_closed_connection_ends_its_lease_at_once(loop):
    loop.ask(holder := loop.client(), kind="start")
    holder.close()
    loop.take_orders()
    loop.advance()
    assert loop.supervisor.fault.startswith("operator_link_lost")


def kill_gateway(loop):
    loop.port._gateway.process.kill()
    loop.port._gateway.process.wait()


def test_a_dead_gateway_is_a_latched_stop_and_a_new_one_takes_over(loop):
    loop.ask(loop.client(), kind="start")
    loop.advance(50)
    kill_gateway(loop)
    waiting = loop.client()  # the socket is still there
    loop.advance(2)
    assert loop.supervisor.fault == "control_socket_lost: the control socket's process has ended"
    assert loop.ask(waiting, kind="estop")["refused"] is None
    loop.advance(300)
    assert "ctl reset" in loop.ask(waiting, kind="start")["refused"]
    assert loop.ask(waiting, kind="reset")["refused"] is None
    assert loop.ask(waiting, kind="start")["refused"] is None
    tickets = [event["ticket"] for event in loop.events if event.get("ticket")]
    assert tickets == sorted(set(tickets))


def test_a_hung_gateway_is_a_stop_and_is_killed(loop, monkeypatch):
    loop.ask(loop.client(), kind="status")
    monkeypatch.setattr(gateway_process, "MAX_SILENCE_S", 0.2)
    loop.port._gateway._silence_left_s = 0.2
    (hung := loop.port._gateway.process).send_signal(signal.SIGSTOP)
    loop.advance_until(lambda: loop.supervisor.fault)
    monkeypatch.setattr(gateway_process, "MAX_SILENCE_S", 600)
    assert "does not answer" in loop.ask(loop.client(), kind="status")["reason"]
    assert hung.returncode == -signal.SIGKILL


def test_a_removed_socket_is_a_stop_and_comes_back(loop):
    loop.port.path.unlink()
    loop.advance_until(lambda: loop.supervisor.fault and loop.port.path.exists())
    assert loop.ask(loop.client(), kind="status")["reason"].startswith("control_socket_lost")


def test_ticks_go_on_while_a_gateway_cannot_start_and_it_is_tried_again(loop, monkeypatch):
    def out_of_memory(*_, **__):
        monkeypatch.setattr(gateway_process, "start_helper", start_helper)
        released.wait(60)
        raise OSError("Cannot allocate memory")

    start_helper, released = gateway_process.start_helper, threading.Event()
    monkeypatch.setattr(gateway_process, "start_helper", out_of_memory)
    monkeypatch.setattr(gateway_process, "_RESTART_PERIOD_S", 0)
    loop.ask(loop.client(), kind="start")
    kill_gateway(loop)
    loop.advance(300)
    assert not loop.supervisor.moving and not loop.port._gateway._restart.done()
    released.set()
    assert loop.ask(loop.client(), kind="status")["reason"].startswith("control_socket_lost")


def test_a_loop_that_thaws_obeys_only_stops(loop, monkeypatch):
    monkeypatch.setattr(port_module, "_MAX_ORDER_AGE_S", 0)
    assert "stale" in loop.ask(loop.client(), kind="start")["refused"]
    assert loop.ask(loop.client(), kind="estop")["refused"] is None


def test_an_estop_gets_through_pollers_and_idlers_and_the_holder_stays(loop):
    loop.ask(holder := loop.client(), kind="start")
    for number in range(3 * MAX_CALLERS):
        loop.client().line.socket.send([b'{"kind": "status"}\n' * 50, b'{"kind": "sta', b""][number % 3])
    assert loop.ask(loop.client(), kind="estop")["refused"] is None
    assert loop.ask(holder, kind="status")["reason"].startswith("operator_estop")


def test_a_flood_of_orders_reaches_the_loop_as_a_few(loop):
    client, started_s = loop.client(), time.monotonic()
    client.line.socket.send(b'{"kind": "speed", "value": 1}\n' * 50 + b'{"kind": "stop"}\n' * 200)
    while not loop.orders("stop"):
        loop.take_orders()
    assert 10 <= len(loop.orders("speed")) <= 10 + 10 * (time.monotonic() - started_s)
    assert len(loop.orders("stop")) == 1


def test_bad_requests_never_reach_the_loop(loop):
    client = loop.client()
    for request in (
        {"kind": "episode"},
        {"kind": ["start"]},
        {"kind": "speed", "value": "1"},
        {"kind": "zero", "value": 10**400},
        {"kind": "jog"},
        {"kind": "start", "label": "a\x1b[2J"},
        {"kind": "start", "label": "a" * 201},
        {"kind": "policy", "label": "a\0"},
    ):
        assert loop.ask(client, **request)["bad_input"]
    for nonsense in (b"hello\n", b"[]\n", b"\xff\n", b"[" * 8000 + b"\n", b"a" * 40000):
        (talker := loop.client()).line.socket.send(nonsense)
        with pytest.raises(DeviceError, match="connection to the loop is lost"):
            talker.hear(60)
    assert loop.ask(client, kind="status")["state"] == "standby"
    assert not loop.events


def as_nobody(action, group):
    groups = os.getgroups()
    try:
        os.setgroups([])
        os.setegid(group)
        os.seteuid(NOBODY)
        return action()
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(groups)


@needs_root
def test_the_group_may_operate_but_not_run_code_and_others_are_told_to_join(loop, folder):
    for path in (folder, loop.port.path):
        os.chown(path, -1, 1)
    folder.chmod(0o750)
    with pytest.raises(DeviceError, match=f"usermod -aG {folder.group()}"):
        as_nobody(connect, NOBODY)
    member = as_nobody(loop.client, 1)
    assert loop.ask(member, kind="speed", value=1)["source"] == "ctl (nobody)"
    for name in ("mine.py:Law", "mine.py/", "mine.py:Law/."):
        assert "only that user or root" in loop.ask(member, kind="policy", label=name)["refused"]


def test_a_new_loop_clears_away_dead_sockets_only(folder):
    with socket.socket(socket.AF_UNIX) as dead, socket.socket(socket.AF_UNIX) as live:
        dead.bind(str(folder / "1.sock"))
        live.bind(str(folder / "2.sock"))
        live.listen()
        server, path = listen()
        server.close()
    assert set(folder.iterdir()) == {path, folder / "2.sock"}


@pytest.mark.parametrize(("mode", "safe"), [(0o700, True), (0o750, True), (0o2770, True), (0o1777, False)])
def test_the_runtime_folder_is_closed_to_strangers(folder, mode, safe):
    folder.chmod(mode)
    if safe:
        assert runtime_dir() == folder
    else:
        with pytest.raises(InputError, match="others can change it"):
            runtime_dir()
