"""Helper processes, which do what a tick must not wait for."""

import os
import resource
import signal
import subprocess
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import ref

_MAX_SPIN_US = 1_000_000
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
ALL_CORES = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []  # before any loop is pinned
_helper_cores = list(ALL_CORES)
_helpers: "list[ref[subprocess.Popen[bytes]]]" = []


def start_helper(
    module: str, descriptors: Sequence[int] = (), arguments: Sequence[str] = (), **streams: Any
) -> "subprocess.Popen[bytes]":
    """Run a module's `main`. It inherits the descriptors, whose numbers are its first arguments."""
    # The working folder would come first in sys.path, and users keep their own modules there.
    launch = f"import sys; sys.path = [p for p in sys.path if p]; import {module} as m; m.main()"
    # The child inherits this mask. A signal to the whole process group, as from Ctrl-C
    # or systemd, then stops only the loop, and the child leaves when its pipe closes.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        command = [sys.executable, "-c", launch, *map(str, descriptors), *arguments]
        helper = subprocess.Popen(command, pass_fds=descriptors, **streams)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    _helpers.append(ref(helper, _helpers.remove))
    _place(helper)  # or it would inherit the loop's own core
    return helper


def reserve_cores(cores: Collection[int]) -> None:
    """Keep all helpers off these cores, if there is another. There they would evict the loop's caches."""
    _helper_cores[:] = [core for core in ALL_CORES if core not in cores] or ALL_CORES
    for reference in _helpers.copy():
        if helper := reference():
            _place(helper)


def _place(helper: "subprocess.Popen[bytes]") -> None:
    if ALL_CORES and helper.returncode is None:
        with suppress(OSError):  # it has ended
            for thread in Path(f"/proc/{helper.pid}/task").iterdir():
                os.sched_setaffinity(int(thread.name), _helper_cores)


def run_in_background(process_id: int) -> None:
    """Keep a helper from taking the processor away when it wakes, as from a loop that has just fed it."""
    with suppress(OSError, AttributeError):  # it has ended, or this is not Linux
        os.sched_setscheduler(process_id, os.SCHED_BATCH, os.sched_param(0))


def lend_priority(process_id: int) -> None:
    """Put a worker that the tick waits for just below the calling thread, if that has real-time priority."""
    with suppress(OSError, AttributeError):  # it has ended, or this is not Linux
        if (priority := os.sched_getparam(0).sched_priority) > 1:
            # The kernel ends a worker that spins for this long, so a hang cannot keep a core.
            resource.prlimit(process_id, resource.RLIMIT_RTTIME, (_MAX_SPIN_US, _MAX_SPIN_US))
            os.sched_setscheduler(
                process_id, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(priority - 1)
            )
