"""railloop check."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from railloop.checks.all import check
from railloop.config.changes import parse_changes
from railloop.config_file import load_config
from railloop.runtime.core.clocks import MonotonicClock
from railloop.runtime.core.log.layout import to_json
from railloop.tools.common.text import printable

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "bold red"}


def check_command(source: str, assignments: Sequence[str], only: Sequence[str], *, as_json: bool) -> int:
    config = load_config(source, parse_changes(assignments))
    console, findings = Console(soft_wrap=True, quiet=as_json), []
    for subject, verdict, text in check(config, MonotonicClock(), only):
        findings.append({"subject": subject, "verdict": verdict, "text": text})
        console.print(Text.assemble((f"{verdict:5}", _COLOURS[verdict]), f"{subject:20} {printable(text)}"))
    passed = all(finding["verdict"] != "fail" for finding in findings)
    if as_json:
        print(to_json({"passed": passed, "findings": findings}))
    return 0 if passed else 1
