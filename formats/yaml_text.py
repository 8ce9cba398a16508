"""YAML as users expect it: `1e-3` is a number, `010` is ten, and a repeated key is an error."""

import re
from typing import Any

import yaml

from railloop.hal.errors import InputError

MAX_BYTES = 1 << 20
MAX_DEPTH = 20
MAX_VALUES = 200_000  # counted after aliases are expanded

_INTEGER = re.compile(r"^[-+]?(0x[0-9a-fA-F]{1,32}|[0-9][0-9_]{0,63})$")
_NUMBER = re.compile(
    r"^[-+]?(([0-9][0-9_]*\.?[0-9_]*|\.[0-9]+)([eE][-+]?[0-9]+)?|\.(inf|Inf|INF|nan|NaN|NAN))$"
)
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, form) for tag, form in resolvers if tag.removeprefix(_TAG) in ("bool", "null", "merge")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, text: bytes | str) -> None:
        super().__init__(text)
        self._depth = self._values = 0
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark = self.peek_event().start_mark  # type: ignore[no-untyped-call]
        is_alias, before = self.check_event(yaml.AliasEvent), self._values
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested deeper than {MAX_DEPTH} levels", problem_mark=mark)
        node = super().compose_node(parent, index)
        self._depth -= 1
        # An alias with no size yet points at a value that contains it.
        self._values += self._sizes.get(id(node), MAX_VALUES) if is_alias else 1
        if self._values > MAX_VALUES:
            raise yaml.MarkedYAMLError(problem=f"more than {MAX_VALUES:,} values", problem_mark=mark)
        if not is_alias:
            self._sizes[id(node)] = self._values - before
            if isinstance(node, yaml.MappingNode):
                _refuse_repeats(node)
        return node

    def construct_integer(self, node: yaml.ScalarNode) -> int:
        return int(node.value.replace("_", ""), 16 if "x" in node.value else 10)


_Loader.add_implicit_resolver(f"{_TAG}int", _INTEGER, list("-+0123456789"))
_Loader.add_implicit_resolver(f"{_TAG}float", _NUMBER, list("-+0123456789."))
_Loader.add_constructor(f"{_TAG}int", _Loader.construct_integer)


def _refuse_repeats(node: yaml.MappingNode) -> None:
    lines: dict[str, int] = {}
    for key, _ in node.value:
        if (name := str(key.value)) in lines:
            problem = f"the key {name} is repeated (first on line {lines[name]}); keep one"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        lines[name] = key.start_mark.line + 1


def parse_yaml(text: bytes | str, source: str) -> Any:
    if len(text) > MAX_BYTES:
        raise InputError(
            f"{source}: larger than {MAX_BYTES >> 20} MB, the limit for a config. Is it the right file?"
        )
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = " ".join(filter(None, (error.context, error.problem)))
        remedy = "Correct the YAML there. Indent with plain spaces, not tabs or no-break spaces."
        mark = error.problem_mark
        seen = (mark.buffer or "").splitlines()[: mark.line + 1] if mark else []
        if odd := [number for number, each in enumerate(seen, 1) if "\xa0" in each.partition("#")[0]]:
            remedy = f"Line {odd[-1]} has a no-break space. Type a plain space there."
        raise InputError(f"{source}{line}: {cause}. {remedy}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not a text file in UTF-8. Save it as UTF-8 YAML.") from error
    except (ValueError, KeyError, AttributeError) as error:  # from a tag such as !!int on a word
        raise InputError(f"{source}: a value does not fit its !! tag. Remove the tag.") from error
