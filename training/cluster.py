"""Workers: plain processes on this computer, or actors of a Ray cluster that the user has started."""

import logging
import multiprocessing
import os
import re
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from railloop.hal.errors import InputError
from railloop.hal.extras import require_extra

_ANSWER_TIMEOUT_S = 5.0


class WorkerLost(Exception):
    """Its process has ended."""


class Worker:
    """A process that keeps one object, from `make`. Unlike a pool's, it can be killed at any moment."""

    def __init__(self, make: Callable[[], Any], number: int) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        # A fork would copy the locks of torch's threads.
        self._process = multiprocessing.get_context("spawn").Process(target=_serve, args=(make, theirs))
        with theirs:
            self._process.start()

    @staticmethod
    def cores() -> list[Any]:
        return list(os.sched_getaffinity(0))

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Wait for `function(the object, *arguments)`."""
        try:
            self._pipe.send((function, *arguments))
            return self._pipe.recv()
        except (EOFError, OSError) as error:
            raise WorkerLost("a process ended, perhaps for want of memory. Try fewer --actors.") from error

    def kill(self) -> None:
        self._process.kill()


class _Host:
    def __init__(self, make: Callable[[], Any]) -> None:
        self._kept = make()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self._kept, *arguments)


def _serve(make: Callable[[], Any], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    host = _Host(make)
    with suppress(EOFError, ConnectionError):  # the parent has ended
        while True:
            pipe.send(host.call(*pipe.recv()))


class _RayWorker(Worker):
    def __init__(self, make: Callable[[], Any], number: int) -> None:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        # No CPU is reserved, so that any number of actors starts. Ray would then put them all on one node.
        cores = self.cores()
        place = NodeAffinitySchedulingStrategy(cores[number % len(cores)], soft=True)
        self._actor: Any = ray.remote(_Host).options(num_cpus=0, scheduling_strategy=place).remote(make)
        self._ray = ray

    @staticmethod
    def cores() -> list[Any]:
        """Return the node of each core in the cluster, taking the nodes in turn."""
        import ray

        known = ray.nodes()  # type: ignore[no-untyped-call]
        nodes = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in known if node["Alive"]}
        turns = sorted((turn, node) for node, count in nodes.items() for turn in range(count))
        return [node for _, node in turns] or list(nodes)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError

        try:
            return self._ray.get(self._actor.call.remote(function, *arguments))
        except (RayActorError, ObjectLostError, OutOfMemoryError) as error:
            cause = str(error).strip().splitlines()[-1]
            raise WorkerLost(f"{cause}. Install this railloop on every node.") from error

    def kill(self) -> None:
        self._ray.kill(self._actor)


@contextmanager
def connect(address: str | None) -> Iterator[type[Worker]]:
    """Join the Ray cluster at HOST:PORT, or with None stay on this computer. Yield the kind of worker."""
    if address is None:
        yield Worker
        return
    if sys.version_info < (3, 11):
        raise InputError("--ray needs Python 3.11 or newer. Make the environment with one.")
    require_extra("train", "ray")
    own_ip = _own_ip_towards(address)
    # Without cluster mode, and given its own address, Ray does not look for a route to 8.8.8.8.
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, _node_ip_address=own_ip)
    except (OSError, RuntimeError, ray.exceptions.RayError) as error:
        remedy = "Run this on a node of the cluster, with its Ray, Python and Ray token."
        raise InputError(f"Ray did not start: {error} {remedy}") from error
    else:
        yield _RayWorker
    finally:
        ray.shutdown()


def _own_ip_towards(address: str) -> str:
    """Ray retries a dead address for minutes, so try it once here."""
    parts = re.fullmatch(r"\[?([\w.:-]+?)\]?:(\d{1,5})", address)
    if not parts or int(parts[2]) > 65535:
        raise InputError(f"--ray {address!r} is no address. Give the head node's HOST:PORT.")
    try:
        with socket.create_connection((parts[1], int(parts[2])), _ANSWER_TIMEOUT_S) as probe:
            return str(probe.getsockname()[0])
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"--ray {address}: no answer ({error}). Start the cluster, or leave out --ray."
        ) from error
