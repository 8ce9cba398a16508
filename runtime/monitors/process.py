"""The monitors' process: takes ticks from the loop, and answers with events and findings."""

import json
import os
from contextlib import suppress

import numpy as np

from railloop.runtime.core.log.layout import to_json
from railloop.runtime.core.sidecar import frames
from railloop.runtime.monitors.monitor import MonitorGroup, MonitorSpec

SETUP = b"H"
BEGIN = b"B"
TICKS = b"T"
END = b"E"


def main() -> None:
    os.nice(10)
    incoming = frames()
    if (first := next(incoming, None)) is None:
        return
    setup = json.loads(first[1])
    run = 0
    running = False
    group = MonitorGroup((MonitorSpec(*spec) for spec in setup["specs"]), setup["columns"])
    for kind, payload in incoming:
        if kind == BEGIN:
            run = int(payload)
            group.begin()
        else:
            group.take(np.frombuffer(payload).reshape(-1, len(setup["columns"])), last=kind == END)
        running = kind != END
        answer = to_json({"run": run, "events": group.events, "findings": group.findings})
        group.events = []
        with suppress(BrokenPipeError):
            os.write(1, f"{answer}\n".encode())
    if running:  # the loop was killed
        group.take((), last=True)
