"""railloop train adhesion, and railloop evaluate adhesion."""

import shlex
import sys
from pathlib import Path
from typing import Any

from railloop.hal.errors import InputError
from railloop.runtime.core.log_format import to_json
from railloop.runtime.monitors.adhesion_features import INPUTS
from railloop.runtime.monitors.adhesion_network import Classifier
from railloop.tools.text import printable
from railloop.tools.train import require_packages, require_ready

_PAPER = {
    "network": 0.91,
    "decision_tree": 0.80,
    "logistic_regression": 0.19,
    "nearest_neighbours": 0.62,
    "polynomial_svm": 0.71,
    "gaussian_svm": 0.35,
}


def train_command(plant: str, out: Path, *, seed: int, replace: bool) -> None:
    _check(plant)
    require_ready(out, replace, "sklearn")
    from railloop.training.adhesion.train import train

    print("Simulating runs, and learning from them. This takes about two minutes.", file=sys.stderr)
    windows = train(plant, out, seed=seed, replace=replace)
    print(printable(f"Wrote {out}, learned from {windows:,} windows."))
    print(printable(f"Score it: railloop evaluate adhesion --plant {plant} --model {shlex.quote(str(out))}"))


def evaluate_command(plant: str, model: Path | None, *, equal_slope: bool, seed: int, as_json: bool) -> None:
    _check(plant)
    classifier = Classifier(plant, model)
    require_packages("sklearn")
    from railloop.training.adhesion.scores import score

    result = score(classifier, seed, equal_slope=equal_slope)
    print(to_json(result) if as_json else printable(_text(result)))


def _check(plant: str) -> None:
    if plant not in INPUTS:
        raise InputError(f"--plant {plant}: choose {' or '.join(INPUTS)}.")


def _text(result: dict[str, Any]) -> str:
    slope = ", with one creep slope for all levels" if result["equal_slope"] else ""
    lines = [
        f"{Path(result['network']).name} on {result['windows']:,} windows from {result['runs']} fresh "
        f"simulated runs of the {result['plant']}{slope}.\n",
        f"{'accuracy':21}{'here':>7}{'paper':>7}",
    ]
    scores = {
        "network": result["accuracy"],
        **result["baselines"],
        "torque_only": result["torque_only_accuracy"],
    }
    for name, share in scores.items():
        paper = f"{_PAPER[name]:7.0%}" if name in _PAPER else ""
        lines.append(f"{name.replace('_', ' '):21}{share:7.1%}{paper}")
    levels = result["answers"][:-1]
    lines.append(
        f"\n{'true level, answer':21}{''.join(f'{number:6}' for number in range(len(levels)))} unknown"
    )
    for number, (name, row) in enumerate(zip(levels, result["confusion"], strict=True)):
        lines.append(f"{number} {name:19}{''.join(f'{count:6}' for count in row[:-1])}{row[-1]:8}")
    return "\n".join(
        [*lines, "\nThe paper's figures are for its own solid axle, with runs shared by its split."]
    )
