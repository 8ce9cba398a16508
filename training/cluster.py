"""Starts a Ray that stays on this computer, or joins a cluster."""

import logging
import os
import re
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from railloop.extras import require_extra
from railloop.hal.errors import InputError

_ANSWER_TIMEOUT_S = 5.0
_OBJECT_STORE_BYTES = 200 * 2**20
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@contextmanager
def connect(address: str | None) -> Iterator[None]:
    """Use the cluster at HOST:PORT, or with None a private Ray on this process's cores."""
    if sys.version_info < (3, 11):
        raise InputError("This needs Ray, which needs Python 3.11 or newer. Make the environment with one.")
    require_extra("train", "ray")
    own_ip = None if address is None else _own_ip_towards(address)
    with confined(), ExitStack() as stack:
        import ray

        if address is None:
            folder = tempfile.mkdtemp(prefix="ray-")
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            options: dict[str, Any] = {
                "num_cpus": len(os.sched_getaffinity(0)),
                "include_dashboard": False,
                "object_store_memory": _OBJECT_STORE_BYTES,
                "_temp_dir": folder,
            }
        else:
            options = {"_node_ip_address": own_ip}
        stack.callback(ray.shutdown)
        try:
            # "local", because with no address Ray joins whichever cluster it last saw.
            ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **options)
        except (OSError, RuntimeError, ray.exceptions.RayError) as error:
            remedy = "Run this on a node of the cluster, with its Ray, Python and Ray token."
            raise InputError(f"Ray did not start: {error}" + (f" {remedy}" if address else "")) from error
        yield


@contextmanager
def confined() -> Iterator[None]:
    """Any Ray node started inside listens on loopback only, and contacts nothing else.

    Ray has no option for two of these, so pyproject.toml pins its version and a test traces its sockets.
    """
    # Without cluster mode Ray takes loopback as its address, and does not look for a route to 8.8.8.8.
    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, settings | _ONE_THREAD),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and statistics off, this server asks three clouds' metadata addresses.
        patch("ray._private.node.Node.start_api_server"),
        # Detecting a TPU asks Google's.
        patch("ray._private.accelerators.get_all_accelerator_resource_names", set),
    ):
        yield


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
