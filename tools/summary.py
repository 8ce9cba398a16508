"""A run's result, for people."""

from collections.abc import Iterator
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from railloop.config import Config
from railloop.loops import kit_of
from railloop.systemd.realtime import describe
from railloop.tools.adhesion_text import adhesion_line
from railloop.tools.text import figure, printable

_STYLES = {"warning": "bold yellow", "bad": "red"}


def print_summary(summary: dict[str, Any], config: Config) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    kit = kit_of(config)
    facts = f"{summary['ticks']} ticks, policy {summary['policy']}, engine {summary['engine']}"
    headline = f"{verdict(summary)}: {facts}"
    console.print(
        printable(headline), style="bold green" if summary["outcome"] == "completed" else "bold red"
    )

    paper = kit.paper
    table = Table("", box=box.SIMPLE)
    for title in ("this run", "paper")[: 2 if paper else 1]:
        table.add_column(title, justify="right")
    for name, label in kit.metrics.items():
        value = summary["metrics"].get(name)
        table.add_row(
            label,
            "-" if value is None else figure(value),
            *([str(paper.get(name, ""))] if paper else []),
        )
    console.print(table)
    console.print("\n".join(kit.notes))

    timing = summary["timing"]
    latency = timing["latency_us"]
    pace = f"{timing['real_time_factor']:.2f}x real time, " if timing["real_time_factor"] else ""
    overrides = ", ".join(
        f"{rule} ({ticks} tick{'s' * (ticks != 1)})" for rule, ticks in summary["overrides"].items()
    )
    console.print(
        f"\nLatency    {latency['p50']:.0f} µs median, {latency['p99']:.0f} at 99%, "
        f"{latency['max']:.0f} worst\n"
        f"Pace       {pace}{timing['overruns']} ticks missed\n"
        f"Overrides  {printable(overrides) or 'none'}\n"
        f"Log        {printable(summary['log'] or 'none')}"
    )
    if adhesion := summary.get("monitors", {}).get("adhesion"):
        console.print(printable(f"Adhesion   {adhesion_line(adhesion)}"))
    if wear := summary.get("monitors", {}).get("wear"):
        console.print(printable(f"Wear       {wear_line(wear)}"))
    if "realtime" in summary:
        console.print(f"Scheduling {describe(summary['realtime'])}")
    for tone, remark in remarks(summary, config):
        console.print(printable(remark), style=_STYLES[tone])


def verdict(summary: dict[str, Any]) -> str:
    if "reason" in summary:
        return f"Safe stop ({summary['reason']})"
    return "Completed" if summary["outcome"] == "completed" else "End not logged"


def remarks(summary: dict[str, Any], config: Config) -> Iterator[tuple[str, str]]:
    """Yield what went wrong, each with its tone: warning or bad."""
    if "fallback" in summary:
        law = kit_of(config).fallback
        yield "warning", f"The policy was dismissed, and {law} took over ({summary['fallback']})."
    if harm := kit_of(config).harm(summary["metrics"]):
        yield "bad", harm
    if "cut_off" in summary:
        cause = "was cut off" if summary["cut_off"] else f"goes on in {summary['next_part']}"
        yield "bad", f"The log {cause}. These figures are rebuilt from its ticks."
    for problem in summary.get("device_problems", ()):
        yield "bad", problem
    if "log_error" in summary:
        yield "bad", f"The log is incomplete: {summary['log_error']}"
    if config.expect.model_fields_set:
        for line in summary["unmet"]:
            yield "bad", f"Not as expected: {line}"


def wear_line(found: dict[str, Any]) -> str:
    if "failure" in found:
        return f"not counted: {found['failure']}"
    wheel, most = max(found["wheels"].items(), key=lambda item: item[1]["friction_work_j"])
    kept = found.get("trouble") or (found["record"] and f"added to {found['record']}")
    line = f"about {most['friction_work_j']:.2g} J of friction work in {most['distance_m']:.1f} m"
    return f"{line}, at the worst wheel ({wheel}){f'; {kept}' if kept else ''}"
