"""The machines that policies are loaded for. A loop's module is imported only when it is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING

from railloop.hal.names import LOOPS
from railloop.policies.naming import looks_like_a_path

if TYPE_CHECKING:
    from railloop.policies.subjects.subject import Subject


def subject_class(loop: str) -> "type[Subject]":
    found: type[Subject] = getattr(import_module(f"{__name__}.{loop}"), f"{loop.title()}Subject")
    return found


def loop_that_ships(name: str) -> str | None:
    """Shipped names are unique across loops, and none looks like a path."""
    if looks_like_a_path(name):
        return None
    return next((loop for loop in LOOPS if name in subject_class(loop).names()), None)
