"""Operators that are newer than opset 13, or slow on an engine, spelled out in basic ones.

The importer writes these into a file, and the native engine into its steps. `op(name, *operands,
**attributes)` adds one operator. An operand has a `shape`; a constant one is a numpy array. A form
that is not covered raises ValueError or TypeError.
"""

from collections.abc import Callable
from math import pi, sqrt
from typing import Any

import numpy as np

Op = Callable[..., Any]


def _require(holds: bool, form: str) -> None:
    if not holds:
        raise ValueError(f"it must be {form}")


def _constants(*values: Any) -> None:
    constant = all(value is None or isinstance(value, np.ndarray) for value in values)
    _require(constant, "given constant weights")


def _reshape(op: Op, x: Any, *shape: int) -> Any:
    return op("Reshape", x, np.array(shape, np.int64))


def _gelu(op: Op, x: Any, *, approximate: str = "none") -> Any:
    if approximate == "tanh":
        slope = op("Add", op("Mul", op("Mul", x, x), 0.044715 * sqrt(2 / pi)), sqrt(2 / pi))
        gate = op("Tanh", op("Mul", x, slope))
    else:
        gate = op("Erf", op("Mul", x, sqrt(0.5)))
    return op("Mul", op("Mul", x, 0.5), op("Add", gate, 1.0))


def _rms_norm(op: Op, x: Any, axes: list[int], scale: Any, epsilon: float) -> Any:
    size = op("Sqrt", op("Add", op("ReduceMean", op("Mul", x, x), axes=axes), epsilon))
    return op("Mul", op("Div", x, size), scale)


def _axes_from(x: Any, axis: int) -> list[int]:
    return list(range(len(x.shape)))[axis:]


def _layer_norm(
    op: Op,
    x: Any,
    scale: Any,
    bias: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    axes = _axes_from(x, axis)
    normal = _rms_norm(op, op("Sub", x, op("ReduceMean", x, axes=axes)), axes, scale, epsilon)
    return normal if bias is None else op("Add", normal, bias)


def _batch_norm(
    op: Op, x: Any, *statistics: Any, epsilon: float = 1e-5, momentum: float = 0.9, training_mode: int = 0
) -> Any:
    _constants(*statistics)
    _require(not training_mode, "exported in evaluation mode")
    scale, bias, mean, variance = (each.reshape(-1, *[1] * (len(x.shape) - 2)) for each in statistics)
    return op("Add", op("Mul", op("Sub", x, mean), scale / np.sqrt(variance + epsilon)), bias)


def _conv(op: Op, x: Any, weights: Any, bias: Any = None, *, pads: Any = (), **layout: Any) -> Any:
    _constants(weights, bias)
    unpadded = not any(pads) and layout.get("auto_pad", "NOTSET") in ("NOTSET", "VALID")
    _require(unpadded and x.shape == (1, *weights.shape[1:]), "a dense layer, whose kernel covers its input")
    sums = op("Gemm", _reshape(op, x, 1, -1), weights.reshape(len(weights), -1), bias, transB=1)
    return _reshape(op, sums, 1, -1, *[1] * (weights.ndim - 2))


def _dropout(op: Op, x: Any, ratio: Any = None, training_mode: Any = None, *, seed: int = 0) -> Any:
    _constants(training_mode)
    _require(not training_mode, "exported in evaluation mode")
    return x


def _cell(op: Op, gates: int, x: Any, w: Any, r: Any, b: Any, direction: str, layout: int) -> tuple[Any, ...]:
    """Return the input as a row, then each gate's weights and bias for the input and for the state."""
    _constants(w, r, b)
    one_step = x.shape[:2] == (1, 1) and direction == "forward" and not layout
    _require(one_step, "one forward step of one sequence")
    biases = np.zeros((2, gates, r.shape[2])) if b is None else b.reshape(2, gates, -1)
    own, carried = (
        list(zip(np.split(weights[0], gates), bias, strict=True))
        for weights, bias in zip((w, r), biases, strict=True)
    )
    return _reshape(op, x, 1, -1), own, carried


def _lstm(
    op: Op,
    x: Any,
    w: Any,
    r: Any,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    c: Any = None,
    *,
    hidden_size: int,
    direction: str = "forward",
    layout: int = 0,
    input_forget: int = 0,
) -> list[Any]:
    _require(not input_forget, "one with a forget gate of its own")
    row, own, carried = _cell(op, 4, x, w, r, b, direction, layout)
    h, c = (np.zeros((1, hidden_size)) if each is None else _reshape(op, each, 1, -1) for each in (h, c))
    both = op("Concat", row, h, axis=1)
    input_gate, output_gate, forget_gate, candidate = (
        op(activation, op("Gemm", both, np.hstack([wx, wh]), bx + bh, transB=1))
        for activation, (wx, bx), (wh, bh) in zip(["Sigmoid"] * 3 + ["Tanh"], own, carried, strict=True)
    )
    c = op("Add", op("Mul", forget_gate, c), op("Mul", input_gate, candidate))
    h = op("Mul", output_gate, op("Tanh", c))
    return [_reshape(op, h, 1, 1, 1, -1), _reshape(op, h, 1, 1, -1), _reshape(op, c, 1, 1, -1)]


def _gru(
    op: Op,
    x: Any,
    w: Any,
    r: Any,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    *,
    hidden_size: int,
    direction: str = "forward",
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Any]:
    row, own, carried = _cell(op, 3, x, w, r, b, direction, layout)
    h = np.zeros((1, hidden_size)) if h is None else _reshape(op, h, 1, -1)

    def layer(source: Any, parameters: tuple[Any, Any]) -> Any:
        return op("Gemm", source, *parameters, transB=1)

    update, reset = (op("Sigmoid", op("Add", layer(row, own[n]), layer(h, carried[n]))) for n in (0, 1))
    if linear_before_reset:
        past = op("Mul", reset, layer(h, carried[2]))
    else:
        past = layer(op("Mul", reset, h), carried[2])
    candidate = op("Tanh", op("Add", layer(row, own[2]), past))
    h = op("Add", candidate, op("Mul", update, op("Sub", h, candidate)))
    return [_reshape(op, h, 1, 1, 1, -1), _reshape(op, h, 1, 1, -1)]


COMPOSITES: dict[str, Callable[..., Any]] = {
    "Gelu": _gelu,
    "Swish": lambda op, x, *, alpha=1.0: op("Mul", x, op("Sigmoid", op("Mul", x, alpha))),
    "Mish": lambda op, x: op("Mul", x, op("Tanh", op("Softplus", x))),
    "HardSwish": lambda op, x: op("Mul", x, op("HardSigmoid", x, alpha=1 / 6, beta=0.5)),
    "LayerNormalization": _layer_norm,
    "RMSNormalization": lambda op, x, scale, *, axis=-1, epsilon=1e-5, stash_type=1: _rms_norm(
        op, x, _axes_from(x, axis), scale, epsilon
    ),
    "BatchNormalization": _batch_norm,
    "Conv": _conv,
    "Dropout": _dropout,
    "LSTM": _lstm,
    "GRU": _gru,
    "ai.onnx.ml.Scaler": lambda op, x, *, offset, scale: op(
        "Mul", op("Sub", x, np.array(offset)), np.array(scale)
    ),
}
