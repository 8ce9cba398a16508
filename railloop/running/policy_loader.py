"""Loads a run's policies, and swaps one in while the loop ticks."""

import threading
from collections import deque
from collections.abc import Iterator
from typing import Any

from railloop.config.model import Config
from railloop.hal.errors import InputError
from railloop.hal.processes import lend_priority
from railloop.policies.engines.names import GPU_ENGINES
from railloop.policies.engines.tensorrt_process import WorkerScope
from railloop.policies.isolated import IsolatedPolicy
from railloop.policies.loading import load_policy
from railloop.policies.naming import is_python_class
from railloop.policies.policy import Policy
from railloop.runtime.core.controller import Controller
from railloop.runtime.core.loop import Order

_PACED_DEADLINE_SHARE = 0.4  # of the period: a policy's and a shadow's both fit in one tick
_UNPACED_DEADLINE_S = 3.0  # on simulated time only a hang is late


def load_here(config: Config, name: str) -> Policy:
    """Load a policy into this process, ready for its first tick."""
    policy = load_policy(name, config.engine, subject=config.subject)
    if policy.engine in GPU_ENGINES:  # two calls to a GPU would not fit in a tick
        policy.can_warm_up = False
    return policy


class PolicyLoader:
    """Owns a run's policies and their worker processes."""

    def __init__(self, config: Config, *, paced: bool) -> None:
        self._config = config
        self._deadline_s = _PACED_DEADLINE_SHARE * config.tick_s if paced else _UNPACED_DEADLINE_S
        self._gpu = WorkerScope(config.tensorrt_python, self._deadline_s)
        self._isolated: list[IsolatedPolicy] = []
        self._loaded: deque[tuple[Order, IsolatedPolicy | None]] = deque()
        self._loader: threading.Thread | None = None
        self._replaced: list[Policy] = []  # in charge until the controller takes the order
        self._retired: deque[IsolatedPolicy] = deque()
        self._awaited: list[int] = []  # processes that a tick will wait for, and that have no priority yet
        self._lock, self._closed = threading.Lock(), False

    def load(self, name: str, *, shadow: bool = False) -> Policy:
        """A shadow and users' own code always get a process of their own."""
        if shadow or is_python_class(name):
            worker = self._isolate(name)
            self._awaited += [] if shadow else [worker.process_id]
            return worker
        with self._gpu.loading():
            policy = load_here(self._config, name)
        self._awaited += [each.process.pid for each in self._gpu.workers]
        return policy

    def request(self, order: Order) -> None:
        """Start loading the policy that an order names. `ready` hands the order on, or its refusal."""
        if self._loader and self._loader.is_alive():
            self._loaded.append((order._replace(refused="Another policy is still loading."), None))
        else:
            # Loading holds the interpreter for many ticks, so it happens in a worker. The thread only waits.
            self._loader = threading.Thread(target=self._load_for, args=(order,), daemon=True)
            self._loader.start()

    def ready(self, controller: Controller[Any]) -> Iterator[Order]:
        """An inbox: make a policy that has loaded the controller's candidate, and yield its order."""
        while self._awaited:
            lend_priority(self._awaited.pop())
        if self._replaced and controller.policy is controller.candidate:
            self._retire()
        if self._loaded:
            order, policy = self._loaded.popleft()
            if policy:
                self._replaced.append(controller.candidate)
                controller.candidate = policy
                lend_priority(policy.process_id)
            yield order

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for policy in tuple(self._isolated):
            policy.close()
        self._gpu.close()

    def _retire(self) -> None:
        """A replaced policy may be one that hangs, and takes a whole core."""
        for policy in self._replaced:
            if isinstance(policy, IsolatedPolicy):
                policy.kill()
                self._retired.append(policy)
        self._replaced.clear()

    def _isolate(self, name: str) -> IsolatedPolicy:
        policy = IsolatedPolicy(name, self._config.engine, self._config.subject, self._deadline_s)
        with self._lock:
            if self._closed:  # the run ended while it loaded
                policy.close()
            else:
                self._isolated.append(policy)
        return policy

    def _load_for(self, order: Order) -> None:
        with self._lock:
            while self._retired and not self._closed:
                self._isolated.remove(retired := self._retired.popleft())
                retired.close()
        try:
            self._loaded.append((order, self._isolate(order.label)))
        except (InputError, OSError) as error:
            self._loaded.append((order._replace(refused=str(error)), None))
