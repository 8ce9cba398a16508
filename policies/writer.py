"""Writes policy files, for trainers."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper
from pydantic import ValidationError

from railloop.formats.files import write_atomically
from railloop.hal.errors import InputError
from railloop.models.vehicle import Vehicle
from railloop.policies.contract import (
    FORMAT,
    METADATA_KEY,
    Contract,
    Reference,
    Signal,
    first_problem,
    parse_contract,
)
from railloop.policies.graph import OPSET, Graph, external_weights
from railloop.policies.networks import start_policy_engine
from railloop.policies.policy import Signals
from railloop.policies.reading import require_size
from railloop.policies.recurrence import Recurrence
from railloop.policies.target import PolicyTarget
from railloop.policies.targets import target_class

IR_VERSION = 7  # the newest that TensorRT 8.2, on a Jetson Nano, reads

_ACTIVATIONS = {
    "relu": "Relu",
    "tanh": "Tanh",
    "elu": "Elu",
    "sigmoid": "Sigmoid",
    "linear": None,
    None: None,
}
_REFERENCE_COUNT = 16

Layer = tuple[ArrayLike, ArrayLike, str | None]


def dense_model(layers: Sequence[Layer]) -> onnx.ModelProto:
    """Build a network from `(weights[in, out], bias, activation)` for each layer."""
    if not layers:
        raise InputError("A network needs at least one layer.")
    nodes: list[onnx.NodeProto] = []
    tensors: list[onnx.TensorProto] = []
    widths = list(np.shape(layers[0][0])[:1])
    value = "inputs"
    for number, (given_weights, given_bias, activation) in enumerate(layers, 1):
        weights, bias = np.asarray(given_weights, np.float32), np.asarray(given_bias, np.float32)
        if bias.ndim != 1 or weights.shape != (*widths[-1:], bias.size):
            raise InputError(
                f"Layer {number} has weights {weights.shape} and bias {bias.shape}. "
                "Give weights as [in, out], where `in` is the width of the layer before, and bias as [out]."
            )
        if activation not in _ACTIVATIONS:
            raise InputError(
                f"Layer {number} has activation {activation!r}. Use relu, tanh, elu, sigmoid or linear."
            )
        names = [f"weights_{number}", f"bias_{number}"]
        tensors += map(numpy_helper.from_array, (weights, bias), names)
        nodes.append(helper.make_node("Gemm", [value, *names], [f"sum_{number}"]))
        if operator := _ACTIVATIONS[activation]:
            nodes.append(helper.make_node(operator, [f"sum_{number}"], [f"layer_{number}"]))
        value = nodes[-1].output[0]
        widths.append(bias.size)
    nodes[-1].output[0] = "outputs"
    first = helper.make_tensor_value_info("inputs", onnx.TensorProto.FLOAT, [1, widths[0]])
    last = helper.make_tensor_value_info("outputs", onnx.TensorProto.FLOAT, [1, widths[-1]])
    return helper.make_model(
        helper.make_graph(nodes, "policy", [first], [last], tensors),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="railloop",
    )


def write_policy(
    path: str | PathLike[str],
    model: onnx.ModelProto,
    *,
    input_scales: ArrayLike,
    output_scales: ArrayLike,
    made_by: Mapping[str, Any],
    subject: PolicyTarget | None = None,
    vehicle: Vehicle | None = None,
    signals: Signals | None = None,
    rate_hz: float | None = None,
    state_size: int = 0,
    replace: bool = False,
) -> None:
    """Write `model` with a contract, for `subject` or for steering `vehicle`.

    It sees `inputs / input_scales`, and its outputs times `output_scales` are SI. `state_size` more values
    follow each, and are carried from one step to the next. `made_by` is any JSON data on how it was made.
    `rate_hz` is the rate of its training, by default the subject's.
    """
    if vehicle and not subject:
        subject = target_class("steering").model_validate({"vehicle": vehicle})
    elif vehicle or not subject:
        raise InputError(f"{path} was not written: give either a subject or, for steering, a vehicle.")
    signals = signals or subject.law_signals
    content = policy_content(
        Path(path),
        model,
        signals=signals if rate_hz is None else dataclasses.replace(signals, rate_hz=rate_hz),
        input_scales=input_scales,
        output_scales=output_scales,
        subject=subject,
        made_by=made_by,
        state_size=state_size,
    )
    write_content(Path(path), content, replace=replace)


def oldest_ir(model: onnx.ModelProto) -> int:
    """Tools stamp their newest IR whatever the graph needs, and a Nano's onnxruntime refuses it."""
    return max(IR_VERSION, helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True))


