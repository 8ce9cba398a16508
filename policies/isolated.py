import select
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from railloop.hal.errors import InputError
from railloop.hal.processes import start_helper
from railloop.models.kernel import Floats
from railloop.policies.policy import Policy, PolicyLate
from railloop.policies.target import PolicyTarget

_LOADING_S = 120.0
_ENDING_S = 5.0
# More ticks than a loop bears with a late policy, and far fewer than the socket holds: sending never waits.
_MAX_UNANSWERED = 32
_SELECT_LIMIT = 1024  # of the descriptors that `select` takes


class IsolatedPolicy(Policy):
    """A policy in a process of its own, with a deadline. A thread could not be stopped if it hung.

    The worker takes every step in order, even one whose answer comes too late to be used.
    """

    can_warm_up = False

    def __init__(self, name: str, engine: str, subject: PolicyTarget, deadline_s: float) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            # Its prints go to standard error, as standard output may be JSON.
            self._process = start_helper(
                "railloop.policies.worker", [theirs.fileno()], stdin=subprocess.PIPE, stdout=sys.__stderr__
            )
        self.process_id = self._process.pid
        self._line = Connection(ours.detach())
        self._readable = select.poll()
        self._readable.register(self._line.fileno(), select.POLLIN)
        self._deadline_s, self._unanswered = _LOADING_S, 0
        self._applied: Sequence[float] | None = None
        self._reset = False
        try:
            loaded = self._ask("load", name, engine, subject)
            self.name, self.engine, self.signals, self.source, self.passive = loaded
        except (RuntimeError, PolicyLate) as error:
            self.close()
            late = f"{name} did not load within {_LOADING_S:.0f} s."
            raise InputError(late if isinstance(error, PolicyLate) else str(error)) from error
        self._deadline_s = deadline_s

    def act(self, inputs: Floats) -> Floats:
        return np.array(self._ask("act", inputs.tolist()))

    def advance(self, inputs: Floats, applied: Sequence[float]) -> None:
        self._applied = list(applied)  # goes with the next request, which saves waking the worker

    def reset(self) -> None:
        self._reset = True

    def snapshot(self) -> Any:
        try:
            return self._ask("snapshot")
        except (RuntimeError, PolicyLate):
            return None

    def restore(self, snapshot: Any) -> None:
        self._ask("restore", snapshot)

    def kill(self) -> None:
        """End the worker without waiting, as between two ticks. `close` must still follow."""
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._line.close()
        assert self._process.stdin
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):  # stuck in the kernel; subprocess reaps it later
            self._process.wait(_ENDING_S)

    def _ask(self, *request: Any) -> Any:
        try:
            while self._unanswered and self._readable.poll(0):
                self._receive()
            if self._unanswered >= _MAX_UNANSWERED:
                raise PolicyLate
            self._line.send((self._applied, self._reset, *request))
            self._applied, self._reset = None, False
            self._unanswered += 1
            # A worker that is still behind is not waited for again.
            if self._unanswered > 1 or not self._wait():
                raise PolicyLate
            return self._receive()
        except (EOFError, OSError) as error:
            raise RuntimeError("the policy's process has ended") from error

    def _wait(self) -> bool:
        """`poll` rounds up to whole milliseconds, which is half of the shortest tick."""
        if self._line.fileno() < _SELECT_LIMIT:
            return bool(select.select([self._line], [], [], self._deadline_s)[0])
        return bool(self._readable.poll(self._deadline_s * 1e3))

    def _receive(self) -> Any:
        error, answer = self._line.recv()
        self._unanswered -= 1
        if error:
            raise RuntimeError(error)
        return answer
