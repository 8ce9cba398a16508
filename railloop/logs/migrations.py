"""Brings what an earlier release logged up to date. No old rule is kept: such a log replays under today's."""

from typing import Any

from railloop.hal.plugins import (
    load_part,
)
from railloop.runtime.core.log_reader import Log


def controller_snapshot(log: Log, stored: Any) -> Any:
    """Return a logged snapshot as today's controller restores it."""
    if log.format_version > 1:
        return stored
    logic, supervisor, decisions = stored  # format 1 has lists of parts, with no names
    name_parts = load_part(log.header["loop"], "migrations")
    return {"logic": name_parts(logic), "supervisor": supervisor, "decisions": decisions}
