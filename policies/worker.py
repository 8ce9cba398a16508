"""The process behind an IsolatedPolicy."""

import gc
import os
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from railloop.hal.errors import InputError
from railloop.policies.loading import load_policy
from railloop.policies.target import PolicyTarget


class _Worker:
    def load(self, name: str, engine: str, subject: PolicyTarget) -> Any:
        self.policy = policy = load_policy(name, engine, subject=subject)
        self.inputs = np.zeros(len(policy.signals.inputs))
        gc.freeze()
        return policy.name, policy.engine, policy.signals, policy.source, policy.passive

    def act(self, inputs: list[float]) -> Any:
        self.inputs[:] = inputs
        return self.policy.act(self.inputs).tolist()

    def snapshot(self) -> Any:
        return self.policy.snapshot()

    def restore(self, snapshot: Any) -> None:
        self.policy.restore(snapshot)

    def answer(self, applied: list[float] | None, reset: bool, method: str, *arguments: Any) -> Any:
        if applied:
            self.policy.advance(self.inputs, applied)
        if reset:
            self.policy.reset()
        return getattr(self, method)(*arguments)


def _exit_with_parent() -> None:
    """Exit when standard input closes, which it does however the loop's process ends."""
    os.read(0, 1)
    os._exit(0)


def main() -> None:
    os.nice(5)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    line, worker = Connection(int(sys.argv[1])), _Worker()
    with suppress(EOFError, OSError):
        while True:
            request = line.recv()
            try:
                line.send((None, worker.answer(*request)))
            except InputError as error:
                line.send((str(error), None))
            except Exception as error:
                line.send((f"{type(error).__name__}: {error}"[:500], None))
