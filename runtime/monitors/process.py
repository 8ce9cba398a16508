"""The monitors' process: takes ticks from the loop, and answers with events and findings."""

import json
import os
from contextlib import suppress

import numpy as np

from railloop.runtime.core.log.layout import to_json
from railloop.runtime.core.sidecar import frames
from railloop.runtime.monitors.monitor import MonitorGroup, MonitorSpec

SETUP, BEGIN, TICKS, END = b"H", b"B", b"T", b"E"


def main() -> None:
    os.nice(10)
    incoming = frames()
    if (first := next(incoming, None)) is None:
        return
    setup, run, running = json.loads(first[1]), 0, False
    team = MonitorGroup((MonitorSpec(*recipe) for recipe in setup["recipes"]), setup["columns"])
    for kind, payload in incoming:
        if kind == BEGIN:
            run = int(payload)
            team.begin()
        else:
            team.take(np.frombuffer(payload).reshape(-1, len(setup["columns"])), last=kind == END)
        running = kind != END
        answer = to_json({"run": run, "events": team.events, "findings": team.findings})
        team.events = []
        with suppress(BrokenPipeError):
            os.write(1, f"{answer}\n".encode())
    if running:  # the loop was killed
        team.take((), last=True)
