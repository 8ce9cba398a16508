"""Translates an ONNX graph into the native kernel's steps. Everything computes in float32."""

from collections.abc import Callable
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from railloop.policies.composites import COMPOSITES
from railloop.policies.engines.engine import Unsupported
from railloop.policies.engines.native_math import ELEMENTWISE
from railloop.policies.engines.native_program import Array, Program, Slot, Value
from railloop.policies.engines.native_shapes import REARRANGING
from railloop.policies.graph import Graph, attributes_of, operator_of
from railloop.policies.reading import one_line

_FLOAT_TYPES = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)
_FOLDED: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": lambda left, right: (left / right).astype(left.dtype),
    "Equal": np.equal,
    "Where": np.where,
}


def lower(graph: Graph) -> Program:
    nodes = graph.needed_nodes()
    if unknown := set(map(operator_of, nodes)) - _OPERATORS.keys():
        raise _refusal(graph, f"it has no operator {', '.join(sorted(unknown))}")
    first, *others = graph.inputs
    if first.dtype not in (np.float32, np.float64):
        raise _refusal(graph, f"it computes in float32, not {first.dtype}")
    program = Program()
    observation = program.reserve(first.shape)
    values: dict[str, Value] = {value.name: np.zeros(value.shape, value.dtype) for value in others}
    values[first.name] = observation
    context = "the weights"
    try:
        values |= {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.model.graph.initializer}
        for node in nodes:
            context = f"{node.op_type} {node.name or node.output[0]!r}"
            operands = [values[name] if name else None for name in node.input]
            # Attributes go by keyword, so one that an operator does not know is refused, not ignored.
            attributes = attributes_of(node)
            if node.op_type == "Split":
                attributes["num_outputs"] = len(node.output)
            with np.errstate(all="ignore"):
                results = _apply(program, operator_of(node), *operands, **attributes)
            values |= zip(node.output, results if isinstance(results, list) else [results], strict=False)
        program.ends(observation, values[graph.output])
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise _refusal(graph, f"{context}: {error}") from error
    return program


def _refusal(graph: Graph, cause: str) -> Unsupported:
    return Unsupported(
        f"{graph.path}: the native engine cannot run it: {one_line(cause)}. Use onnxruntime or auto."
    )


def _apply(program: Program, name: str, /, *given: Any, **attributes: Any) -> Any:
    operands = [each if each is None or isinstance(each, Slot) else np.asarray(each) for each in given]
    return _OPERATORS[name](program, *operands, **attributes)


def _elementwise(name: str, program: Program, *operands: Value) -> Value:
    if name in _FOLDED and not any(isinstance(operand, Slot) for operand in operands):
        program.claim(prod(np.broadcast_shapes(*(operand.shape for operand in operands))))
        return np.asarray(_FOLDED[name](*operands))
    if name not in ELEMENTWISE:
        raise ValueError("its operands must be constants")
    if any(not isinstance(operand, Slot) and operand.dtype.kind in "iu" for operand in operands):
        raise ValueError("it computes in float32, not in whole numbers")
    if name in ("Max", "Min"):
        return reduce(partial(program.elementwise, name), operands)
    return program.elementwise(name, *operands)


def _rearrange(function: Callable[..., Any], program: Program, data: Value, *more: Any, **given: Any) -> Any:
    moved = function(data.places if isinstance(data, Slot) else data, *more, **given)
    parts = [np.asarray(part) for part in (moved if isinstance(moved, list) else [moved])]
    program.claim(max(0, sum(part.size for part in parts) - data.size))
    results = [Slot(part) if isinstance(data, Slot) else part for part in parts]
    return results if isinstance(moved, list) else results[0]


