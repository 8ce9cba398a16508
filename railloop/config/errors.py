"""Turns pydantic's findings into sentences that name the key and the remedy."""

import difflib
import re
import reprlib
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")


def inner_model(annotation: Any) -> type[BaseModel] | None:
    """Return the model in an annotation such as `Model`, `list[Model]` or `Model | None`."""
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(inner_model, get_args(annotation))), None)


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        if inner := inner_model(field.annotation):
            yield from _keys(inner, f"{prefix}{name}.")


def unknown_key(model: type[BaseModel], place: tuple[int | str, ...]) -> str:
    *parents, name = (part for part in place if isinstance(part, str))
    parents = parents[:1] if parents[:1] in (["buses"], ["couplers"]) else parents  # users name those
    if name.strip().isdigit():
        return "unknown key. If this is a decimal comma, write a point"
    by_section: dict[str, list[str]] = {}
    for key in _keys(model):
        section, _, last = key.rpartition(".")
        by_section.setdefault(section, []).append(last)
    here = by_section.get(".".join(parents), [])
    if homes := [section for section, names in by_section.items() if name in names]:
        return f"unknown key here. It belongs {f'under {homes[0]}' if homes[0] else 'at the top level'}"
    # A key is often written without its unit, so its first word stands for it too.
    spellings = {key.partition("_")[0]: key for key in reversed(here)} | {key: key for key in here}
    close = difflib.get_close_matches(name.lower(), spellings)
    close = [key for key in here if key.startswith(f"{name.lower()}_")] or [spellings[each] for each in close]
    return (
        f"unknown key. Did you mean {close[0]}?" if close else f"unknown key. Use one of: {', '.join(here)}"
    )


def explain(model: type[BaseModel], error: ErrorDetails) -> str:
    kind, value = error["type"], error["input"]
    if kind == "extra_forbidden":
        cause = unknown_key(model, error["loc"])
    elif kind == "invalid_key":
        cause = "a key must be a name. If this is a decimal comma, write a point"
    elif kind == "missing":
        cause = "missing. Add it"
    elif kind == "value_error":
        cause = str(error["ctx"]["error"])
    elif isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value):
        cause = f"{value} has a comma. Write a decimal point, and no thousands separator"
    elif kind in ("float_type", "int_type") and isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value):
        cause = f"should be a valid number, but is {reprlib.repr(value)}. Remove the quotes"
    else:
        wanted = (
            "should be a set of keys and values"
            if kind == "model_type"
            else error["msg"].removeprefix("Input ")
        )
        cause = f"{wanted}, but is {'empty' if value is None else reprlib.repr(value)}"
    key = ".".join(map(str, error["loc"]))
    return f"{key}{': ' if key else ''}{cause}{'' if cause.endswith('?') else '.'}"
