"""railloop policy info."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

from railloop.config_file import default_preset
from railloop.hal.errors import InputError
from railloop.hal.plugins import DEFAULT_LOOP
from railloop.policies.contract import Contract
from railloop.policies.graph import operator_of, opset_of, portability_problem
from railloop.policies.loading import is_network, load_policy, read_policy_file
from railloop.policies.networks import PolicyFile
from railloop.policies.target import shown
from railloop.policies.targets import loop_that_ships
from railloop.runtime.core.log.layout import to_json
from railloop.tools.common.text import command_line, one_line


def run_line(config: str, *options: object, assignments: Sequence[str] = ()) -> str:
    return command_line("run", *[config] * (config != default_preset()), *options, assignments=assignments)


def print_rows(rows: Iterable[tuple[str, str]]) -> None:
    for label, text in rows:
        print(one_line(f"{label:17} {text}"))


def machine_row(contract: Contract) -> tuple[str, str]:
    keys = dict(contract.vehicle or {}) | (contract.machine or {})
    text = ", ".join(f"{key} {shown(value)}" for key, value in keys.items())
    return "vehicle" if contract.vehicle else "machine", text or "any"


def network_file(name: str) -> PolicyFile:
    if not is_network(name):
        preset = default_preset(loop_that_ships(name) or DEFAULT_LOOP)
        raise InputError(
            f"{name} is not a network, so it has no contract or reference pairs. Give a policy file, "
            f"or try it with: {run_line(preset, '--fast', '--policy', name)}"
        )
    return read_policy_file(name)


def info_command(name: str, *, as_json: bool) -> None:
    file = network_file(name)
    contract, graph = file.contract, file.model.graph
    facts: dict[str, Any] = {
        "name": name,
        "engine": load_policy(name).engine,
        **contract.model_dump(exclude_none=True),
        "references": len(contract.references),
        "bytes": len(file.content),
        "sha256": hashlib.sha256(file.content).hexdigest(),
        "opset": opset_of(file.model),
        "weights": sum(prod(tensor.dims) for tensor in graph.initializer),
        "operators": dict(Counter(map(operator_of, graph.node))),
        "portability_problem": portability_problem(file.model),
    }
    if as_json:
        print(to_json(facts))
        return
    operators = ", ".join(f"{count} {operator}" for operator, count in facts["operators"].items())
    problem = facts["portability_problem"]
    print_rows(
        [
            ("file", f"{file.path}, {facts['bytes']:,} bytes, SHA-256 {facts['sha256']}"),
            ("loop", f"{contract.loop}, {contract.rate_hz:g} Hz"),
            machine_row(contract),
            *(
                (f"{side} {at}", f"{signal.name}, scale {signal.scale:.6g}")
                for side, signals in (("input", contract.inputs), ("output", contract.outputs))
                for at, signal in enumerate(signals)
            ),
            ("state", f"{contract.state_size} values" if contract.state_size else "none"),
            ("network", f"{facts['weights']:,} weights, opset {facts['opset']}: {operators}"),
            ("engine", f"auto takes {facts['engine']}, which passes {facts['references']} reference pairs"),
            *([("warning", f"TensorRT 8.2 may not read it: {problem}")] if problem else []),
            *(("made by", f"{key}: {json.dumps(value)}") for key, value in contract.made_by.items()),
        ]
    )
