"""Finds the periods of the adhesion probe in a steering run's ticks."""

from collections.abc import Iterator, Mapping
from math import isclose, prod
from pathlib import Path
from typing import Any

import numpy as np

from railloop.models.kernel import Floats
from railloop.models.steering.adhesion import PROBE_TICKS
from railloop.models.steering.devices import WHEELS
from railloop.runtime.monitors.adhesion.features import RADIUS_M, WHEEL_LOAD_N
from railloop.runtime.monitors.adhesion.network import UNKNOWN, Classifier, Prediction
from railloop.runtime.monitors.adhesion.windows import WheelSamples, Window

_PER_WHEEL = ("angle_at_s", "angle_rad", "drive_at_s", "torque_nm")
COLUMNS = (
    "time_s",
    "status_position_m",
    "status_probe_tick",
    *(f"measured_{wheel}_{name}" for name in _PER_WHEEL for wheel in WHEELS),
    "status_probe",
)
_SIZE_TOLERANCE = 0.1  # how far a vehicle's wheel radius and load may be from those trained on


def periods(rows: Floats, radius_m: float, load_n: float) -> Iterator[tuple[Floats, Floats]]:
    """Yield the ticks, and the window, of each whole period among rows of `COLUMNS`."""
    probe_ticks = rows[:, 2]
    for last in np.flatnonzero(probe_ticks == PROBE_TICKS - 1):
        probing = probe_ticks[max(0, last - PROBE_TICKS + 1) : last + 1] >= 0
        unbroken = np.logical_and.accumulate(probing[::-1]).sum()
        if unbroken > PROBE_TICKS // 2:
            ticks = rows[max(0, last - PROBE_TICKS) : last + 1]
            wheels = WheelSamples(*np.split(ticks[:, 3:-1], len(_PER_WHEEL), axis=1))
            # The probe counts ticks, so each missed one makes its period longer.
            span_s = (ticks[-1, 0] - ticks[0, 0]) * PROBE_TICKS / (len(ticks) - 1)
            yield ticks, wheels.window(wheels.angle_at_s[-1].max() - span_s, span_s, radius_m, load_n)


def probe_paused(ticks: Floats) -> bool:
    """Tell whether the probe paused in this period. Its push is otherwise zero only on the first tick."""
    return bool((ticks[ticks[:, 2] > 0, -1][-(PROBE_TICKS - 1) :] == 0).any())


class ProbeReader:
    """Classifies each period of the probe, as its ticks arrive."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._classifier = Classifier("vehicle", settings["model"] and Path(settings["model"]))
        self._size = (settings["wheel_radius_m"], settings["wheel_load_n"])
        pairs = zip(self._size, (RADIUS_M, WHEEL_LOAD_N), strict=True)
        self._size_matches = all(isclose(own, trained, rel_tol=_SIZE_TOLERANCE) for own, trained in pairs)
        self._kept = np.empty((0, len(COLUMNS)))

    def take(self, rows: Floats) -> list[Window]:
        """Take the next rows of `COLUMNS`, and return the periods that they complete."""
        rows = np.vstack([self._kept, rows])
        found = [self._classify(*period) for period in periods(rows, *self._size)]
        self._kept = rows[-PROBE_TICKS:].copy()
        self._kept[self._kept[:, 2] == PROBE_TICKS - 1, 2] = -1  # classified already
        return found

    def _classify(self, ticks: Floats, window: Floats) -> Window:
        (from_s, from_m), (to_s, to_m) = ticks[[0, -1], :2].tolist()
        prediction = Prediction(UNKNOWN, reason="trained for another vehicle")
        if probe_paused(ticks):
            prediction = Prediction(UNKNOWN, reason="the probe gave way")
        elif self._size_matches:
            (prediction,) = self._classifier.classify(window[np.newaxis])
            prediction = prediction.under_load(ticks[:, -1 - len(WHEELS) : -1], prod(self._size))
        return Window(from_s, to_s, from_m, to_m, prediction)
