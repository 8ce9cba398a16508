"""railloop schema: the settings models as a JSON Schema of what users write, before any layers are merged."""

from math import isfinite
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, NoDefault

from railloop.config.drivers import Simulated, driver_models
from railloop.config.model import is_section
from railloop.config_file import presets
from railloop.hal.plugins import DEFAULT_LOOP, every_part, loop_spec
from railloop.plugin.registry import config_model
from railloop.runtime.core.script import STOPS, scripted_commands

Schema = dict[str, Any]

_DRAFT = "http://json-schema.org/draft-07/schema#"  # the one that every editor reads
_VEHICLE_FILE = {"type": "string", "description": "a file whose `vehicle` section is taken"}


def config_schema(loop: str | None = None) -> Schema:
    """With no loop, a config may be of any."""
    if loop is None:
        every = [_as_written(name) for name, _ in every_part("config")]
        return {"$schema": _DRAFT, "title": "railloop config", "anyOf": every}
    return {"$schema": _DRAFT, **_as_written(loop)}


def loop_schema(loop: str) -> Schema:
    """Return the schema of a loop's config model, with the keys that its commands add to `orders`."""
    schema, commands = model_schema(config_model(loop)), scripted_commands(loop)
    schema["properties"]["loop"]["const"] = loop
    order = schema["properties"]["orders"]["items"]
    order["additionalProperties"] = False
    order["properties"]["kind"]["enum"] = [*STOPS, *commands]
    for command in commands.values():
        bounds = {"minimum": command.low, "maximum": command.high}
        default = "" if command.default is None else f"; by default {command.default:g}"
        order["properties"][command.key] = {
            "type": "integer" if command.whole else "number",
            "description": f"for the kind {command.name}{default}",
            **{name: bound for name, bound in bounds.items() if isfinite(bound)},
        }
    return schema


def model_schema(model: type[BaseModel]) -> Schema:
    """Return one model's keys with their defaults, and every section in place of its reference."""
    schema = model.model_json_schema(schema_generator=_WithEveryDefault)
    inlined: Schema = _inlined(schema, schema.pop("$defs", {}))
    return inlined


class _WithEveryDefault(GenerateJsonSchema):
    def get_default_value(self, schema: Any) -> Any:
        if "default_factory" not in schema:
            return super().get_default_value(schema)
        made = NoDefault if schema.get("default_factory_takes_data") else schema["default_factory"]()
        return NoDefault if isinstance(made, BaseModel) else made  # a section's keys have their own

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _inlined(node: Any, definitions: Schema) -> Any:
    if isinstance(node, list):
        return [_inlined(each, definitions) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]] | node
    return {key: _inlined(value, definitions) for key, value in node.items() if key != "$ref"}


def _partial(node: Any) -> Any:
    """Make a section's keys optional, as an extended file may hold them. A list's items keep theirs."""
    if isinstance(node, list):
        return [_partial(each) for each in node]
    if not isinstance(node, dict) or node.get("type") == "array":
        return node
    return {key: _partial(value) for key, value in node.items() if key != "required"}


def _as_written(loop: str) -> Schema:
    model = config_model(loop)
    schema = loop_schema(loop)
    keys = schema["properties"]
    keys["devices"]["additionalProperties"] = {"anyOf": _drivers()}
    for name, field in model.model_fields.items():
        if not is_section(field):
            continue
        section = keys[name]
        forms = section.pop("anyOf", [section])
        if name in model.vehicle_keys:
            forms = [form | {"properties": form["properties"] | {"extends": _VEHICLE_FILE}} for form in forms]
            forms.append(_VEHICLE_FILE)
        keys[name] = {"description": field.description or name, "anyOf": [*forms, {"type": "null"}]}
    own = [name for name, path in presets().items() if path.parent.parent == loop_spec(loop).folder]
    keys["extends"] = {
        "description": "a preset or a file, whose keys this one changes",
        "type": "string",
        "examples": own,
        "not": {"enum": [name for name in presets() if name not in own]},
    }
    written: Schema = _partial(schema) | {"title": f"railloop {loop} config"}
    if loop != DEFAULT_LOOP:
        written["anyOf"] = [{"required": ["loop"]}, {"required": ["extends"]}]
    return written


def _drivers() -> list[Schema]:
    schemas = [model_schema(Simulated) | {"additionalProperties": True}]  # a real one's keys may stay
    for name, model in driver_models().items():
        schemas.append(schema := model_schema(model))
        schema["properties"]["driver"] = {"const": name, "description": "which driver"}
    return schemas
