from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from railloop.hal.errors import InputError
from railloop.models.kernel import Floats
from railloop.models.steering.contact import wear_number_n
from railloop.models.steering.devices import AXLES, WHEELS
from railloop.runtime.core.supervisor import Event
from railloop.runtime.monitors.monitor import Findings, Monitor

if TYPE_CHECKING:
    from railloop.runtime.monitors.wear.record import RecordWriter

COLUMNS = (
    "time_s",
    "status_position_m",
    "input_speed_m_per_s",
    *(f"input_{axle}_yaw_rad" for axle in AXLES),
    *(f"measured_{wheel}_torque_nm" for wheel in WHEELS),
)
TOTALS = ("distance_m", "friction_work_j", "tread_wear_m")
SAVE_EVERY_S = 5.0
_LONGEST_GAP_S = 1.0
_REST_M_PER_S = 0.02  # below this, an encoder may only be flickering between two counts
_REST_WINDOW_S = 0.0095


class WearMonitor(Monitor):
    """Estimates each wheel's distance and friction work from the sensors, and adds them to the record."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self._chord = np.array(settings["chord_yaw"])
        self._unsaved = np.zeros((len(WHEELS), len(TOTALS)))
        self._writer: RecordWriter | None = None
        if settings["record"]:
            from railloop.runtime.monitors.wear import record

            self._writer = record.RecordWriter(**settings["record"])
        self.begin()

    def begin(self) -> None:
        self._totals = np.zeros_like(self._unsaved)
        self._time_s = np.nan
        self._save_at_s = -np.inf
        self._trouble = ""

    def take(self, ticks: Mapping[str, Floats]) -> Iterable[Event]:
        increments = self._increments(ticks)
        self._totals += increments
        self._unsaved += increments
        if self._time_s < self._save_at_s:
            return ()
        self._save_at_s = self._time_s + SAVE_EVERY_S
        reported = self._trouble
        self._save()
        if self._trouble in ("", reported):
            return ()
        return [{"event": "wear_record", "level": "warning", "time_s": self._time_s, "detail": self._trouble}]

    def end(self) -> None:
        self._save()

    def findings(self) -> Findings:
        totals = (dict(zip(TOTALS, row, strict=True)) for row in self._totals.tolist())
        return {
            "wheels": dict(zip(WHEELS, totals, strict=True)),
            "record": self._writer and str(self._writer.path),
            **({"trouble": self._trouble} if self._trouble else {}),
        }

    def _increments(self, ticks: Mapping[str, Floats]) -> Floats:
        """Return what these ticks add to each wheel's totals. A missing sample counts as zero."""
        settings = self._settings
        time_s, position_m, speed_m_per_s, *rest = (ticks[name] for name in COLUMNS)
        gaps_s = np.diff(time_s, prepend=self._time_s).clip(0, _LONGEST_GAP_S)
        self._time_s = float(time_s[-1])
        travel_m = _known(abs(speed_m_per_s) * gaps_s) * _moving(time_s, speed_m_per_s)
        front_m = position_m % settings["lap_m"] if settings["lap_m"] else position_m
        chord_rad = np.interp([front_m, front_m - settings["wheelbase_m"]], *self._chord)
        yaw_rad = _known(np.array(rest[:2]) - _known(chord_rad)).repeat(2, axis=0)
        force_n = _known(np.array(rest[2:])) / settings["wheel_radius_m"]
        work_j = wear_number_n(force_n, yaw_rad, *settings["contact_n"]) @ travel_m
        distance_m = np.full_like(work_j, travel_m.sum())
        return np.column_stack([distance_m, work_j, work_j * settings["tread_m_per_j"]])

    def _save(self) -> None:
        """A vehicle at rest writes nothing. What cannot be saved waits for the next try."""
        if self._writer and self._unsaved.any():
            try:
                self._trouble = self._writer.add(dict(zip(WHEELS, self._unsaved.tolist(), strict=True)))
                self._unsaved[:] = 0
            except InputError as error:
                self._trouble = str(error)


def _moving(time_s: Floats, speed_m_per_s: Floats) -> Floats:
    """Judge by the mean speed over 10 ms. In a shorter tick, one count of an encoder is a higher speed."""
    first = np.searchsorted(time_s, time_s - _REST_WINDOW_S)
    sums = np.append(0.0, np.cumsum(_known(speed_m_per_s)))
    means = (sums[1:] - sums[first]) / (np.arange(1, len(sums)) - first).clip(1)
    return np.where(abs(means) > _REST_M_PER_S, 1.0, 0.0)


def _known(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0.0)
