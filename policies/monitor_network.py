"""A monitor's network: one ONNX file, with its scaling and origin in the metadata.

Released files must load for ever, so a change in what a file computes needs a new FORMAT.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from pydantic import Field, JsonValue, ValidationError

from railloop.hal.errors import InputError
from railloop.models.kernel import Floats
from railloop.models.settings import Settings
from railloop.policies.contract import Reference, Signal, first_problem, stored_fields
from railloop.policies.engines.onnx_runtime import open_session
from railloop.policies.graph import Graph, external_weights, parse_model
from railloop.policies.reading import one_line, read_file

METADATA_KEY = "railloop.monitor"
FORMAT = 1
_TOLERANCE = 1e-3  # on the network's own scale, where float32 sums in another order differ by about 1e-6
_REFERENCE_COUNT = 8


class ScaledSignal(Signal):
    """One input or output of a monitor's network, with its scale and offset."""

    offset: float = Field(description="the SI value of the network's 0")


class ModelMetadata(Settings):
    """What a monitor's network file stores beside the graph."""

    format: int = Field(ge=1, le=FORMAT, description="the version of this layout")
    task: str = Field(description="what the network is for")
    inputs: list[ScaledSignal] = Field(description="in the order of the network's input")
    outputs: list[ScaledSignal] = Field(description="in the order of the network's output")
    made_by: dict[str, JsonValue] = Field(description="how it was made; free-form, and never acted on")
    references: list[Reference] = Field(min_length=1, max_length=256, description="checked at each load")
    familiar: list[list[list[float]]] = Field(
        [],
        description="for each of a classifier's outputs, the least and most inputs that it may be given for",
    )


def columns(names: Sequence[str], offsets: ArrayLike, scales: ArrayLike) -> list[ScaledSignal]:
    each = (np.broadcast_to(np.asarray(part, np.float64), len(names)).tolist() for part in (offsets, scales))
    return [
        ScaledSignal(name=name, offset=offset, scale=scale)
        for name, offset, scale in zip(names, *each, strict=True)
    ]


class ScaledNetwork:
    """A function from SI inputs to SI outputs, along the last axis of any array."""

    def __init__(self, graph: Graph, inputs: Sequence[ScaledSignal], outputs: Sequence[ScaledSignal]) -> None:
        self._session, self._name = open_session(graph, "CPUExecutionProvider", {}), graph.inputs[0].name
        (self.input_offsets, self.input_scales), (self._offsets, self._scales) = (
            np.array([(column.offset, column.scale) for column in side]).T for side in (inputs, outputs)
        )

    def __call__(self, inputs: ArrayLike) -> Floats:
        scaled = (np.asarray(inputs, np.float64) - self.input_offsets) / self.input_scales
        rows = scaled.reshape(-1, scaled.shape[-1]).astype(np.float32)
        answers = self._session.run(None, {self._name: rows})[0]
        answers = answers.reshape(*scaled.shape[:-1], len(self._scales))
        return np.asarray(answers * self._scales + self._offsets)


class MonitorNetwork(ScaledNetwork):
    """A network from a file. It refuses a damaged one, or one for another task or other inputs."""

    def __init__(self, path: Path, task: str, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        remedy = f"Give the {task} as `railloop train` writes it."
        model = parse_model(path, read_file(path, remedy))
        try:
            self.metadata = metadata = _metadata_of(path, model)
            if metadata.task != task:
                raise ValueError(f"it holds the {metadata.task}")
            for given, names in ((metadata.inputs, inputs), (metadata.outputs, outputs)):
                if [column.name for column in given] != list(names):
                    raise ValueError(f"it does not have {', '.join(names)}, in that order")
            super().__init__(Graph.of(path, model), metadata.inputs, metadata.outputs)
            answers = self([pair.inputs for pair in metadata.references])
            errors = np.abs(answers - [pair.outputs for pair in metadata.references]) / self._scales
            if not (errors <= _TOLERANCE).all():
                raise ValueError("it fails its reference pairs, so it was edited or damaged")
        except InputError:
            raise
        except Exception as error:  # onnxruntime's errors share no other base
            cause = first_problem(error) if isinstance(error, ValidationError) else one_line(error)
            raise InputError(f"{path} cannot be used: {cause}. {remedy}") from error


def _metadata_of(path: Path, model: onnx.ModelProto) -> ModelMetadata:
    text = next((entry.value for entry in model.metadata_props if entry.key == METADATA_KEY), "")
    if not text:
        raise ValueError(f"its metadata lacks {METADATA_KEY}, so its inputs and their scaling are unknown")
    if external_weights(model):
        raise ValueError("it keeps its weights in another file")
    return ModelMetadata.model_validate(stored_fields(path, text, "format", FORMAT))


def monitor_content(
    model: onnx.ModelProto,
    task: str,
    inputs: list[ScaledSignal],
    outputs: list[ScaledSignal],
    made_by: Mapping[str, Any],
    familiar: Sequence[list[list[float]]] = (),
) -> bytes:
    """Add the metadata to a model from `dense_model`, and let it take many rows at once."""
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "rows"
    network = ScaledNetwork(Graph.of(Path(task), model), inputs, outputs)
    draws = np.random.default_rng(0).standard_normal((_REFERENCE_COUNT, len(inputs)))
    rows = network.input_offsets + network.input_scales * draws
    pairs = zip(rows.tolist(), network(rows).tolist(), strict=True)
    references = [Reference(inputs=row, outputs=answer) for row, answer in pairs]
    metadata = ModelMetadata(
        format=FORMAT,
        task=task,
        inputs=inputs,
        outputs=outputs,
        made_by=dict(made_by),
        references=references,
        familiar=list(familiar),
    )
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata.model_dump_json()})
    return bytes(model.SerializeToString())
