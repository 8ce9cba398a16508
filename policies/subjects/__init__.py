"""The machines that policies are loaded for. A loop's module is imported only when it is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from railloop.policies.subjects.subject import Subject

_CLASSES = {"steering": "SteeringSubject", "hydraulic": "HydraulicSubject", "maglev": "MaglevSubject"}
LOOPS = tuple(_CLASSES)


def subject_class(loop: str) -> "type[Subject]":
    found: type[Subject] = getattr(import_module(f"{__name__}.{loop}"), _CLASSES[loop])
    return found


def loop_that_ships(name: str) -> str | None:
    """Shipped names are unique across loops, and none looks like a path."""
    if "." in name or "/" in name:
        return None
    return next((loop for loop in LOOPS if name in subject_class(loop).names()), None)
