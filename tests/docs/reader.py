"""Follows a page as its reader would: block by block, as written, in an empty folder."""

import fcntl
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from .given import GIVEN
from .manual import blocks

ATTEMPTS = 3
PATIENCE_S = 600
STALL_S = 0.02  # with a tick on either side, about what the shortest watchdog allows
# What a paced loop says when it, or its emulator, got no processor in time.
STALLED = re.compile(
    r"missed_deadlines|stale_sample|sensor_stale|outputs_not_confirmed|operator_link_lost|policy_late"
    r"|heartbeat|does not answer|no answer for|no valid answer|later than usual"
    r"|The loop needs \d+ Hz|samples are too old"
)
REAL_DEVICES = re.compile(r"steering-vehicle|hydraulic-rig|192\.168\.|socketcan")
TRAINING = re.compile(r"railloop train (?!hinf)")
READY = {"emulate": "Ready", "watch": "Open http"}


class Stalled(Exception):
    pass


class Reader:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.terminals = folder, stack, {}
        private = stack.enter_context(tempfile.TemporaryDirectory())  # a socket's path must be short
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = os.environ | {"PATH": path, "HOME": private, "RAILLOOP_RUNTIME_DIR": private}

    def follow(self, block):
        for name in block.marks.get("given", "").split():
            GIVEN[name](self.folder / name)
        if "not run" in block.marks:
            return
        if block.file:
            (path := self.folder / block.file).parent.mkdir(exist_ok=True)
            path.write_text(block.text)
        elif block.language == "python":
            (self.folder / "example.py").write_text(block.text)
            self.run("python example.py", block.place)
        elif block.language == "sh":
            assert not TRAINING.search(block.text), f"{block.place} trains for minutes; mark it not run"
            for command in block.commands:
                (self.leave_running if "terminal of its own" in command else self.run)(command, block.place)

    def run(self, command, place):
        wanted = int(stated[1]) if (stated := re.search(r"#.*\bstatus (\d)", command)) else 0
        with self.started(command) as (process, output):
            status, said = process.wait(PATIENCE_S), output()
        if status != wanted or "Traceback" in said:
            said += "".join(output() for _, output in self.terminals.values())
            stalled = status == 1 and "Traceback" not in said and STALLED.search(said)
            raise (Stalled if stalled else AssertionError)(f"{place}: {command}\nstatus {status}\n{said}")

    def leave_running(self, command, place):
        """It takes the place of any earlier one of its kind, as the reader's Ctrl-C would."""
        if (kind := command.split()[1]) in self.terminals:
            self.terminals.pop(kind)[0].close()
        terminal = self.stack.enter_context(ExitStack())
        process, output = terminal.enter_context(self.started(command))
        self.terminals[kind], deadline_s = (terminal, output), time.monotonic() + PATIENCE_S
        while not (READY[kind] in output() if kind in READY else self.loop_answers()):
            if process.poll() is not None or time.monotonic() > deadline_s:
                stalled = STALLED.search(output())
                raise (Stalled if stalled else AssertionError)(f"{place}: {command}\n{output()}")
            time.sleep(0.1)

    def loop_answers(self):
        with self.started("railloop ctl status") as (process, _):
            return process.wait(PATIENCE_S) == 0

    @contextmanager
    def started(self, command):
        sources = [path for ending in ("yaml", "py") for path in self.folder.rglob(f"*.{ending}")]
        # `railloop init` names socketcan only in comments.
        texts = [re.sub("#.*", "", text) for text in (command, *map(Path.read_text, sources))]
        assert not REAL_DEVICES.search("".join(texts)), f"{command} might reach real devices; mark it not run"
        with tempfile.NamedTemporaryFile() as output:
            process = subprocess.Popen(
                ["bash", "-c", command],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                yield process, lambda: Path(output.name).read_text()
            finally:
                with suppress(subprocess.TimeoutExpired):
                    process.send_signal(signal.SIGINT)
                    process.wait(30)
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def stalls_seen():
    """Yield a list of the times for which this computer kept a sleeping thread waiting."""
    stalls_s, done = [], threading.Event()

    def watch():
        last_s = time.monotonic()
        while not done.wait(0.005):
            if (gap_s := time.monotonic() - last_s) > STALL_S:
                stalls_s.append(gap_s)
            last_s += gap_s

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield stalls_s
    finally:
        done.set()


@contextmanager
def bench_to_itself(page):
    """A bench has fixed ports, so its pages take turns, however the tests are spread."""
    shell = "".join(block.text for block in blocks(page, "sh") if "not run" not in block.marks)
    loops = re.findall(r"railloop emulate (hydraulic|maglev)?", shell)
    with ExitStack() as stack:
        for loop in sorted({loop or "steering" for loop in loops}):
            lock = Path(tempfile.gettempdir(), f"railloop-manual-{os.getuid()}-{loop}.lock")
            fcntl.flock(stack.enter_context(lock.open("w")), fcntl.LOCK_EX)
        yield


def follow(page, folder):
    """A stall rightly stops a paced run. That alone gets another try, from the top of the page."""
    with bench_to_itself(page), stalls_seen() as stalls_s:
        for attempt in range(ATTEMPTS):
            (empty := folder / str(attempt)).mkdir()
            try:
                with ExitStack() as stack:
                    reader = Reader(empty, stack)
                    for block in blocks(page):
                        reader.follow(block)
                return
            except Stalled as error:
                stalled = error
    if stalls_s:
        pytest.skip(f"stalls of up to {max(stalls_s):.2f} s stopped every try: {stalled}")
    raise stalled
