"""Finds the scores behind an exported argmax. The loop needs them all, as its rules may refuse the best."""

from collections.abc import Mapping

import onnx
from onnx import helper

from railloop.policies.importing.network import PASS_THROUGH


def expose_scores(model: onnx.ModelProto) -> dict[str, str]:
    """Replace each output that is an index by the scores it was picked from. Return the new names."""
    graph = model.graph
    makers = {name: node for node in graph.node if node.op_type != "Constant" for name in node.output}
    replaced = {}
    for output in list(graph.output):
        if not (choice := _choice_behind(output.name, makers)):
            continue
        scores = replaced[output.name] = choice.input[0]
        kind = _type_of(model, scores)
        if choice.op_type == "ArgMin":
            scores = replaced[output.name] = f"-{scores}"
            graph.node.append(helper.make_node("Neg", choice.input[:1], [scores]))
        graph.output.remove(output)
        if all(each.name != scores for each in graph.output):
            graph.output.append(helper.make_value_info(scores, kind))
    return replaced


def _type_of(model: onnx.ModelProto, name: str) -> onnx.TypeProto:
    for value in onnx.shape_inference.infer_shapes(model).graph.value_info:
        if value.name == name and value.type.tensor_type.HasField("shape"):
            kind: onnx.TypeProto = value.type
            return kind
    return helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [None, None])


def _choice_behind(name: str, makers: Mapping[str, onnx.NodeProto]) -> onnx.NodeProto | None:
    """Find the ArgMax or ArgMin that gives this output, also behind an added constant."""
    for _ in makers:  # a damaged graph may hold a cycle
        if not (node := makers.get(name)) or node.op_type in ("ArgMax", "ArgMin"):
            return node
        computed = [each for each in node.input if each in makers]
        if node.op_type in PASS_THROUGH and (node.op_type != "Concat" or len(node.input) == 1):
            name = node.input[0]
        elif node.op_type == "Add" and len(computed) == 1:
            name = computed[0]
        else:
            break
    return None
