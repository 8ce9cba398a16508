"""From recorded samples to the classifier's windows, and from its predictions to findings."""

from collections import Counter, deque
from typing import Any, NamedTuple

import numpy as np

from railloop.models.kernel import Floats
from railloop.models.steering.adhesion import PROBE_TICKS
from railloop.runtime.monitors.adhesion.features import probe_channels
from railloop.runtime.monitors.adhesion.network import UNKNOWN, Prediction
from railloop.runtime.monitors.monitor import Findings

_MAX_GAP_SAMPLES = 3.5  # two may be lost in a row
_STRETCHES_KEPT = 200


def resampled(at_s: Floats, values: Floats, start_s: float, count: int, step_s: float) -> Floats:
    """Return evenly spaced values, or NaN if too many are missing. Samples may repeat, by their stamps."""
    wanted_s = start_s + step_s * np.arange(count)
    usable = np.isfinite(at_s) & np.isfinite(values)
    at_s, first = np.unique(at_s[usable], return_index=True)
    edges_s = np.clip([-np.inf, *at_s, np.inf], wanted_s[0], wanted_s[-1])
    if np.diff(edges_s).max() > _MAX_GAP_SAMPLES * step_s:
        return np.full(count, np.nan)
    values = values[usable][first]
    # An angle goes on turning past the last sample, where interpolation alone would hold it.
    rate = (values[-1] - values[0]) / (at_s[-1] - at_s[0])
    detrended = np.interp(wanted_s, at_s, values - rate * (at_s - start_s))
    return np.asarray(detrended + rate * (wanted_s - start_s))


class WheelSamples(NamedTuple):
    """The wheels' samples. Each field is `[sample, wheel]`, with the front wheels first."""

    angle_at_s: Floats
    angles_rad: Floats
    torque_at_s: Floats
    torques_nm: Floats

    def window(self, start_s: float, span_s: float, radius_m: float, load_n: float) -> Floats:
        """Return one period of the probe. Each speed is the mean over the step before."""
        count = PROBE_TICKS + 1
        step_s = span_s / PROBE_TICKS

        def evenly(at_s: Floats, values: Floats) -> Floats:
            wheels = zip(at_s.T, values.T, strict=True)
            return np.column_stack([resampled(*wheel, start_s, count, step_s) for wheel in wheels])

        angles_rad = evenly(self.angle_at_s, self.angles_rad)
        torques_nm = evenly(self.torque_at_s, self.torques_nm)
        return probe_channels(np.diff(angles_rad, axis=0) / step_s, torques_nm[1:], radius_m, load_n)


class Window(NamedTuple):
    """One classified window, with its place in time and on the track."""

    from_s: float
    to_s: float
    from_m: float | None
    to_m: float | None
    prediction: Prediction

    def row(self) -> dict[str, Any]:
        places = {key: value and round(value, 3) for key, value in zip(self._fields, self[:4], strict=False)}
        return places | self.prediction._asdict()


class WindowTotals:
    """Counts the windows by level, and joins equal neighbours into stretches. It keeps only the newest."""

    def __init__(self, kept: int | None = _STRETCHES_KEPT) -> None:
        self._counts: Counter[str] = Counter()
        self._stretches: deque[dict[str, Any]] = deque(maxlen=kept)
        self.last: Prediction | None = None

    def add(self, window: Window) -> None:
        row = window.row()
        self.last = window.prediction
        self._counts[row["level"]] += 1
        if not (self._stretches and _continues(self._stretches[-1], row)):
            self._stretches.append(row | {"windows": 0})
        stretch = self._stretches[-1]
        stretch.update(to_s=row["to_s"], to_m=row["to_m"], windows=stretch["windows"] + 1)
        if row["probability"]:
            stretch["probability"] += (row["probability"] - stretch["probability"]) / stretch["windows"]

    def findings(self) -> Findings:
        last = self.last or Prediction(UNKNOWN, reason="too little excitation")
        stretches = list(map(dict, self._stretches))
        return {**last._asdict(), "windows": dict(self._counts), "stretches": stretches}


def _continues(stretch: dict[str, Any], row: dict[str, Any]) -> bool:
    gap_m = (row["from_m"] or 0) - (stretch["to_m"] or 0)
    adjoins = abs(row["from_s"] - stretch["to_s"]) < 0.1 and abs(gap_m) < 1
    return bool(adjoins and (row["level"], row["reason"]) == (stretch["level"], stretch["reason"]))
