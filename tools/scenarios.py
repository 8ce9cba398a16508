"""railloop scenarios."""

from collections.abc import Sequence
from pathlib import Path

from railloop.config.changes import parse_changes
from railloop.runtime.core.log.layout import to_json
from railloop.runtime.core.verdict import verdict_of
from railloop.scenarios import Outcome, junit_xml, try_scenario
from railloop.tools.common.outputs import check_output, write_output
from railloop.tools.common.text import printable


def _remark(outcome: Outcome) -> str:
    """Return why a scenario failed, or how it ended if that was not a plain success."""
    if outcome.failure or not outcome.summary:
        return f": {outcome.failure}"
    verdict = verdict_of(outcome.summary)
    return "" if verdict.tone == "good" else f": {'; '.join([verdict.headline, *verdict.permitted])}"


def scenarios_command(
    sources: Sequence[str], assignments: Sequence[str], junit: Path | None, *, replace: bool, as_json: bool
) -> int:
    changes, outcomes = parse_changes(assignments), []
    if junit:
        check_output(junit, replace=replace, inputs=list(map(Path, sources)))
    for source in sources:
        outcomes.append(outcome := try_scenario(source, changes))
        if not as_json:
            verdict = "error" if outcome.error else "fail" if outcome.failure else "ok"
            print(printable(f"{verdict:6}{outcome.error or source + _remark(outcome)}"), flush=True)
    if junit:
        write_output(junit, junit_xml(outcomes), replace=replace)
    passed = sum(not (outcome.error or outcome.failure) for outcome in outcomes)
    if as_json:
        print(to_json({"passed": passed, "scenarios": [outcome._asdict() for outcome in outcomes]}))
    else:
        print(f"{passed} passed, {len(outcomes) - passed} failed")
    return 2 if any(outcome.error for outcome in outcomes) else int(passed < len(outcomes))
