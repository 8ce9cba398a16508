"""A kernel that compiles in a tick stops the loop for seconds, on a machine's first run only."""

import json
import subprocess
import sys

import pytest

PROGRAM = """
import json, sys
from contextlib import ExitStack, closing
from numba.core.dispatcher import Dispatcher
from railloop.assembly import Run
from railloop.config_file import load_config
from railloop.emulation import Bench
from railloop.runtime.core.listeners import Listener
from railloop.sim_hal.emulators.emulator import Network
from railloop.sim_hal.emulators.lockstep import LockstepClock

config = load_config(sys.argv[1], json.loads(sys.argv[2]))
with ExitStack() as stack:
    bench = config.real_devices and stack.enter_context(closing(Bench(config, Network())))
    run = Run(config, fast=True, clock=LockstepClock(bench.step) if bench else None)
    run.start()
    compile_, late = Dispatcher.compile, []
    Dispatcher.compile = lambda self, types: late.append(self.__name__) or compile_(self, types)
    modules, last = set(), Listener()
    last.begin = lambda label: modules.update(sys.modules)
    print(json.dumps([run.execute(listeners=[last])["reason"], late + sorted(set(sys.modules) - modules)]))
"""


@pytest.mark.parametrize("preset", ["steering-scale", "steering-bench"])
def test_no_kernel_or_module_is_loaded_after_the_first_tick_begins(preset, free_ports, tmp_path):
    faults = [
        {"at_s": 1, "device": "policy", "kind": "nan"},
        {"at_s": 2, "for_s": 0.02, "device": "rear_lead", "kind": "spike"},
        {"at_s": 3, "device": "front_lead", "kind": "nan"},
    ]
    changes = {"faults": faults} | (free_ports if "bench" in preset else {})
    command = [sys.executable, "-c", PROGRAM, preset, json.dumps(changes)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    reason, late = json.loads(done.stdout.splitlines()[-1])
    assert (reason.partition(":")[0], late) == ("no_rail", [])
