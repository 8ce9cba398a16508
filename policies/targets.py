"""Finds each loop's `PolicyTarget`."""

from typing import TYPE_CHECKING

from railloop.hal.plugins import every_part, load_part
from railloop.policies.naming import looks_like_a_path

if TYPE_CHECKING:
    from railloop.policies.target import PolicyTarget


def target_class(loop: str) -> "type[PolicyTarget]":
    found: type[PolicyTarget] = load_part(loop, "policy_target")
    return found


def loop_that_ships(name: str) -> str | None:
    """Return the first loop that has a law or network of this name. No such name looks like a path."""
    if looks_like_a_path(name):
        return None
    return next((loop for loop, target in every_part("policy_target") if name in target.names()), None)