def policy_content(
    path: Path,
    model: onnx.ModelProto,
    *,
    signals: Signals,
    input_scales: ArrayLike,
    output_scales: ArrayLike,
    subject: PolicyTarget,
    made_by: Mapping[str, Any],
    state_size: int,
    typical_inputs: ArrayLike = 0.0,
) -> bytes:
    if external_weights(model):
        raise InputError(f"{path}: the model's weights are not loaded. Read it with onnx.load(FILE).")
    stamped = onnx.ModelProto()
    stamped.CopyFrom(model)
    stamped.ir_version = oldest_ir(model)
    try:
        inputs = _scaled(path, "input_scales", signals.inputs, input_scales)
        outputs = _scaled(path, "output_scales", signals.outputs, output_scales)
        engine = start_policy_engine(Graph.of(path, stamped), "onnxruntime", inputs, outputs, state_size)
        described = subject.contract_keys()
        text = Contract(
            format=FORMAT if described["machine"] is not None else 1,
            loop=signals.loop,
            rate_hz=signals.rate_hz,
            inputs=inputs,
            outputs=outputs,
            state_size=state_size,
            vehicle=described.get("vehicle"),
            machine=json.loads(json.dumps(described["machine"])),
            made_by=json.loads(json.dumps(dict(made_by), default=_plain)),
            references=_references(path, Recurrence(engine, state_size), inputs, typical_inputs),
        ).model_dump_json(exclude_none=True)
    except ValidationError as error:
        raise InputError(f"{path} was not written: {first_problem(error)}.") from error
    parse_contract(path, text)  # write nothing that the reader would refuse
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    helper.set_model_props(stamped, metadata | {METADATA_KEY: text})
    require_size(path, stamped.ByteSize())
    return bytes(stamped.SerializeToString())


def write_content(path: Path, content: bytes, *, replace: bool) -> None:
    try:
        write_atomically(path, content, replace=replace)
    except FileExistsError as error:
        raise InputError(f"{path} exists. Choose another name, or remove it first.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error


def _plain(value: Any) -> Any:
    """A numpy number or a path in `made_by` must not cost a trainer its result."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _scaled(path: Path, key: str, names: tuple[str, ...], given: ArrayLike) -> list[Signal]:
    scales = np.asarray(given, np.float64)
    if scales.shape not in ((), (len(names),)) or not np.all(np.isfinite(scales) & (scales > 0)):
        raise InputError(f"{path}: {key} must be one positive number, or one for each of {', '.join(names)}.")
    each = np.broadcast_to(scales, len(names)).tolist()
    return [Signal(name=name, scale=scale) for name, scale in zip(names, each, strict=True)]


def _references(path: Path, network: Recurrence, inputs: list[Signal], typical: ArrayLike) -> list[Reference]:
    # Small inputs too, since a saturated tanh gives the same answer for many wrong networks.
    sizes = np.geomspace(1e-3, 1, _REFERENCE_COUNT)[:, None] * [signal.scale for signal in inputs]
    rows = np.asarray(typical) + sizes * np.random.default_rng(0).standard_normal(sizes.shape)
    answers = []
    for row in rows:
        answers.append(network.act(row).tolist())
        network.advance(row)
    if not np.isfinite(answers).all():
        raise InputError(f"{path} was not written: the network's outputs are not finite. Check its weights.")
    return [Reference(inputs=row, outputs=answer) for row, answer in zip(rows.tolist(), answers, strict=True)]
