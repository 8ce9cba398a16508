"""The adhesion monitor. Every steering run has one, so it loads nothing until the probe first runs."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from railloop.models.kernel import Floats
from railloop.runtime.core.supervisor import Event
from railloop.runtime.monitors.monitor import Findings, Monitor

if TYPE_CHECKING:
    from railloop.runtime.monitors.adhesion.probe import ProbeReader
    from railloop.runtime.monitors.adhesion.windows import Tally


class AdhesionMonitor(Monitor):
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings

    def begin(self) -> None:
        self._at_work: tuple[ProbeReader, Tally] | None = None

    def take(self, ticks: Mapping[str, Floats]) -> Iterator[Event]:
        if not self._at_work and not (ticks["status_probe_tick"] >= 0).any():
            return
        from railloop.runtime.monitors.adhesion.probe import COLUMNS, ProbeReader
        from railloop.runtime.monitors.adhesion.windows import Tally

        reader, tally = self._at_work = self._at_work or (ProbeReader(self._settings), Tally())
        for window in reader.take(np.column_stack([ticks[name] for name in COLUMNS])):
            if not tally.last or tally.last.level != window.verdict.level:
                row = window.row()
                told = {
                    key: row[key]
                    for key in ("probability", "reason", "from_m", "to_m")
                    if row[key] is not None
                }
                yield {
                    "event": "adhesion",
                    "level": "info",
                    "time_s": row["to_s"],
                    "adhesion": row["level"],
                    **told,
                }
            tally.add(window)

    def findings(self) -> Findings:
        return self._at_work[1].findings() if self._at_work and self._at_work[1].last else {}
