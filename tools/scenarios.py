"""railloop scenarios."""

from collections.abc import Sequence
from pathlib import Path

from railloop.config_changes import parse_changes
from railloop.runtime.core.log_format import to_json
from railloop.scenarios import junit_xml, try_scenario
from railloop.tools.common.outputs import check_output, write_output
from railloop.tools.common.text import printable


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
            failure = f": {outcome.failure}" if outcome.failure else ""
            print(printable(f"{verdict:6}{outcome.error or source + failure}"), flush=True)
    if junit:
        write_output(junit, junit_xml(outcomes), replace=replace)
    passed = sum(not (outcome.error or outcome.failure) for outcome in outcomes)
    if as_json:
        print(to_json({"passed": passed, "scenarios": [outcome._asdict() for outcome in outcomes]}))
    else:
        print(f"{passed} passed, {len(outcomes) - passed} failed")
    return 2 if any(outcome.error for outcome in outcomes) else int(passed < len(outcomes))
