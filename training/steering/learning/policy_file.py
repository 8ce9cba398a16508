"""Between a learner's layers and a policy file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from railloop.hal.errors import InputError
from railloop.models.vehicle import Vehicle
from railloop.policies.loading import is_network, read_policy_file
from railloop.policies.steering import Course
from railloop.policies.steering.target import SteeringTarget
from railloop.policies.writer import dense_model, write_policy
from railloop.training.dense import Layers, forward
from railloop.training.steering.env import input_scales
from railloop.training.steering.learning.task import INPUTS, memory_matrix

LINEAR = "linear"  # in place of a policy to start from


def write_layers(
    path: Path, layers: Layers, subject: SteeringTarget, made_by: Mapping[str, Any], *, replace: bool
) -> None:
    model, state_size = dense_model(layers), len(layers[0][0]) - INPUTS
    if state_size:
        _add_memory(model.graph, state_size, subject.tick_s)
    write_policy(
        path,
        model,
        input_scales=input_scales(subject.vehicle),
        output_scales=subject.vehicle.torque_limit_nm,
        subject=subject,
        made_by=made_by,
        state_size=state_size,
        replace=replace,
    )


def _add_memory(graph: onnx.GraphProto, state_size: int, tick_s: float) -> None:
    graph.node[-1].output[0] = "torques"
    graph.initializer.append(numpy_helper.from_array(memory_matrix(True, tick_s), "memory"))
    graph.node.append(helper.make_node("MatMul", ["inputs", "memory"], ["averages"]))
    graph.node.append(helper.make_node("Concat", ["torques", "averages"], ["outputs"], axis=1))
    graph.output[0].type.tensor_type.shape.dim[1].dim_value += state_size


def read_layers(name: str, vehicle: Vehicle) -> tuple[Layers, Mapping[str, Any]]:
    """Return a dense ReLU policy's layers, rescaled to the environment's inputs, and how it was made."""
    try:
        return _read_layers(name, vehicle)
    except InputError as error:
        # The reader's own remedy offers laws and classes, which have no layers to tune.
        cause = re.split(r"\. (?:Give|Use) ", str(error))[0].rstrip(".")
        starts = [each for each in SteeringTarget.networks if _can_be_tuned(each, vehicle)]
        starts += [f"{LINEAR} on the centreline datum"] * (vehicle.size == "full")
        remedy = ", or ".join([*starts, "a file from `railloop train` for this vehicle"])
        raise InputError(f"--from: {cause}. Give {remedy}.") from error


def _can_be_tuned(name: str, vehicle: Vehicle) -> bool:
    try:
        return bool(_read_layers(name, vehicle))
    except InputError:
        return False


def _read_layers(name: str, vehicle: Vehicle) -> tuple[Layers, Mapping[str, Any]]:
    refusal = InputError(f"{name} is not made of dense ReLU layers with a tanh output of the torque limit.")
    if not is_network(name):
        raise refusal
    # A network for the centreline may be the start of one for the rail.
    course: Course = "centreline" if vehicle.size == "full" else "rail"
    file = read_policy_file(name, SteeringTarget(vehicle=vehicle, course=course))
    graph, contract, scales = onnx.load(file.path).graph, file.contract, input_scales(vehicle)
    tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    memory = memory_matrix(contract.state_size > 0, 1 / contract.rate_hz)
    try:
        layers: Layers = []
        for node in graph.node:
            if node.op_type == "Gemm":
                transposed = any(each.name == "transB" and each.i for each in node.attribute)
                weights, bias = (tensors[key].astype(np.float32) for key in node.input[1:])
                layers.append((weights.T if transposed else weights, bias, "relu"))
        layers[-1] = (*layers[-1][:2], "tanh")
        layers[0][0][:INPUTS] *= (scales / [signal.scale for signal in contract.inputs])[:, None]
        # Whatever else the graph does shows as a difference from its own recorded answers.
        features = np.zeros(len(memory), np.float32)
        for pair in contract.references:
            features = np.concatenate((pair.inputs / scales, features @ memory), dtype=np.float32)
            if (
                np.abs(forward(layers, features) - np.divide(pair.outputs, vehicle.torque_limit_nm)).max()
                > 1e-3
            ):
                raise refusal
    except (KeyError, IndexError, ValueError) as error:
        raise refusal from error
    return layers, contract.made_by
