"""railloop evaluate adhesion."""

from pathlib import Path
from typing import Any

from railloop.hal.extras import require_extra
from railloop.runtime.core.log.layout import to_json
from railloop.runtime.monitors.adhesion.network import Classifier
from railloop.tools.common.text import aligned, printable

_PAPER = {
    "network": 0.91,
    "decision_tree": 0.80,
    "logistic_regression": 0.19,
    "nearest_neighbours": 0.62,
    "polynomial_svm": 0.71,
    "gaussian_svm": 0.35,
}


def evaluate_command(plant: str, model: Path | None, *, equal_slope: bool, seed: int, as_json: bool) -> None:
    classifier = Classifier(plant, model)
    require_extra("train", "sklearn")
    from railloop.training.adhesion.scores import score

    result = score(classifier, seed, equal_slope=equal_slope)
    print(to_json(result) if as_json else printable(_text(result)))


def _text(result: dict[str, Any]) -> str:
    slope = ", with one creep slope for all levels" if result["equal_slope"] else ""
    title = (
        f"{Path(result['network']).name} on {result['windows']:,} windows from {result['runs']} fresh "
        f"simulated runs of the {result['plant']}{slope}."
    )
    scores = {
        "network": result["accuracy"],
        **result["baselines"],
        "torque_only": result["torque_only_accuracy"],
    }
    accuracies = [["accuracy", "here", "paper"]]
    for name, share in scores.items():
        accuracies.append(
            [name.replace("_", " "), f"{share:.1%}", f"{_PAPER[name]:.0%}" if name in _PAPER else ""]
        )
    levels = result["answers"][:-1]
    confusion = [["true level, answer", *map(str, range(len(levels))), "unknown"]]
    for number, (name, row) in enumerate(zip(levels, result["confusion"], strict=True)):
        confusion.append([f"{number} {name}", *map(str, row)])
    tables = ("\n".join(aligned(rows, right=range(1, len(rows[0])))) for rows in (accuracies, confusion))
    caveat = "The paper's figures are for its own solid axle, with runs shared by its split."
    return "\n\n".join([title, *tables, caveat])