def _gather(program: Program, data: Value, indices: Array, *, axis: int = 0) -> Any:
    program.claim(data.size // max(1, data.shape[axis]) * indices.size)
    return _rearrange(np.take, program, data, indices, axis)


def _concat(program: Program, *parts: Any, axis: int) -> Value:
    program.claim(sum(part.size for part in parts))
    if any(isinstance(part, Slot) for part in parts):
        return Slot(np.concatenate([program.slot(part).places for part in parts], axis))
    return np.concatenate(parts, axis)


def _weights(value: Value) -> Array:
    # A zero input's row is skipped, which would hide a NaN in it.
    if isinstance(value, Slot) or value.dtype.kind != "f" or not np.isfinite(value).all():
        raise ValueError("its weights must be finite floating-point constants")
    return value


def _matmul(program: Program, source: Value, weights: Value, bias: Array | float = 0.0) -> Slot:
    matrix = _weights(weights)
    if matrix.ndim != 2 or source.shape[-1:] != matrix.shape[:1] or source.size != len(matrix):
        raise ValueError(f"it multiplies one row by a matrix, not {source.shape} by {matrix.shape}")
    return program.dense(source, matrix, np.broadcast_to(bias, (1, matrix.shape[1]))[0])


def _gemm(
    program: Program,
    source: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    row, matrix = _apply(program, "Transpose", source) if transA else source, alpha * _weights(weights)
    matrix = matrix.T if transB else matrix
    if isinstance(bias, Slot):
        return _apply(program, "Add", _matmul(program, row, matrix), _apply(program, "Mul", bias, beta))
    return _matmul(program, row, matrix, 0.0 if bias is None else beta * bias)


def _reduce(
    name: str,
    program: Program,
    source: Value,
    axes: Any = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Any:
    axes = () if axes is None else tuple(np.asarray(axes, int).tolist())
    if not axes and noop_with_empty_axes:
        return source
    places = program.slot(source).places
    shape = places.max(axes or None, keepdims=bool(keepdims)).shape
    if prod(shape) != 1:
        raise ValueError("it reduces one row only")
    row = Slot(places.ravel())
    if name != "ReduceMax":
        weights = np.full((row.size, 1), 1 / row.size if name == "ReduceMean" else 1.0)
        row = _matmul(program, row, weights)
    while row.size > 1:
        half = (row.size + 1) // 2
        row = program.elementwise("Max", Slot(row.places[:half]), Slot(row.places[-half:]))
    return Slot(row.places.reshape(shape))


def _cast(program: Program, source: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    if not isinstance(source, Slot):
        program.claim(source.size)
        return source.astype(onnx.helper.tensor_dtype_to_np_dtype(to))
    if to not in _FLOAT_TYPES:
        raise ValueError(f"it computes in float32, not {onnx.TensorProto.DataType.Name(to).lower()}")
    return source


def _filled(program: Program, shape: Array, *, value: Any = 0.0) -> Any:
    return _apply(program, "Expand", np.reshape(value, ()), shape)


def _literal(program: Program, **forms: Any) -> Array:
    ((form, value),) = forms.items()
    if form.startswith(("sparse", "value_string")):
        raise ValueError(f"it has no {form}")
    return np.asarray(value)


def _composite(function: Callable[..., Any], program: Program, *operands: Any, **attributes: Any) -> Any:
    return function(partial(_apply, program), *operands, **attributes)


def _power(op: Any, x: Any, exponent: Array) -> Any:
    if exponent.size != 1 or exponent.ndim > len(x.shape) or (power := exponent.item()) not in (0.5, 1, 2, 3):
        raise ValueError("its exponent must be 0.5, 1, 2 or 3")
    return op("Sqrt", x) if power == 0.5 else reduce(partial(op, "Mul"), [x] * int(power))


def _clip(op: Any, x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else op("Max", x, min)
    return x if max is None else op("Min", x, max)


def _softmax(op: Any, x: Any, *, axis: int = -1) -> Any:
    powers = op("Exp", op("Sub", x, op("ReduceMax", x, axes=[axis])))
    return op("Div", powers, op("ReduceSum", powers, axes=[axis]))


# Operators that other engines have, and that this one builds from its steps.
_BUILT: dict[str, Callable[..., Any]] = {
    "Pow": _power,
    "Clip": _clip,
    "Softmax": _softmax,
    "Neg": lambda op, x: op("Mul", x, -1.0),
    "Reciprocal": lambda op, x: op("Div", 1.0, x),
    "Sum": lambda op, *terms: reduce(partial(op, "Add"), terms),
    "Less": lambda op, x, y: op("Greater", y, x),
    "LeakyRelu": lambda op, x, *, alpha=0.01: op("PRelu", x, alpha),
    "Selu": lambda op, x, *, alpha=1.6732632, gamma=1.050701: op("Mul", op("Elu", x, alpha=alpha), gamma),
    "Softsign": lambda op, x: op("Div", x, op("Add", op("Abs", x), 1.0)),
    "HardSigmoid": lambda op, x, *, alpha=0.2, beta=0.5: _clip(
        op, op("Add", op("Mul", x, alpha), beta), 0.0, 1.0
    ),
}

_OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: partial(_elementwise, name) for name in ELEMENTWISE | _FOLDED},
    **{name: partial(_rearrange, function) for name, function in REARRANGING.items()},
    **{name: partial(_composite, function) for name, function in (COMPOSITES | _BUILT).items()},
    **{name: partial(_reduce, name) for name in ("ReduceSum", "ReduceMean", "ReduceMax")},
    "Elu": lambda program, x, *, alpha=1.0: program.elementwise("Elu", x, np.asarray(alpha)),
    "Gemm": _gemm,
    "MatMul": lambda program, source, weights: _matmul(program, source, weights),
    "Gather": _gather,
    "Concat": _concat,
    "Cast": _cast,
    "Constant": _literal,
    "ConstantOfShape": _filled,
    "Shape": lambda program, x, *, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Size": lambda program, x: np.array(x.size, np.int64),
}
