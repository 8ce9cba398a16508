from itertools import pairwise

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from railloop.models.vehicle import Vehicle
from railloop.policies.importing.importer import import_policy
from railloop.policies.importing.options import ImportOptions
from railloop.policies.signals import STEERING
from railloop.policies.steering.target import SteeringTarget
from railloop.policies.writer import dense_model, write_policy


@pytest.fixture(scope="session")
def random_layers():
    def build(widths, hidden="relu"):
        random = np.random.default_rng(1)
        activations = [hidden] * (len(widths) - 2) + ["tanh"]
        return [
            (random.normal(size=(rows, columns)) / rows**0.5, 0.1 * random.normal(size=columns), activation)
            for (rows, columns), activation in zip(pairwise(widths), activations, strict=True)
        ]

    return build


@pytest.fixture
def policy_file(tmp_path, random_layers):
    def write(model=None, **changes):
        path = tmp_path / "policy.onnx"
        defaults = {"signals": STEERING, "input_scales": 1, "output_scales": 6, "vehicle": Vehicle()}
        write_policy(
            path, model or dense_model(random_layers([13, 20, 2])), **defaults | {"made_by": {}} | changes
        )
        return path

    return write


@pytest.fixture
def graph_file(tmp_path):
    """Save nodes as a network. Inputs map names to shapes, and floating-point weights take `dtype`."""

    def save(nodes, inputs, outputs=("y",), opset=13, dtype=np.float32, **weights):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        arrays = {name: np.asarray(value) for name, value in weights.items()}
        graph = helper.make_graph(
            nodes,
            "test",
            [helper.make_tensor_value_info(name, kind, shape) for name, shape in inputs.items()],
            [helper.make_tensor_value_info(name, kind, [None, None]) for name in outputs],
            [
                numpy_helper.from_array(array.astype(dtype) if array.dtype.kind == "f" else array, name)
                for name, array in arrays.items()
            ],
        )
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 1)]
        onnx.save(helper.make_model(graph, ir_version=9, opset_imports=opsets), tmp_path / "network.onnx")
        return tmp_path / "network.onnx"

    return save


@pytest.fixture
def imported(tmp_path):
    def run(source, signals=STEERING, **options):
        out = tmp_path / "imported.onnx"
        subject = type("Other", (SteeringTarget,), {"signals": signals, "__module__": __name__})()
        import_policy(source, out, subject, ImportOptions(**options), replace=True)
        return out

    return run
