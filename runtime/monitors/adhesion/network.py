"""The adhesion classifier's verdict on a window."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from railloop.hal.errors import InputError
from railloop.models.kernel import Floats
from railloop.models.steering.adhesion import LEVEL_NAMES, LEVELS
from railloop.policies.monitor_network import MonitorNetwork
from railloop.policies.naming import SHIPPED_MONITORS
from railloop.runtime.monitors.adhesion.features import INPUTS, flaws

UNKNOWN = "unknown"
_MOST_GRIP_USED = 0.45


class Verdict(NamedTuple):
    level: str
    probability: float | None = None
    reason: str | None = None  # why it is unknown

    def under_load(self, torques_nm: Floats, load_nm: float) -> "Verdict":
        """From `[sample, wheel]` over a period. A wheel that is loaded already creeps as on a worse rail."""
        if self.level == UNKNOWN:
            return self
        used = abs(np.nanmean(torques_nm, axis=0)).max() / load_nm
        if used > _MOST_GRIP_USED * LEVELS[LEVEL_NAMES.index(self.level)].friction:
            return Verdict(UNKNOWN, reason="steering or traction takes the grip")
        return self


class Classifier:
    def __init__(self, plant: str = "vehicle", path: Path | None = None) -> None:
        self.plant, self.inputs = plant, INPUTS[plant]
        self.path = path or SHIPPED_MONITORS / "adhesion" / f"{plant}.onnx"
        self._network = MonitorNetwork(self.path, self.inputs.task, self.inputs.names, LEVEL_NAMES)
        ranges = self._network.card.familiar
        if [list(map(len, sides)) for sides in ranges] != [[len(self.inputs.names)] * 2] * len(LEVEL_NAMES):
            raise InputError(f"{self.path} lacks the range of its training data. Train it again.")
        self._familiar = np.array(ranges)

    def classify(self, windows: Floats) -> list[Verdict]:
        """Judge `[window, sample, channel]`. NaN marks missing samples."""
        with np.errstate(all="ignore"):
            features = self.inputs.features(windows)
            logits = self._network(features)
            levels = logits.argmax(axis=1)
            probabilities = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
            reasons = flaws(self.plant, windows)
        # Far from its examples a ReLU network only grows surer, so its probability cannot tell this.
        least, most = self._familiar[levels].transpose(1, 0, 2)
        familiar = ((least <= features) & (features <= most)).all(axis=1)
        return [
            Verdict(LEVEL_NAMES[level], round(probability, 4))
            if known and not reason
            else Verdict(UNKNOWN, reason=reason or "unlike the training data")
            for level, probability, known, reason in zip(
                levels, probabilities.tolist(), familiar, reasons, strict=True
            )
        ]
