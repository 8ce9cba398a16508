"""An ONNX file on an engine: as a policy under its contract, or bare."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

from railloop.hal.errors import InputError
from railloop.hal.plugins import (
    DEFAULT_LOOP,
    every_part,
)
from railloop.models.kernel import Floats
from railloop.policies.contract import METADATA_KEY, Contract, Signal, no_contract, parse_contract
from railloop.policies.engines.choice import start_engine
from railloop.policies.engines.engine import Engine, Scales
from railloop.policies.graph import Graph, external_weights, load_external_weights, parse_model
from railloop.policies.policy import Policy, Signals
from railloop.policies.reading import read_file
from railloop.policies.recurrence import Recurrence

REFERENCE_TOLERANCE = 1e-4  # of an output's range; float32 sums in another order differ by about 1e-6


def start_policy_engine(
    graph: Graph, engine: str, inputs: list[Signal], outputs: list[Signal], state_size: int
) -> Engine:
    if len(graph.inputs) != 1 or len(graph.model.graph.output) != 1:
        raise InputError(
            f"{graph.path}: a policy has one input and one output, and this network has "
            f"{[value.name for value in graph.inputs]} and {[out.name for out in graph.model.graph.output]}. "
            "Export only the path from the observation to the action."
        )
    sides = ([signal.scale for signal in side] + [1.0] * state_size for side in (inputs, outputs))
    return start_engine(engine, graph, Scales(*map(np.array, sides)))


def relative_errors(contract: Contract, answers: Floats, expected: Floats) -> Floats:
    """An output's range is the larger of its scale and its largest expected value."""
    ranges = np.maximum([signal.scale for signal in contract.outputs], np.abs(expected).max(axis=0))
    errors: Floats = np.abs(answers - expected) / ranges
    return errors


def _likely_loop(model: onnx.ModelProto) -> str:
    widths = {size.dim_value for value in model.graph.input[:1] for size in value.type.tensor_type.shape.dim}
    fitting = (loop for loop, target in every_part("policy_target") if len(target.signals.inputs) in widths)
    return next(fitting, DEFAULT_LOOP)


@dataclass(frozen=True)
class PolicyFile:
    """An ONNX file that has been read, with its contract."""

    path: Path
    content: bytes
    model: onnx.ModelProto
    contract: Contract

    @classmethod
    def parse(cls, path: Path, content: bytes, loop: str | None = None) -> "PolicyFile":
        """`loop` is the one that asks, for the advice if there is no contract."""
        model = parse_model(path, content)
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        if METADATA_KEY not in metadata:
            raise no_contract(path, loop or _likely_loop(model))
        contract = parse_contract(path, metadata[METADATA_KEY])
        if external_weights(model):  # the log could not hold the whole policy
            raise InputError(f"{path} keeps its weights in another file. Write it again with write_policy.")
        return cls(path, content, model, contract)


class NetworkPolicy(Policy):
    """A policy file running on an engine."""

    def __init__(self, name: str, file: PolicyFile, engine: str, signals: Signals) -> None:
        self.contract = contract = file.contract
        self.name, self.signals, self.source = name, replace(signals, rate_hz=contract.rate_hz), file.content
        started = start_policy_engine(
            Graph.of(file.path, file.model), engine, contract.inputs, contract.outputs, contract.state_size
        )
        self.engine = started.name
        self._state = Recurrence(started, contract.state_size) if contract.state_size else None
        self._run = self._state.act if self._state else started.run
        self._require_references(file.path)

    def act(self, inputs: Floats) -> Floats:
        return self._run(inputs)

    def advance(self, inputs: Floats, applied: Sequence[float]) -> None:
        if self._state:
            self._state.advance(inputs)

    def reset(self) -> None:
        if self._state:
            self._state.reset()

    def snapshot(self) -> Any:
        return self._state.snapshot() if self._state else None

    def restore(self, snapshot: Any) -> None:
        if self._state:
            self._state.restore(snapshot)

    def _require_references(self, path: Path) -> None:
        expected = np.array([pair.outputs for pair in self.contract.references])
        answers = np.array([self(pair.inputs) for pair in self.contract.references])
        self.reset()
        errors = relative_errors(self.contract, answers, expected)
        if (wrong := np.argwhere(~(errors <= REFERENCE_TOLERANCE))).size:
            pair, output = wrong[0]
            raise InputError(
                f"{path} fails its reference pair {pair + 1} on the {self.engine} engine: "
                f"{self.signals.outputs[output]} is {answers[pair, output]:.6g}, not "
                f"{expected[pair, output]:.6g}. If the file was edited or damaged, write or copy it again; "
                "otherwise use another engine."
            )


class BareNetwork:
    """A function from a network's flat first input to one flat output."""

    def __init__(self, path: Path, engine: str, output: str | None) -> None:
        model = parse_model(path, read_file(path))
        load_external_weights(path, model)
        started = start_engine(engine, Graph.of(path, model, output), None)
        self.engine = started.name
        self.input_size = started.input_size
        self.output_size = started.output_size
        self._run = started.run

    def __call__(self, inputs: ArrayLike) -> Floats:
        return self._run(np.asarray(inputs, np.float64).ravel()).copy()
