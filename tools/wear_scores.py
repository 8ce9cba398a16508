"""railloop evaluate wear."""

from math import isnan
from pathlib import Path
from typing import Any

from railloop.hal.errors import InputError
from railloop.models.wear import DIMENSIONS, Margin
from railloop.runtime.core.log_format import to_json
from railloop.training.wear.plants import PLANTS, STAGES, Plant
from railloop.training.wear.scores import evaluate


def evaluate_wear_command(
    plant: str,
    rate_error: float,
    rate_tolerance: float | None,
    models: Path | None,
    *,
    lives: int,
    seed: int,
    as_json: bool,
) -> None:
    if plant not in PLANTS:
        raise InputError(f"--plant {plant!r} is unknown. Use one of: {', '.join(PLANTS)}.")
    tolerance = abs(rate_error) if rate_tolerance is None else rate_tolerance
    if isnan(rate_error + tolerance):
        raise InputError("--rate-error and --rate-tolerance take a share, such as 0.1 for 10%.")
    if models and not models.is_dir():
        raise InputError(f"--models {models} is not a folder. Give one that `railloop train wear` wrote.")
    scores = evaluate(Plant(plant, rate_error), Margin(rate_tolerance=tolerance), lives, seed, models)
    print(to_json(scores) if as_json else describe(scores))


def describe(scores: dict[str, Any]) -> str:
    plant = "paper-scaled" if scores["plant"] == "paper" else "physical"
    lines = [f"Means of {scores['lives']:,} simulated lives of {STAGES:,} stages, on the {plant} plant."]
    if scores["rate_error"] or scores["rate_tolerance"]:
        rates = "The true rates are off by {rate_error:+.1%}. The advisors allow for {rate_tolerance:.1%}."
        lines.append(rates.format(**scores))
    lines += ["", f"{'advisor':18}{'reprofilings':>14}{'defective stages':>18}{'lives with any':>16}"]
    for name, row in scores["advisors"].items():
        label = {scores["advisor"]: f"{name} (default)", "optimum": "optimum (knows all)"}.get(name, name)
        count = "{reprofilings:.2f} ± {reprofilings_standard_error:.2f}".format(**row)
        lines.append(f"{label:19}{count:>13}{row['defects']:18.4g}{row['lives_with_defects']:16}")
    predictor = scores["predictor"]
    lines += ["", f"R² (mean error) on {predictor['runs']:,} fresh runs of the physical plant.", ""]
    lines.append(f"{'predictor':18}" + "".join(f"{name.replace('_', ' '):>18}" for name in DIMENSIONS))
    for name in ("network", "linear_regression"):
        r2, error_mm = predictor[name]["r2"], predictor[name]["mean_error_mm"]
        cells = (f"{r2[each]:.3f} ({error_mm[each]:.2f} mm)".rjust(18) for each in DIMENSIONS)
        lines.append(f"{name.replace('_', ' '):18}{''.join(cells)}")
    return "\n".join(lines)
