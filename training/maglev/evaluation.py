"""How the maglev loop is scored."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from railloop.loops.maglev.config import MaglevConfig
from railloop.models.maglev.machines import Train
from railloop.plugin.factory import Figure
from railloop.training.evaluation.spec import EvaluationSpec

_MASS_FACTORS = (0.9, 1.1)


class MaglevEvaluation(EvaluationSpec[MaglevConfig]):
    """The maglev part of `railloop evaluate`."""

    varied = "masses"
    drawn = "The tracking"

    @property
    def spreads(self) -> Sequence[str]:
        if self.config.benchmark:
            return "max_error_mm", "settling_time_s"
        return "max_error_mm", "stop_error_mm", "peak_force_kn"

    @property
    def traces(self) -> Sequence[Figure]:
        force = ("u", 1.0) if self.config.benchmark else ("force, kN", 1e-3)
        return Figure("measured error, mm", "input_error_m", 1e3), Figure(
            force[0], "applied_force_n", force[1]
        )

    def randomised(self, random: np.random.Generator) -> dict[str, Any]:
        plant, factor = self.config.plant, random.uniform(*_MASS_FACTORS)
        if isinstance(plant, Train):
            return {"plant": plant.model_copy(update={"car_mass_kg": plant.car_mass_kg * factor})}
        return {"plant": plant.model_copy(update={"gain_per_kg": plant.gain_per_kg / factor})}
