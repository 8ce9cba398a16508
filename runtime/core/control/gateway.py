"""The process that serves the control socket, so that no client ever talks to the loop itself."""

import os
import select
import socket
import sys
import time
from contextlib import suppress
from itertools import count
from math import inf
from pathlib import Path

from railloop.hal.errors import InputError
from railloop.runtime.core.control.json_socket import JsonLineSocket, Message
from railloop.runtime.core.control.requests import HEARTBEAT_S, LEASE_S, Caller, TokenBucket, checked
from railloop.runtime.core.control.subscribers import Subscribers

MAX_CALLERS = 64
_ARRIVALS_AT_ONCE = 16
_ORDERS_PER_S = 10  # of all callers together; stops and renewals are not counted
_STATUS_PERIOD_S = 0.05
_NO_LEASE_LEFT_S = 1e-6


class Gateway:
    """Checks and rate-limits the clients' requests, and passes the loop's answers back."""

    def __init__(self, loop: JsonLineSocket, server: socket.socket) -> None:
        self._loop = loop
        self._server = server
        self._callers: list[Caller] = []  # the oldest first
        self._tickets = count(1)
        self._rate_limit = TokenBucket(_ORDERS_PER_S)
        self._waiting: dict[int, set[Caller]] = {}  # for an order's event, by ticket
        self._unanswered: dict[str, int] = {}  # the last ticket of each kind, until its event comes
        self._polling: set[Caller] = set()
        self._status_due_s = 0.0  # infinite while the loop has been asked
        self._holder: Caller | None = None  # of the lease
        self._follower: Caller | None = None  # the last holder, which gets events until the run ends
        self._hello: Message = {}
        self._subscribers = Subscribers(loop)
        self._heartbeat_due_s = 0.0

    def serve(self) -> None:
        """Serve until the loop ends, however it ends."""
        self._server.setblocking(False)
        while not self._loop.broken:
            lines = [self._loop, *self._callers]
            watched: list[JsonLineSocket | socket.socket] = [*lines, self._server]
            wait_s = min(self._send_heartbeat(), self._ask_for_status())
            readable, writable, _ = select.select(
                watched, [line for line in lines if line.backlog], [], wait_s
            )
            for message in self._loop.receive():
                self._pass_back(message)
            for line in writable:
                line.flush()
            for caller in self._callers:
                for request in caller.receive() if caller in readable else ():
                    self._take(caller, request)
            for caller in [caller for caller in self._callers if caller.broken]:
                self._drop(caller)
            if self._server in readable and self._hello:
                with suppress(OSError):  # nobody else is queueing
                    for _ in range(_ARRIVALS_AT_ONCE):
                        self._accept(Caller(self._server.accept()[0]))
        if self._hello:
            Path(self._hello["path"]).unlink(missing_ok=True)

    def _send_heartbeat(self) -> float:
        """Tell the loop that a stop would be heard. Return how long until that is due again."""
        if (now_s := time.monotonic()) >= self._heartbeat_due_s:
            self._heartbeat_due_s = now_s + HEARTBEAT_S
            if self._hello and not Path(self._hello["path"]).exists():
                sys.exit()  # no client could find the socket; the loop makes a new one
            with suppress(OSError):  # the loop is frozen, or has ended
                os.write(sys.stdout.fileno(), b".")
        return self._heartbeat_due_s - now_s

    def _ask_for_status(self) -> float:
        """One answer serves all who poll. Return how long until the next is due."""
        if not self._polling:
            return inf
        if (wait_s := self._status_due_s - time.monotonic()) > 0:
            return wait_s
        self._status_due_s = inf
        self._loop.send({})
        return inf

    def _accept(self, newcomer: Caller) -> None:
        """A newcomer may bring a stop, so it always gets in, at the cost of a poller or an idler."""
        if len(self._callers) == MAX_CALLERS:
            busy = {self._follower}.union(*self._waiting.values())
            self._drop(min(self._callers, key=lambda caller: (caller in busy, not caller.polls)))
        self._callers.append(newcomer)

    def _drop(self, caller: Caller) -> None:
        caller.close()
        self._callers.remove(caller)
        self._subscribers.remove(caller)
        for callers in (self._polling, *self._waiting.values()):
            callers.discard(caller)
        if caller is self._holder:
            self._end_lease()

    def _end_lease(self) -> None:
        self._holder = None
        self._send({"kind": "renew", "source": "a closed connection", "lease_s": _NO_LEASE_LEFT_S})

    def _take(self, caller: Caller, request: Message) -> None:
        if not caller.allowance.take() and request.get("kind") not in ("stop", "estop"):
            caller.broken = True
        elif request.get("kind") == "status":
            caller.polls = True
            self._polling.add(caller)
        elif request.get("kind") == "watch":
            caller.polls = True
            self._subscribers.add(caller, self._hello["header"])
        else:
            try:
                if refusal := self._order(caller, checked(request, self._hello["kinds"])):
                    caller.send({"answer": {"kind": request["kind"], "refused": refusal}})
            except InputError as error:
                caller.send({"answer": {"refused": str(error), "bad_input": True}})

    def _order(self, caller: Caller, order: Message) -> str | None:
        """Pass an order on, or return why not."""
        kind = order["kind"]
        folder = order.pop("folder")
        if kind == "renew" and caller is not self._holder:
            return "Only the connection that started the motion can keep it going."
        if kind == "policy" and kind in self._unanswered:
            return "Another policy is still loading."
        urgent = kind in ("stop", "estop", "renew")
        if not urgent and not self._rate_limit.take():
            return f"The loop takes {_ORDERS_PER_S} orders a second. Give it again."
        if kind in ("start", "jog"):  # a stop that comes after this cannot share one from before it
            self._unanswered.pop("stop", None)
            self._unanswered.pop("estop", None)
        if not (urgent and kind in self._unanswered):
            leased = kind in ("jog", "renew") or (kind == "start" and self._hello["real_devices"])
            order |= {"source": caller.name, "lease_s": LEASE_S * leased}
            self._unanswered[kind] = self._send(order, folder=folder, is_owner=caller.is_owner)
        if kind != "renew":
            self._waiting.setdefault(self._unanswered[kind], set()).add(caller)
        return None

    def _send(self, order: Message, **more: object) -> int:
        ticket = next(self._tickets)
        self._loop.send({"order": order | {"ticket": ticket}, "at_s": time.monotonic(), **more})
        return ticket

    def _pass_back(self, message: Message) -> None:
        event = message.get("event", {})
        self._subscribers.publish(message)
        if "hello" in message:
            self._hello = message["hello"]
            self._tickets = count(self._hello["last_ticket"] + 1)  # an earlier gateway's may still come back
        elif "status" in message:
            self._status_due_s = time.monotonic() + _STATUS_PERIOD_S
            while self._polling:
                self._polling.pop().send(message)
        elif event.get("event") == "order":
            self._answer(event)
        elif self._follower and "frame" not in message:
            self._follower.send(message)
            if event.get("state") == "stopped":
                self._holder = None
            elif "end" in message:
                self._follower = None

    def _answer(self, event: Message) -> None:
        kind = event["kind"]
        refused = event["refused"]
        if self._unanswered.get(kind) == event["ticket"]:
            del self._unanswered[kind]
        callers = self._waiting.pop(event["ticket"], set())
        for caller in callers:
            caller.send({"answer": event | {"bad_input": kind == "policy" and bool(refused)}})
        if kind in ("start", "jog") and not refused:
            self._holder = callers.pop() if callers and event["lease_s"] else None
            self._follower = self._holder
            if event["lease_s"] and not self._holder:
                self._end_lease()


def main() -> None:
    loop, server = (socket.socket(fileno=int(number)) for number in sys.argv[1:])
    Gateway(JsonLineSocket(loop), server).serve()
