"""ONNX operators that only rearrange values. They work alike on constants and on places in memory.

Some operands were attributes in older opsets, and have the same name either way.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from railloop.policies.engines.native_program import Array


def _integers(values: Any) -> tuple[int, ...]:
    return tuple(np.asarray(values, np.int64).ravel().tolist())


def _reshape(data: Array, shape: Any, *, allowzero: int = 0) -> Array:
    sizes = [size or (0 if allowzero else data.shape[at]) for at, size in enumerate(_integers(shape))]
    return data.reshape(sizes)


def _slice(data: Array, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Array:
    starts, cuts = _integers(starts), [slice(None)] * data.ndim
    axes = range(len(starts)) if axes is None else _integers(axes)
    steps = [1] * len(starts) if steps is None else _integers(steps)
    for axis, start, end, step in zip(axes, starts, _integers(ends), steps, strict=True):
        cuts[axis] = slice(max(start, -data.shape[axis]), end, step)
    return data[tuple(cuts)]


def _split(data: Array, split: Any = None, *, num_outputs: int, axis: int = 0) -> list[Array]:
    sizes = [-(-data.shape[axis] // num_outputs)] * num_outputs if split is None else _integers(split)
    return np.split(data, np.cumsum(sizes[:-1], dtype=int), axis)


REARRANGING: dict[str, Callable[..., Any]] = {
    "Identity": lambda data: data,
    "Reshape": _reshape,
    "Flatten": lambda data, *, axis=1: data.reshape(prod(data.shape[:axis]), prod(data.shape[axis:])),
    "Squeeze": lambda data, axes=None: np.squeeze(data, None if axes is None else _integers(axes)),
    "Unsqueeze": lambda data, axes: np.expand_dims(data, _integers(axes)),
    "Transpose": lambda data, *, perm=None: data.transpose(perm),
    "Expand": lambda data, shape: np.broadcast_to(data, np.broadcast_shapes(data.shape, _integers(shape))),
    "Slice": _slice,
    "Split": _split,
}
