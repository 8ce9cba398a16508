"""The picture of `railloop wear`: the most urgent wheels' readings, and their way to the first limit."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from railloop.calibration.wear.depot import Depot
from railloop.calibration.wear.gauge_history import History
from railloop.models.wear import DIMENSIONS
from railloop.tools.common.plots import MAX_PANELS, save_figure
from railloop.tools.common.text import one_line


def draw(
    path: Path,
    results: Sequence[Mapping[str, Any]],
    wheels: Mapping[str, History],
    depot: Depot,
    *,
    replace: bool,
) -> None:
    shown = results[:MAX_PANELS]
    columns = int(len(shown) ** 0.5 + 0.3)
    rows = -(-len(shown) // columns)
    figure = Figure(figsize=(max(5 * columns, 7), 3 * rows + 0.8), dpi=100, layout="constrained")
    for index, result in enumerate(shown, 1):
        _draw_wheel(figure.add_subplot(rows, columns, index), result, wheels[result["wheel"]], depot)
    labelled = {each.get_label(): each for axes in figure.axes for each in (*axes.lines, *axes.patches)}
    handles = [each for label, each in labelled.items() if not str(label).startswith("_")]
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False, fontsize="small")
    if len(shown) < len(results):
        figure.suptitle(f"The {len(shown)} most urgent of {len(results):,} wheels")
    save_figure(path, figure, replace=replace)


def _draw_wheel(axes: Any, result: Mapping[str, Any], wheel: History, depot: Depot) -> None:
    room_m, dimensions = depot.wheel.room_m, result["dimensions"]
    places = (np.array([step.at_m for step in wheel.steps]) - wheel.steps[-1].at_m) / 1e6
    used = 100 * np.array([step.loss_m for step in wheel.steps], float) / room_m
    low, ahead, high = (result[f"remaining{part}_km"] / 1e3 for part in ("_low", "", "_high"))
    now_m = depot.wheel.loss_m([dimensions.get(name, {}).get("now_mm", np.nan) for name in DIMENSIONS])
    for at, name in enumerate(DIMENSIONS):
        if name in dimensions:
            axes.plot(places, used[:, at], "o", color=f"C{at}", markersize=3, label=name.replace("_", " "))
            line_m = now_m[at] + np.array([0, ahead]) * dimensions[name]["mm_per_1000_km"] / 1e3
            axes.plot([0, ahead], 100 * line_m / room_m[at], "--", color=f"C{at}", linewidth=1.2)
    for place in places[[step.starts_life for step in wheel.steps]]:
        axes.axvline(place, color="0.5", linestyle=":", label="reprofiled")
    axes.axhline(100, color="C3", linewidth=1)
    axes.axvspan(low, high, color="C3", alpha=0.12, label=f"first limit, {depot.confidence:.0%} interval")
    verdict = "past its limit" if result["past_limit"] else f"{result['advice']}, {ahead * 1e3:,.0f} km left"
    axes.set_title(f"{one_line(wheel.name[:30])}: {verdict}", loc="left", parse_math=False)
    axes.set(xlabel="1000 km from the last entry", ylabel="wear, % of the limit")
    axes.grid(alpha=0.3)
