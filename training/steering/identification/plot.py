"""Measured against simulated motion, in the data that was held out of the fit."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from railloop.models.steering.devices import AXLES
from railloop.training.steering.identification.recording import TICK_S
from railloop.training.steering.identification.twin import CHANNELS, HeldOut, Twin, fit_percent

_LABELS = ("offset, mm", "yaw, mrad", "spin, mrad/s")


def draw(twin: Twin) -> Figure:
    """Show the stretch with the most wheel spin at rest, and the one with the most while moving."""
    ranked = sorted(twin.held_out, key=lambda each: np.nansum(each.measured[..., 2] ** 2))
    shown = sorted({each.stretch.at_rest: each for each in ranked}.items(), reverse=True)
    figure = Figure(figsize=(1 + 7.5 * len(shown), 8), dpi=110, layout="constrained")
    grid = figure.subplots(len(CHANNELS), 2 * len(shown), squeeze=False, sharex="col")
    for column, panels in enumerate(grid.T):
        _draw_axle(panels, shown[column // 2][1], column % 2)
    for axes, label in zip(grid[:, 0], _LABELS, strict=True):
        axes.set_ylabel(label)
    figure.legend(handles=grid[0, 0].lines, loc="outside upper right", ncols=3, frameon=False)
    note = "This data was not fitted. Each line is simulated from the torques alone. A fit counts both axles."
    figure.supxlabel(note, fontsize="small")
    return figure


def _draw_axle(panels: Any, part: HeldOut, axle: int) -> None:
    stretch, *traces = part
    times_s = stretch.start_s + TICK_S * (stretch.fitted_ticks + np.arange(len(part.measured)))
    after, before = fit_percent([part], "fitted"), fit_percent([part], "configured")
    for channel, (axes, name) in enumerate(zip(panels, CHANNELS, strict=True)):
        measured, fitted, configured = (1e3 * trace[:, axle, channel] for trace in traces)
        axes.plot(times_s, measured, ".", color="0.3", markersize=3, label="measured")
        axes.plot(times_s, fitted, "C1", linewidth=1.2, label="the twin")
        # As an artist, it does not affect the axis limits, which a poor model would stretch.
        axes.add_artist(Line2D(times_s, configured, color="C0", linewidth=0.7, label="before the fit"))
        axes.grid(alpha=0.3)
        if name in after and not axle:
            axes.set_title(f"fit {after[name]:.0f}%, before {before[name]:.0f}%", loc="right", size="small")
    panels[0].set_title(f"{AXLES[axle]}, {'at rest' if stretch.at_rest else 'moving'}", loc="left")
    panels[-1].set_xlabel(f"time in {stretch.log.name[-30:]}, s", parse_math=False)
