"""Each device's age, rate and problem."""

from collections import deque
from collections.abc import Collection, Mapping
from math import inf, isfinite

import numpy as np

from railloop.plugin.view import Columns, DeviceColumns
from railloop.runtime.core.control.json_socket import Message
from railloop.tools.pages.events import shortened

_RATE_FRAMES = 10
_SILENT_S = 0.25


def _problem(columns: DeviceColumns, values: Mapping[str, float], age_s: float) -> str:
    if age_s >= _SILENT_S:
        return "silent" if isfinite(age_s) else "no sample yet"
    if columns.reading and not isfinite(values[f"measured_{columns.reading}"]):
        return columns.invalid
    return next((meaning for flag, meaning in columns.flags if values[f"measured_{flag}"] == 1), "")


class Health:
    """Tracks each device's newest sample and its sample rate over the last frames."""

    def __init__(self, devices: Mapping[str, DeviceColumns], real: Collection[str]) -> None:
        self._devices, self._real = devices, real
        self._newest_s, self._fresh = dict.fromkeys(devices, -inf), dict.fromkeys(devices, 0)
        self._totals: deque[tuple[float, dict[str, int]]] = deque(maxlen=_RATE_FRAMES + 1)

    def take(self, ticks: Columns, samples: Mapping[str, int]) -> None:
        """Count samples: by the driver's own count in `samples`, or else by new time stamps."""
        for name, columns in self._devices.items():
            stamps_s = np.append(self._newest_s[name], ticks[f"measured_{columns.stamp}"])
            self._fresh[name] += int((stamps_s[1:] > stamps_s[:-1]).sum())
            self._newest_s[name] = float(stamps_s[-1])
        counted = {name: count for name, count in samples.items() if count}
        self._totals.append((float(ticks["clock_s"][-1]), self._fresh | counted))

    def rows(self, values: Mapping[str, float], problems: Mapping[str, str]) -> list[Message]:
        """Return a row for each device. A driver's message in `problems` has priority."""
        if not self._totals:
            return []
        (since_s, before), (now_s, total) = self._totals[0], self._totals[-1]
        return [
            {
                "name": name,
                "real": name in self._real,
                "age_s": (age_s := max(0.0, now_s - self._newest_s[name])),
                "rate_hz": (total[name] - before[name]) / (now_s - since_s) if now_s > since_s else None,
                "problem": shortened(problems.get(name) or _problem(columns, values, age_s)),
            }
            for name, columns in self._devices.items()
        ]
