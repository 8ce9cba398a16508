"""How a carelessly built vehicle differs from its drawing, for calibration to find."""

import numpy as np
from pydantic import Field, model_validator

from railloop.models.kernel import Floats
from railloop.models.settings import Settings
from railloop.models.steering.devices import ENCODERS, PROFILERS, WHEELS


class Miswiring(Settings):
    """Devices that are reversed, misplaced or swapped."""

    gains: dict[str, float] = Field(default_factory=dict, description="by device; -1 is mounted backwards")
    shifts_m: dict[str, float] = Field(default_factory=dict, description="of profilers from their places")
    swapped: list[list[str]] = Field(default_factory=list, description="pairs of profilers, or of drives")

    @model_validator(mode="after")
    def _check(self) -> "Miswiring":
        for key, allowed in (("gains", (*PROFILERS, *WHEELS, *ENCODERS)), ("shifts_m", PROFILERS)):
            if unknown := set(getattr(self, key)) - set(allowed):
                raise ValueError(f"{key}: {min(unknown)} is not one of {', '.join(allowed)}")
        for pair in self.swapped:
            if len(pair) != 2 or not (set(pair) <= set(PROFILERS) or set(pair) <= set(WHEELS)):
                raise ValueError(f"swapped: {pair} is not two profilers or two drives")
        return self

    def matrices(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the maps from the plant to the devices: offsets, their shifts, angles and torques."""
        profilers, wheels = self._places(PROFILERS), self._places(WHEELS)
        drive_gains = self._gains(WHEELS)
        return (
            self._gains(PROFILERS) @ profilers,
            np.array([self.shifts_m.get(name, 0.0) for name in PROFILERS]),
            self._gains(ENCODERS) @ np.sign(drive_gains) @ wheels,  # a reversed motor reverses its encoder
            drive_gains @ wheels,
        )

    def _gains(self, names: tuple[str, ...]) -> Floats:
        return np.diag([self.gains.get(name, 1.0) for name in names])

    def _places(self, names: tuple[str, ...]) -> Floats:
        places = np.eye(4)
        for pair in self.swapped:
            if pair[0] in names:
                rows = [names.index(name) for name in pair]
                places[rows] = places[rows[::-1]]
        return places
