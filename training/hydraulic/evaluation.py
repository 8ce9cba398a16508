"""How the hydraulic loop is scored: against the least loss that its lifts allow."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from railloop.hal.errors import InputError
from railloop.loops.hydraulic.config import HydraulicConfig
from railloop.models.hydraulic.cylinder import Hydraulics, Lift
from railloop.plugin.factory import Figure
from railloop.policies.naming import is_python_class
from railloop.runtime.core.listeners import Summary
from railloop.training.evaluation.spec import EvaluationSpec, ImportLimit, Metrics, counted
from railloop.training.hydraulic.optimum import Outcome, optimum

ABOVE_OPTIMUM = "above_optimum_percent"
_LOAD_FACTORS = (0.7, 1.0)  # a heavier load might be more than any mode lifts
_PRESSURE_FACTORS = (0.8, 1.2)


class HydraulicEvaluation(EvaluationSpec[HydraulicConfig]):
    """The hydraulic part of `railloop evaluate`."""

    computed = ("optimum",)
    import_limit = ImportLimit(ABOVE_OPTIMUM, 5.0, "loses {:.1f}% more than the optimum")
    varied = "loads"
    drawn = "The lifts in turn"

    @property
    def baselines(self) -> Sequence[str]:
        return "conventional", "greedy", *["optimum"] * bool(self._optima())

    @property
    def seeded(self) -> bool:
        return self.config.simulation.noise_share > 0 or is_python_class(self.config.policy)

    @property
    def columns(self) -> Mapping[str, str]:
        first, *rest = self.factory.metrics.items()
        return dict([first, (ABOVE_OPTIMUM, "above optimum, %"), *rest])

    @property
    def spreads(self) -> Sequence[str]:
        return "energy_loss_kj", ABOVE_OPTIMUM, "mode_switches"

    @property
    def traces(self) -> Sequence[Figure]:
        return Figure("energy loss, kJ", "true_energy_loss_j", 1e-3), Figure("mode", "true_mode")

    def randomised(self, random: np.random.Generator) -> dict[str, Any]:
        lifts = [
            lift.model_copy(
                update={
                    "load_kg": lift.load_kg * random.uniform(*_LOAD_FACTORS),
                    "other_load_pressure_pa": lift.other_load_pressure_pa
                    * random.uniform(*_PRESSURE_FACTORS),
                }
            )
            for lift in self.config.simulation.lifts
        ]
        return {"simulation": self.config.simulation.model_copy(update={"lifts": lifts})}

    def metrics(self, summary: Summary) -> Metrics:
        """A run that ended early has lost little, and cannot be set beside the optimum."""
        metrics = summary["metrics"]
        least_kj = 0 if "reason" in summary else sum(each.loss_j for each in self._optima()) / 1e3
        above = 100 * (metrics["energy_loss_kj"] / least_kj - 1) if least_kj else None
        return {**metrics, ABOVE_OPTIMUM: above}

    def breaches(self, summary: Summary, harms: Mapping[str, str]) -> dict[str, str | None]:
        return {**harms, "violation": counted(summary["metrics"]["rule_violations"], "broken rule")}

    def compute(self, name: str) -> Metrics:
        optima = self._solve()
        return dict.fromkeys(self.columns) | {
            "energy_loss_kj": sum(each.loss_j for each in optima) / 1e3,
            ABOVE_OPTIMUM: 0.0,
            "mode_switches": sum(each.switches for each in optima),
        }

    def _optima(self) -> list[Outcome]:
        try:
            return self._solve()
        except InputError:
            return []

    def _solve(self) -> list[Outcome]:
        if not self.config.script_m or self.config.orders or self.config.duration_s:
            raise InputError(
                "optimum needs whole simulation.lifts. Remove any joystick, orders and duration_s."
            )
        plant = self.config.plant.model_dump_json()
        return [_optimum(plant, lift) for lift in self.config.simulation.lifts]


@lru_cache(maxsize=16_384)  # every policy meets the same lifts
def _optimum(plant_json: str, lift: Lift) -> Outcome:
    return optimum(Hydraulics.model_validate_json(plant_json), lift)
