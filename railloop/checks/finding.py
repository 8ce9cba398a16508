"""One line of a check."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """The result of one check."""

    subject: str
    verdict: Literal["ok", "warn", "fail"]
    text: str  # with the remedy, unless all is well
