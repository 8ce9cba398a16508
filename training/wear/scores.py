"""Scores the advisors and the predictor on fresh draws. It needs only the base install."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from railloop.models.wear import DIMENSIONS, STAGE_M, Floats, Margin, Wheel
from railloop.policies.wear import (
    ADVISORS,
    DEFAULT_ADVISOR,
    INSPECTION_M,
    PREDICTOR,
    Advisor,
    Outlook,
    make_advisor,
)
from railloop.training.wear.plants import Lives, Plant, draw_runs

TRAINING_RUNS = 400
TRAINING, EVALUATION = 0, 1  # streams of one seed, so that no score comes from draws that were learned
_FRESH_RUNS = 2000
_LIVES_AT_ONCE = 500


@dataclass(frozen=True)
class AdvisorCase:
    """An advisor, and what it may know when it is scored."""

    advisor: Advisor
    gauges: bool = False  # its inspections measure the true loss
    knows_true_loss: bool = False

    def live(self, lives: Lives, room_m: Floats) -> Floats:
        """Return each life's reprofilings, its stages with any defect, and its defects by dimension."""
        true_m, worn_m, squares_m2 = np.zeros((3, *lives.true_m.shape[1:]))
        due, defective = np.zeros(lives.true_m.shape[:2], bool), np.zeros(lives.true_m.shape, bool)
        for stage, coming_m in enumerate(lives.true_m if self.knows_true_loss else lives.expected_m):
            if inspected := self.gauges and stage * STAGE_M % INSPECTION_M == 0:
                worn_m[:], squares_m2[:] = true_m, 0
            due[stage] = self.advisor(Outlook(worn_m, squares_m2, coming_m, inspected))
            true_m[due[stage]] = worn_m[due[stage]] = squares_m2[due[stage]] = 0
            true_m += lives.true_m[stage]
            worn_m += coming_m
            squares_m2 += coming_m**2
            defective[stage] = true_m > room_m
        counts = due.sum(axis=0), defective.any(axis=2).sum(axis=0), defective.sum(axis=(0, 2))
        return np.stack(counts, axis=-1, dtype=np.float64)


def advisor_cases(room_m: Floats, margin: Margin, models: Path | None) -> dict[str, AdvisorCase]:
    named = {
        name: AdvisorCase(make_advisor(name, room_m, margin, models), gauges=name == "routine")
        for name in ADVISORS
    }
    optimum = make_advisor("margin", room_m, Margin(deviations=0.0))
    return named | {"optimum": AdvisorCase(optimum, knows_true_loss=True)}


def score_advisors(
    cases: dict[str, AdvisorCase], wheel: Wheel, plant: Plant, lives: int, random: np.random.Generator
) -> dict[str, dict[str, float]]:
    """Return each advisor's means for a life. All get the same random draws."""
    counts: dict[str, list[Floats]] = {name: [] for name in cases}
    for done in range(0, lives, _LIVES_AT_ONCE):
        drawn = plant.draw(wheel, random, min(_LIVES_AT_ONCE, lives - done))
        for name, case in cases.items():
            counts[name].append(case.live(drawn, wheel.room_m))
    return {name: _means(*np.concatenate(parts).T) for name, parts in counts.items()}


def _means(reprofilings: Floats, defects: Floats, individual: Floats) -> dict[str, float]:
    return {
        "reprofilings": float(reprofilings.mean()),
        "reprofilings_standard_error": float(reprofilings.std(ddof=1) / np.sqrt(len(reprofilings))),
        "defects": float(defects.mean()),
        "individual_defects": float(individual.mean()),
        "lives_with_defects": int(np.count_nonzero(defects)),
    }


def score_predictor(wheel: Wheel, models: Path | None, random: np.random.Generator) -> dict[str, Any]:
    """The regression gets the same five inputs, and as many runs to learn from as the network had."""
    known, known_m = draw_runs(wheel, random, TRAINING_RUNS)
    inputs, gauged_m = draw_runs(wheel, random, _FRESH_RUNS)
    mean, spread, mean_m = known.mean(axis=0), known.std(axis=0), known_m.mean(axis=0)
    slopes = np.linalg.lstsq((known - mean) / spread, known_m - mean_m)[0]
    return {
        "runs": _FRESH_RUNS,
        "network": fit_of(PREDICTOR.load(models)(inputs), gauged_m),
        "linear_regression": fit_of(mean_m + (inputs - mean) / spread @ slopes, gauged_m),
    }


def fit_of(predicted_m: Floats, gauged_m: Floats) -> dict[str, dict[str, float]]:
    errors_m = predicted_m - gauged_m
    figures = {
        "r2": 1 - (errors_m**2).mean(axis=0) / gauged_m.var(axis=0),
        "mean_error_mm": 1e3 * np.abs(errors_m).mean(axis=0),
    }
    return {name: dict(zip(DIMENSIONS, values.tolist(), strict=True)) for name, values in figures.items()}


def evaluate(
    plant: Plant, margin: Margin, lives: int, seed: int, models: Path | None = None
) -> dict[str, Any]:
    wheel, (for_lives, for_runs) = Wheel(), np.random.default_rng([seed, EVALUATION]).spawn(2)
    predictor = score_predictor(wheel, models, for_runs)
    advisors = score_advisors(advisor_cases(wheel.room_m, margin, models), wheel, plant, lives, for_lives)
    return {
        "advisor": DEFAULT_ADVISOR,
        "reprofilings": advisors[DEFAULT_ADVISOR]["reprofilings"],
        "defects": advisors[DEFAULT_ADVISOR]["defects"],
        "plant": plant.name,
        "lives": lives,
        "seed": seed,
        "rate_error": plant.rate_error,
        "rate_tolerance": margin.rate_tolerance,
        "advisors": advisors,
        "predictor": predictor,
    }
