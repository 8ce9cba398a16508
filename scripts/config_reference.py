"""Writes the configuration reference from the settings models: `make docs`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from railloop.config.drivers import driver_models
from railloop.tools.schema import Schema, loop_schema, model_schema

LOOPS = ("steering", "hydraulic", "maglev")
HEAD = """\
<!-- Written by `make docs` from the settings models. Change those, not this. -->
# Configuration reference

Every key of [a config](configuration.md): those that [loops share](#shared), each loop's own
([steering](#steering), [hydraulic](#hydraulic), [maglev](#maglev)), and each [driver's](#drivers).
`N` is a place in a list, and `NAME` a name. Where the default is none, the meaning says what applies.
The steering vehicle's defaults are those at 1:5; `railloop init steering-track1` prints those at full size.
"""
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
TYPES = {"boolean": "true or false", "integer": "whole", "number": "number", "string": "text"}
LONGEST_DEFAULT = 60


def forms(key: Schema) -> list[Schema]:
    return [form for form in key.get("anyOf", [key]) if form.get("type") != "null"]


def number(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:g}"


def values(form: Schema) -> str:
    if choices := form.get("enum", [form["const"]] if "const" in form else []):
        return ", ".join(f"`{choice}`" for choice in choices)
    if form["type"] == "array":
        least, most = form.get("minItems", 0), form.get("maxItems")
        count = f"{most} " if least == most else f"{least} to {most:,} " if most else ""
        return f"list of {count}" + (
            "items" if "properties" in form["items"] else f"({allowed(form['items'])})"
        )
    if form["type"] == "object":
        if form.get("additionalProperties") is True:
            return "any keys"
        return "keys below" if "properties" in form else f"by name ({allowed(form['additionalProperties'])})"
    if {"minimum", "maximum"} <= form.keys():
        bounds = [f"{number(form['minimum'])} to {number(form['maximum'])}"]
    else:
        bounds = [f"{sign} {number(form[name])}" for name, sign in BOUNDS.items() if name in form]
    return ", ".join(bounds if bounds and form["type"] == "number" else [TYPES[form["type"]], *bounds])


def allowed(key: Schema) -> str:
    return " or ".join(map(values, forms(key)))


def default(key: Schema, required: bool) -> str:
    if required or key.get("default") in (None, [], {}):
        return "required" if required else "none"
    if isinstance(key["default"], float):
        return f"`{number(key['default'])}`"
    text = yaml.safe_dump([key["default"]], default_flow_style=True, width=10**6).strip()[1:-1]
    return f"`{text}`" if len(text) <= LONGEST_DEFAULT else "see `railloop init`"


def rows(section: Schema, prefix: str = "") -> Iterator[str]:
    for name, key in section["properties"].items():
        if "properties" not in (form := forms(key)[0]):
            cells = default(key, name in section.get("required", ())), allowed(key), key["description"]
            yield f"| `{prefix}{name}` | " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
        yield from inner_rows(form, prefix + name)


def inner_rows(form: Schema, path: str) -> Iterator[str]:
    for inner, step in ((form, ""), (form.get("items"), "N."), (form.get("additionalProperties"), "NAME.")):
        if isinstance(inner, dict) and "properties" in inner:
            yield from rows(inner, f"{path}.{step}".lstrip("."))


def table(lines: Iterator[str]) -> str:
    return "\n".join(["| key | default | values | meaning |", "| --- | --- | --- | --- |", *lines, ""])


def chapter(title: str, keys: Schema, notes: dict[str, str]) -> Iterator[str]:
    """Plain keys come first, then each section with a heading of its own."""
    sections = {name: key for name, key in keys.items() if any(inner_rows(forms(key)[0], ""))}
    yield f"## {title}\n"
    yield table(rows({"properties": {name: key for name, key in keys.items() if name not in sections}}))
    for name, key in sections.items():
        yield f"### {title}: `{name}`\n"
        most = f" At most {key['maxItems']:,}." if "maxItems" in key else ""
        yield f"{key['description']}{most}{notes.get(name, '')}\n"
        if name not in ("plant", "devices"):
            yield from (table(inner_rows(form, "")) for form in forms(key))


def reference() -> str:
    loops: dict[str, Any] = {loop: loop_schema(loop)["properties"] for loop in LOOPS}
    shared, notes = {}, {}
    for name, key in loops[LOOPS[0]].items():
        if len(users := [loop for loop in LOOPS if loops[loop].get(name) == key]) > 1:
            shared[name] = key
            notes[name] = "" if len(users) == len(LOOPS) else f" For {' and '.join(users)}."
    notes["devices"] += " Each name has `driver: simulated`, or the keys of [a driver](#drivers)."
    parts = [HEAD, *chapter("Shared", shared, notes)]
    for loop, keys in loops.items():
        parts += chapter(loop.title(), {name: key for name, key in keys.items() if name not in shared}, {})
    parts.append("## Drivers\n")
    for name, model in driver_models().items():
        if model.__module__.startswith("railloop."):
            schema = model_schema(model)
            del schema["properties"]["driver"]
            parts += [f"### `{name}`\n", table(rows(schema))]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(reference(), encoding="utf-8")
