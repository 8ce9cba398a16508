"""What was asked of `railloop wear`."""

from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from railloop.calibration.wear.gauge_file import same_name
from railloop.hal.errors import InputError


class Request(NamedTuple):
    """The options of `railloop wear`."""

    config: str | None = None
    changes: Sequence[str] = ()
    duty: Mapping[str, float] = {}
    advisor: str | None = None
    models: Path | None = None
    dates: str | None = None
    reprofiled: Sequence[str] = ()
    at: str | None = None
    plot: Path | None = None
    replace: bool = False

    def reprofiled_among(self, wheels: Collection[str], path: Path) -> list[str]:
        """Return the wheels named by --reprofiled, as the file spells them."""
        known = {same_name(wheel): wheel for wheel in wheels}
        for name in self.reprofiled:
            if same_name(name) not in known:
                close = ", ".join(known[each] for each in get_close_matches(same_name(name), known, 4, 0))
                raise InputError(f"--reprofiled {name}: {path} has no such wheel. The nearest are {close}.")
        return list(dict.fromkeys(known[same_name(name)] for name in self.reprofiled))
