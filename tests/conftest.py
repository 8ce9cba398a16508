import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy loads; the tests run in parallel
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import onnxruntime before railloop

import contextlib
import importlib.metadata
import json
import os
import queue
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from railloop.assembly import Run
from railloop.config_file import load_config
from railloop.hal.plugins import installed
from railloop.runtime.core.listeners import Listener

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """Real files from other projects, which this repository may not hold."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no reference data beside the checkout")
    return folder


@pytest.fixture
def install_loop(tmp_path_factory, monkeypatch):
    """Register a loop as an installed package would, for this process and those that it starts."""
    site = tmp_path_factory.mktemp("site")
    folders = [site, Path(__file__).parents[1] / "examples/pantograph"]
    for folder in folders:
        monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, folders)), prepend=os.pathsep)

    def install(name="pantograph", spec="pantograph:SPEC"):
        package = f"plug_in_{len(list(site.glob('*.dist-info')))}"
        (record := site / f"{package}-1.dist-info").mkdir()
        (record / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (record / "entry_points.txt").write_text(f"[railloop.loops]\n{name} = {spec}\n")
        importlib.invalidate_caches()
        importlib.metadata.MetadataPathFinder().invalidate_caches()
        installed.cache_clear()
        return site

    yield install
    installed.cache_clear()


class Trace(Listener):
    """Everything that a run told its listeners. Index it by a column's name."""

    def __init__(self, run):
        self.rows, self.events, self.columns = [], [], run.ticker.columns
        self.summary = run.execute(listeners=[self])
        self.metrics, self.table = self.summary["metrics"], np.array(self.rows)

    def tick(self, row):
        self.rows.append(row)

    def event(self, event):
        self.events.append(event)

    def __getitem__(self, column):
        return self.table[:, self.columns.index(column)]

    def like(self, start, end=""):
        return np.column_stack(
            [self[name] for name in self.columns if name.startswith(start) and name.endswith(end)]
        )

    def time_of(self, event):
        return next(each["time_s"] for each in self.events if each["event"] == event)


@pytest.fixture(scope="session")
def trace():
    return Trace


@pytest.fixture(scope="session")
def simulate():
    """Run a preset on simulated time. `plant__friction=0.2` stands for --set plant.friction=0.2."""

    def run(preset="steering-scale", *, clock=None, prepare=None, **changes):
        config = load_config(preset, {key.replace("__", "."): value for key, value in changes.items()})
        built = Run(config, fast=True, clock=clock)
        if prepare:
            prepare(built)
        return Trace(built)

    return run


@pytest.fixture
def railloop(tmp_path):
    """Call the command line in an empty folder."""

    def call(*arguments, status=0):
        command = [sys.executable, "-m", "railloop", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return json.loads(done.stdout) if "--json" in arguments and status != 2 else done

    return call


@pytest.fixture
def lockstep_workers(monkeypatch):
    """Run each coupler's worker in a thread that takes one turn in each step of the loop's LockstepClock."""
    from railloop.drivers.modbus import link, worker
    from railloop.drivers.modbus.mailbox import Mailbox

    class InTurn:
        paced, pid = False, 2**22 + 1  # above any real one

        def __init__(self, name, coupler, clock, end):
            self.now_s, self._turn, self._done = clock.now_s, queue.SimpleQueue(), queue.SimpleQueue()
            self._alive, step = True, clock._step
            clock._step = lambda now_s: (self._give(True), step(now_s))
            threading.Thread(target=self._run, args=(name, coupler, end), daemon=True).start()
            self._done.get()

        def _run(self, name, coupler, end):
            try:
                with end, contextlib.suppress(SystemExit):
                    worker.serve(name, coupler, self, Mailbox(end))
            finally:
                self._alive = False
                self._done.put(None)

        def _give(self, go_on):
            if self._alive:
                self._turn.put(go_on)
                self._done.get()

        def sleep_until(self, time_s):
            while self.now_s() < time_s:
                self._done.put(None)
                if not self._turn.get():
                    raise SystemExit

        def kill(self):
            self._give(False)

        wait = kill

    monkeypatch.setattr(link, "start_worker", InTurn)
