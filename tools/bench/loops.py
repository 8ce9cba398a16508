"""Times the hydraulic and maglev loops, in turns with their plain versions on the same samples."""

from typing import Any

import numpy as np

from railloop.assembly import Run
from railloop.config_file import load_config
from railloop.tools.bench.baseline import paced_us
from railloop.tools.bench.plain_loops import PlainHydraulic, PlainMaglev
from railloop.tools.bench.timing import compare, rounds_of, tapped

PLAIN: dict[str, Any] = {"hydraulic": PlainHydraulic, "maglev-train": PlainMaglev}


def measure_loops(seconds: float) -> dict[str, dict[str, float]]:
    results = {}
    for preset, plain in PLAIN.items():
        ours, theirs = [], []
        for round_s in rounds_of(seconds, longest_s=9.0):  # within the first lift
            config = load_config(preset, {"duration_s": round_s, "safety.max_tick_gap_s": 10})
            columns = [f"measured_{name}" for name in plain.columns]
            frames = tapped(Run(config, fast=True), columns)[0].tolist()
            run = Run(config)
            baseline = plain(config, run.ticker.controller.policy.source, config.tick_s)
            ours += tapped(run, ["latency_us"])[0][:, 0].tolist()
            theirs += paced_us(baseline.step, frames, config.tick_s)[0]
        for percent in (50, 99):
            sides = (float(np.percentile(side, percent)) for side in (ours, theirs))
            results[f"{config.loop}_latency_p{percent}"] = compare(*sides)
    return results
