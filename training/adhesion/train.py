"""Trains the paper's 4x32 classifier, and writes it with its description."""

from importlib.metadata import version
from pathlib import Path

import numpy as np

from railloop.models.kernel import Floats
from railloop.models.steering.adhesion import LEVEL_NAMES
from railloop.policies.monitor_network import columns, monitor_content
from railloop.policies.writer import dense_model, write_content
from railloop.runtime.monitors.adhesion.features import INPUTS, unusable_reasons
from railloop.training.adhesion.examples import Examples, joined, simulate
from railloop.training.adhesion.steering_runs import steer
from railloop.training.supervised import Hyperparameters

WIDTHS = (32, 32, 32, 32)
_HYPERPARAMETERS = Hyperparameters(WIDTHS, epochs=60, batch=512, rate=1e-3, weight_decay=1e-2)
_RUNS_PER_LEVEL = 400
_OUTLIER_SHARE = 1e-3  # the share of outliers that is left out of a feature's range, at each end
_HARMONIC_SLACK = 0.08
_MARGIN = 0.25  # of each feature's range


def train(plant: str, out: Path, *, seed: int, replace: bool, runs: int = _RUNS_PER_LEVEL) -> int:
    """Return the number of windows that it learned from."""
    sources = _sources(plant, runs, np.random.default_rng([seed, 0]))  # scores draw from [seed, 1]
    # The steering loop's windows are few, but they are what the monitor sees, so they count three times.
    repeats = {"steering loop": 3}
    examples = joined([each for name, each in sources.items() for _ in range(repeats.get(name, 1))])
    usable = np.array(unusable_reasons(plant, examples.windows)) == ""
    features, levels = INPUTS[plant].features(examples.windows[usable]), examples.levels[usable]
    fitted = _HYPERPARAMETERS.classify(features, levels, seed)
    made_by = {
        "command": f"railloop train adhesion --plant {plant} --seed {seed}",
        "simulated_windows": {name: len(each.levels) for name, each in sources.items()},
        "versions": {name: version(name) for name in ("railloop", "numpy", "scikit-learn")},
    }
    content = monitor_content(
        dense_model(fitted.layers),
        INPUTS[plant].task,
        columns(INPUTS[plant].names, fitted.input_offsets, fitted.input_scales),
        columns(LEVEL_NAMES, 0.0, 1.0),
        made_by,
        # Real rails lie between the levels, so each one's range takes in its neighbours'.
        [_range(features[abs(levels - level) <= 1], plant) for level in range(len(LEVEL_NAMES))],
    )
    write_content(out, content, replace=replace)
    return sum(len(each.levels) for each in sources.values())


def _sources(plant: str, runs: int, random: np.random.Generator) -> dict[str, Examples]:
    if plant == "axle":
        return {"solid axle": simulate(plant, 2 * runs, random)}
    return {
        "one side": simulate(plant, 3 * runs // 2, random),
        "one side, equal slope": simulate(plant, runs // 3, random, equal_slope=True),
        "one side, varied": simulate(plant, runs, random, varied=True),
        "steering loop": steer(runs // 6, random),
    }


def _range(features: Floats, plant: str) -> list[list[float]]:
    low, high = np.quantile(features, (_OUTLIER_SHARE, 1 - _OUTLIER_SHARE), axis=0)
    # A simulated push is a purer sine than a missed tick or a real drive leaves.
    slack = [_HARMONIC_SLACK * name.startswith(("push_cos", "push_sin")) for name in INPUTS[plant].names]
    margin = np.maximum(_MARGIN * (high - low), slack)
    return [edge.round(4).tolist() for edge in (low - margin, high + margin)]
