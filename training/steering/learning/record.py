"""A training run's budget, learning curve and best policy."""

import csv
import io
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from railloop.formats.files import atomic_file, write_atomically
from railloop.training.dense import Layers

Row = dict[str, Any]
_PANELS = {
    "score": "mean reward of a tick",
    "completed_episodes": "training episodes completed",
    "straight_max_y_mm": "offset on straights, mm",
    "curve_max_y_mm": "offset in curves, mm",
}


@dataclass
class Record:
    """A job's counts, learning curve and best policy so far."""

    folder: Path
    minutes: float | None
    max_steps: int | None
    on_progress: Callable[["Record"], None] = lambda record: None
    counts: dict[str, int] = field(
        default_factory=lambda: dict.fromkeys(
            ("steps", "updates", "episodes", "completed_episodes", "lost_actors"), 0
        )
    )
    curve: list[Row] = field(default_factory=list)
    best: Layers = field(default_factory=list)
    _origin_s: float = field(default_factory=time.monotonic)

    @property
    def time_s(self) -> float:
        return time.monotonic() - self._origin_s

    @property
    def budget_share(self) -> float:
        of_time = self.time_s / (60 * self.minutes) if self.minutes else 0.0
        return max(of_time, self.counts["steps"] / self.max_steps if self.max_steps else 0.0)

    @property
    def best_row(self) -> Row:
        """A policy that finishes more episodes beats any that finishes fewer. Of equals, the first."""
        return max(self.curve, key=lambda row: (row["completed_share"], row["score"]))

    def set_clock(self, time_s: float) -> None:
        self._origin_s = time.monotonic() - time_s

    def now(self) -> Row:
        return {"time_s": round(self.time_s, 1), **self.counts}

    def add(self, moment: Row, evaluation: Mapping[str, float | None], policy: Layers) -> None:
        self.curve.append(row := moment | dict(evaluation))
        if self.best_row is row:
            self.best = policy
        table = csv.DictWriter(text := io.StringIO(), list(row))
        table.writeheader()
        table.writerows(self.curve)
        write_atomically(self.folder / "curve.csv", text.getvalue().encode(), replace=True)

    def plot(self) -> None:
        from matplotlib.figure import Figure

        figure = Figure((9, 6), layout="constrained")
        for axes, (key, label) in zip(figure.subplots(2, 2).flat, _PANELS.items(), strict=True):
            rows = [row for row in self.curve if row[key] is not None]
            axes.plot([row["time_s"] / 60 for row in rows], [row[key] for row in rows], ".-")
            axes.axvline(self.best_row["time_s"] / 60, color="grey", linestyle=":", label="kept")
            axes.set(xlabel="minutes", ylabel=label)
        figure.axes[0].legend()
        with atomic_file(self.folder / "curve.png", replace=True) as file:
            figure.savefig(file, format="png")
