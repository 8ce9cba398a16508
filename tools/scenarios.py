"""railloop scenarios."""

from collections.abc import Sequence
from pathlib import Path

from railloop.config_changes import parse_changes
from railloop.hal.errors import InputError
from railloop.models.files import write_atomically
from railloop.runtime.core.log_format import to_json
from railloop.scenarios import junit_xml, try_scenario
from railloop.tools.text import printable


def scenarios_command(
    sources: Sequence[str], assignments: Sequence[str], junit: Path | None, *, replace: bool, as_json: bool
) -> int:
    changes, outcomes = parse_changes(assignments), []
    if junit and junit.exists() and not replace:
        raise InputError(f"{junit} exists. Name another file with --junit, or replace it with --force.")
    if junit and not junit.parent.is_dir():
        raise InputError(f"{junit}: the folder {junit.parent} does not exist. Make it first.")
    for source in sources:
        outcomes.append(outcome := try_scenario(source, changes))
        if not as_json:
            verdict = "error" if outcome.error else "fail" if outcome.failure else "ok"
            failure = f": {outcome.failure}" if outcome.failure else ""
            print(printable(f"{verdict:6}{outcome.error or source + failure}"), flush=True)
    if junit:
        try:
            write_atomically(junit, junit_xml(outcomes), replace=replace)
        except OSError as error:
            raise InputError(f"{junit}: {error.strerror}. Name another file with --junit.") from error
    passed = sum(not (outcome.error or outcome.failure) for outcome in outcomes)
    if as_json:
        print(to_json({"passed": passed, "scenarios": [outcome._asdict() for outcome in outcomes]}))
    else:
        print(f"{passed} passed, {len(outcomes) - passed} failed")
    return 2 if any(outcome.error for outcome in outcomes) else int(passed < len(outcomes))
