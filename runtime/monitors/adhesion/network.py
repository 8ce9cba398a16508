"""The adhesion classifier."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from railloop.hal.errors import InputError
from railloop.models.kernel import Floats
from railloop.models.steering.adhesion import LEVEL_NAMES, LEVELS
from railloop.policies.monitor_network import MonitorNetwork
from railloop.policies.naming import SHIPPED_MONITORS
from railloop.runtime.monitors.adhesion.features import INPUTS, unusable_reasons

UNKNOWN = "unknown"
_MAX_GRIP_USED = 0.45


class Prediction(NamedTuple):
    """The adhesion level of one window, or why it is unknown."""

    level: str
    probability: float | None = None
    reason: str | None = None  # why it is unknown

    def under_load(self, torques_nm: Floats, load_nm: float) -> "Prediction":
        """Return unknown if a wheel's mean torque is high: it then creeps as on a worse rail."""
        if self.level == UNKNOWN:
            return self
        used = abs(np.nanmean(torques_nm, axis=0)).max() / load_nm
        if used > _MAX_GRIP_USED * LEVELS[LEVEL_NAMES.index(self.level)].friction:
            return Prediction(UNKNOWN, reason="steering or traction takes the grip")
        return self


class Classifier:
    """Finds the adhesion level of windows. It answers unknown outside the range of its training data."""

    def __init__(self, plant: str = "vehicle", path: Path | None = None) -> None:
        self.plant = plant
        self.inputs = INPUTS[plant]
        self.path = path or SHIPPED_MONITORS / "adhesion" / f"{plant}.onnx"
        self._network = MonitorNetwork(self.path, self.inputs.task, self.inputs.names, LEVEL_NAMES)
        ranges = self._network.metadata.familiar
        if [list(map(len, sides)) for sides in ranges] != [[len(self.inputs.names)] * 2] * len(LEVEL_NAMES):
            raise InputError(f"{self.path} lacks the range of its training data. Train it again.")
        self._training_ranges = np.array(ranges)

    def classify(self, windows: Floats) -> list[Prediction]:
        """Classify `[window, sample, channel]`. NaN marks missing samples."""
        with np.errstate(all="ignore"):
            features = self.inputs.features(windows)
            logits = self._network(features)
            levels = logits.argmax(axis=1)
            probabilities = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
            reasons = unusable_reasons(self.plant, windows)
        # A ReLU network is more confident far from its training data, so check the range directly.
        low, high = self._training_ranges[levels].transpose(1, 0, 2)
        in_range = ((low <= features) & (features <= high)).all(axis=1)
        return [
            Prediction(LEVEL_NAMES[level], round(probability, 4))
            if known and not reason
            else Prediction(UNKNOWN, reason=reason or "unlike the training data")
            for level, probability, known, reason in zip(
                levels, probabilities.tolist(), in_range, reasons, strict=True
            )
        ]
