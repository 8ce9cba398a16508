"""The machines that policies are loaded for. A loop's module is imported only when it is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING

from railloop.hal.names import LOOPS
from railloop.policies.naming import looks_like_a_path

if TYPE_CHECKING:
    from railloop.policies.target import PolicyTarget


def target_class(loop: str) -> "type[PolicyTarget]":
    found: type[PolicyTarget] = getattr(
        import_module(f"railloop.policies.{loop}.target"), f"{loop.title()}Target"
    )
    return found


def loop_that_ships(name: str) -> str | None:
    """Shipped names are unique across loops, and none looks like a path."""
    if looks_like_a_path(name):
        return None
    return next((loop for loop in LOOPS if name in target_class(loop).names()), None)
