"""An evaluation's picture: a row for each config, and a colour for each policy."""

from itertools import zip_longest
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from railloop.training.evaluation.scores import Evaluation, Score

_MAX_DOTS = 500


def draw(evaluation: Evaluation) -> Figure:
    rows: dict[str, list[Score]] = {}
    for score in evaluation.scores:
        rows.setdefault(score.source, []).append(score)
    figure = Figure(figsize=(15, 0.6 + 2.7 * len(rows)), dpi=110, layout="constrained")
    grid = figure.subplots(len(rows), 5, squeeze=False, width_ratios=[3, 3, 1.2, 1.2, 1.2])
    specs = [scores[0].spec for scores in rows.values()]
    papers = [spec.paper().get(spec.paper_controller, {}) for spec in specs]
    for axes, scores, paper in zip(grid, rows.values(), papers, strict=True):
        _draw_traces(axes[:2], scores)
        for panel, metric in zip_longest(axes[2:], scores[0].spec.spreads):
            if metric:
                _draw_spread(panel, scores, metric, paper.get(metric))
            else:
                panel.set_axis_off()
    drawn = ". ".join(dict.fromkeys(score.spec.drawn for score in evaluation.scores))
    notes = f"{drawn}{evaluation.varied}. A dot is an episode, a cross one that failed and a bar the median."
    if shown := [spec.paper_controller for spec, paper in zip(specs, papers, strict=True) if paper]:
        notes += f" A dashed line is the paper's {shown[0]}.\n{evaluation.summary()['note']}"
    figure.supxlabel(notes, fontsize="small")
    return figure


def _draw_traces(panels: Any, scores: list[Score]) -> None:
    first, lines, labels = scores[0], [], []
    (left, right), (left_axes, right_axes) = first.spec.traces, panels
    for index, score in enumerate(scores):
        trace = score.outcomes[0].trace
        time_s, lefts, rights = np.reshape([] if trace is None else trace, (-1, 3)).T
        lines += left_axes.plot(time_s, left.factor * lefts, f"C{index}", linewidth=0.9)
        right_axes.plot(time_s, right.factor * rights, f"C{index}", linewidth=0.6, alpha=0.8)
        completed = sum(not outcome.failures for outcome in score.outcomes)
        labels.append(f"{score.policy}: {completed} of {len(score.outcomes)} completed")
    left_axes.set_title(f"{first.source}, seed {first.config.seed}", loc="left", parse_math=False)
    above = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0, "frameon": False}
    legend = right_axes.legend(lines, labels, ncols=2, fontsize="x-small", **above)
    for text in legend.get_texts():
        text.set_parse_math(False)
    for axes, figure in zip(panels, (left, right), strict=True):
        axes.set(xlabel="time, s", ylabel=figure.label)
        axes.grid(alpha=0.3)


def _draw_spread(axes: Any, scores: list[Score], metric: str, paper: float | None) -> None:
    for index, score in enumerate(scores):
        shown = [one for one in score.outcomes[:_MAX_DOTS] if one.metrics[metric] is not None]
        across = index + np.linspace(-0.25, 0.25, len(shown) + 2)[1:-1]
        values = np.array([one.metrics[metric] for one in shown])
        failed = np.array([bool(one.failures) for one in shown], bool)
        axes.plot(across[~failed], values[~failed], f"C{index}.", markersize=4, alpha=0.6)
        axes.plot(across[failed], values[failed], f"C{index}x", markersize=5)
        if shown:
            axes.hlines(np.median(score.values(metric)), index - 0.35, index + 0.35, "black", zorder=3)
    if paper is not None:
        axes.axhline(paper, color="0.4", linestyle="--", linewidth=1)
    axes.set(xticks=[], xlim=(-0.6, len(scores) - 0.4), ylabel=scores[0].spec.label(metric))
    axes.set_ylim(
        min([0, *(value for score in scores for value in score.values(metric))]), 1.1 * axes.get_ylim()[1]
    )
    axes.grid(alpha=0.3)
