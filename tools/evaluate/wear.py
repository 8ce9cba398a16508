"""railloop evaluate wear."""

from math import isnan
from pathlib import Path
from typing import Any

from railloop.hal.errors import InputError
from railloop.models.wear import DIMENSIONS, Margin
from railloop.runtime.core.log.layout import to_json
from railloop.tools.common.text import aligned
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
    advisors = [["advisor", "reprofilings", "defective stages", "lives with any"]]
    for name, row in scores["advisors"].items():
        label = {scores["advisor"]: f"{name} (default)", "optimum": "optimum (knows all)"}.get(name, name)
        count = "{reprofilings:.2f} ± {reprofilings_standard_error:.2f}".format(**row)
        advisors.append([label, count, f"{row['defects']:.4g}", str(row["lives_with_defects"])])
    predictor = scores["predictor"]
    fits = [["predictor", *(name.replace("_", " ") for name in DIMENSIONS)]]
    for name in ("network", "linear_regression"):
        r2, error_mm = predictor[name]["r2"], predictor[name]["mean_error_mm"]
        fits.append([name.replace("_", " "), *(f"{r2[it]:.3f} ({error_mm[it]:.2f} mm)" for it in DIMENSIONS)])
    about = f"R² (mean error) on {predictor['runs']:,} fresh runs of the physical plant."
    figures = range(1, 4)
    return "\n".join([*lines, "", *aligned(advisors, figures), "", about, "", *aligned(fits, figures)])
