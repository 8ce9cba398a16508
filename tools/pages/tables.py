"""A report's tables. A cell is a text, a number or nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any, NamedTuple

from railloop.config.model import Expectations
from railloop.plugin.factory import LoopFactory
from railloop.plugin.view import view_of
from railloop.tools.pages.trace import Trace

Cell = str | float | None


@dataclass
class ReportRun:
    """A run on the page. Repeats share their `group`."""

    name: str
    group: str
    summary: dict[str, Any]
    factory: LoopFactory[Any]
    trace: Trace
    origin_s: float  # the log's time at 0 on the page

    def found(self, monitor: str) -> dict[str, Any]:
        return dict(self.summary.get("monitors", {}).get(monitor) or {})


class Table(NamedTuple):
    """A titled table on the report's page."""

    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    decimals: int | None = None  # by default three or four digits

    @property
    def numeric(self) -> list[bool]:
        return [not any(isinstance(row[at], str) for row in self.rows) for at in range(len(self.head))]


def _by_run(
    title: str, head: Sequence[str], runs: Sequence[ReportRun], rows: Sequence[Sequence[Any]]
) -> Table:
    """Each row begins with its run's name, which a page of one run leaves out."""
    skipped = int(len(runs) == 1)
    return Table(title, ["run", *head][skipped:], [row[skipped:] for row in rows])


def _by_column(title: str, columns: Sequence[tuple[str, Any]]) -> Table:
    return Table(
        title, [head for head, _ in columns], list(zip(*(cells for _, cells in columns), strict=True))
    )


def groups_of(runs: Sequence[ReportRun]) -> dict[str, list[ReportRun]]:
    return {
        name: [run for run in runs if run.group == name] for name in dict.fromkeys(run.group for run in runs)
    }


def _metric_columns(runs: Sequence[ReportRun], keys: Sequence[str]) -> Iterator[tuple[str, list[Cell]]]:
    """A mean is given only where every repeat has the metric: one that stopped early may lack the worst."""
    for name, repeats in groups_of(runs).items():
        rows = [[run.summary["metrics"].get(key) for run in repeats] for key in keys]
        if len(repeats) == 1:
            yield name if len(runs) > 1 else "this run", [row[0] for row in rows]
            continue
        for title, figure in ((f"mean of {len(repeats)}", fmean), ("s.d.", stdev)):
            yield f"{name}, {title}", [None if None in row else figure(row) for row in rows]


def _shared(title: str, runs: Sequence[ReportRun], figures: Sequence[Mapping[str, float]]) -> dict[str, Any]:
    """Return each distinct set of figures by its title, which names its runs unless all share it."""
    owners = (
        dict.fromkeys(run.group for run, its in zip(runs, figures, strict=True) if its == each)
        for each in figures
    )
    return {
        title if figures.count(each) == len(runs) else f"{title}, for {' and '.join(names)}": each
        for each, names in zip(figures, owners, strict=True)
        if each
    }


def metrics_table(runs: Sequence[ReportRun]) -> Table:
    limits = [
        run.factory.config.expect.model_dump(exclude=set(Expectations.model_fields), exclude_none=True)
        for run in runs
    ]
    labels = {**runs[0].factory.metrics}
    labels |= {key: key for each in limits for key in each if key not in labels}
    beside = _shared("paper", runs, [run.factory.paper for run in runs]) | _shared(
        "expected at most", runs, limits
    )
    columns = [
        ("metric", list(labels.values())),
        *_metric_columns(runs, list(labels)),
        *((title, [figures.get(key) for key in labels]) for title, figures in beside.items()),
    ]
    return _by_column("Metrics", columns)


def repeats_table(runs: Sequence[ReportRun]) -> Table:
    labels = runs[0].factory.metrics
    rows = [[run.name, *map(run.summary["metrics"].get, labels)] for run in runs]
    return Table(
        "Metrics of each run", ["run", *labels.values()], rows if len(groups_of(runs)) < len(runs) else []
    )


def episodes_table(runs: Sequence[ReportRun]) -> Table:
    """It has no rows unless the loop's view names a metric that each episode has."""
    if not (metric := view_of(runs[0].factory.config).episode_metric):
        return Table("", [], [])
    names = (key for run in runs for key in run.summary["metrics"])
    keys = [key for key in dict.fromkeys(names) if key.startswith(f"{metric.episode}_")]
    columns = [(metric.episode, list(range(1, len(keys) + 1))), *_metric_columns(runs, keys)]
    return _by_column(metric.title, columns)


def events_table(runs: Sequence[ReportRun]) -> Table:
    placed = runs[0].trace.place_at(0.0) is not None
    rows = [
        [
            run.name,
            round(each.time_s - run.origin_s, 2),
            *([round(run.trace.place_at(each.time_s) or 0.0, 2)] if placed else []),
            each.what,
            each.detail,
        ]
        for run in runs
        for each in run.trace.events
    ]
    return _by_run(
        "Events", ["time, s", *(["at, m"] if placed else []), "event", "detail"], runs, rows
    )._replace(decimals=2)


def overrides_table(runs: Sequence[ReportRun]) -> Table:
    rows = [[run.name, *each] for run in runs for each in run.summary["overrides"].items()]
    return _by_run("Overrides", ["rule", "ticks"], runs, rows)


def timing_table(runs: Sequence[ReportRun]) -> Table:
    rows = [
        [run.name, key.removesuffix("_us").replace("_", " "), each["p50"], each["p99"], each["max"]]
        for run in runs
        for key, each in run.summary["timing"].items()
        if key.endswith("_us") and each["max"]
    ]
    return _by_run("Timing, µs", ["", "median", "99%", "worst"], runs, rows)._replace(decimals=0)


def adhesion_table(runs: Sequence[ReportRun]) -> Table:
    max_rows = max(5, 400 // len(runs))
    rows = [
        [run.name, *(each[key] for key in ("level", "probability", "from_m", "to_m")), each["reason"] or ""]
        for run in runs
        for each in run.found("adhesion").get("stretches", ())[-max_rows:]
    ]
    return _by_run("Adhesion", ["level", "probability", "from, m", "to, m", "note"], runs, rows)


def wear_table(runs: Sequence[ReportRun]) -> Table:
    rows = [
        [
            run.name,
            wheel.replace("_", " "),
            each["distance_m"],
            each["friction_work_j"],
            each["tread_wear_m"] * 1e9,
        ]
        for run in runs
        for wheel, each in run.found("wear").get("wheels", {}).items()
    ]
    return _by_run("Wear, estimated", ["wheel", "distance, m", "friction work, J", "tread, nm"], runs, rows)
