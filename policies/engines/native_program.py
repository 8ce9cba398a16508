from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from railloop.policies.engines.engine import Scales
from railloop.policies.engines.native_kernel import DOTS, OPS, PANEL
from railloop.policies.engines.native_math import LANES

Array = NDArray[Any]
MAX_PROGRAM_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Slot:
    """A tensor, as the place of each of its values. So reshaping or slicing it takes no step.

    Each place is written by one step only, so graphs may branch.
    """

    places: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.places.shape

    @property
    def size(self) -> int:
        return self.places.size


Value = Slot | Array  # computed on each call, or constant


def _padded(size: int) -> int:
    return -(-size // LANES) * LANES


class Program:
    """Lays out the steps and the memory that the native kernel runs."""

    def __init__(self) -> None:
        self._steps: list[tuple[int, ...]] = []
        self._constants: list[tuple[int, Array]] = []
        self._size = self._claimed = 0
        self.elementwise_values = 0  # computed on each call
        self._relu_starts: set[int] = set()  # where each ReLU's result starts

    def claim(self, size: int) -> None:
        """Count values against the memory limit before allocating: a small file can ask for any size."""
        self._claimed += size
        if 4 * self._claimed > MAX_PROGRAM_BYTES:
            raise ValueError(f"the network needs over {MAX_PROGRAM_BYTES // 2**20} MiB")

    def _allocate(self, size: int) -> int:
        """Return the start of zeroed space that starts on a cache line and fills whole vectors."""
        self.claim(size)
        self._size += _padded(size)
        return self._size - _padded(size)

    def _store(self, values: Array) -> int:
        self._constants.append((start := self._allocate(values.size), values.ravel()))
        return start

    def reserve(self, shape: tuple[int, ...]) -> Slot:
        start = self._allocate(prod(shape))
        return Slot(np.arange(start, start + prod(shape), dtype=np.int32).reshape(shape))

    def slot(self, value: Value) -> Slot:
        if isinstance(value, Slot):
            return value
        slot = self.reserve(value.shape)
        self._constants.append((self._size - _padded(value.size), value.ravel()))
        return slot

    def _start(self, value: Value, shape: tuple[int, ...]) -> int:
        """Return where the value lies in one piece, broadcast to `shape`."""
        if not prod(shape):
            raise ValueError("a tensor is empty")
        if not isinstance(value, Slot):
            return self._store(np.broadcast_to(value, shape))
        self.claim(prod(shape))
        places = np.broadcast_to(value.places, shape).ravel()
        if (np.diff(places) == 1).all():
            return int(places[0])
        target = self._allocate(places.size)
        self._steps.append((OPS["pick"], target, places.size, self._store(places.view(np.float32)), 0, 0))
        return target

    def _add(self, op: int, shape: tuple[int, ...], size: int, *operands: int) -> Slot:
        target = self.reserve(shape)
        self._steps.append((op, int(target.places.flat[0]), size, *operands, 0, 0)[:6])
        return target

    def elementwise(self, op: str, *sources: Value) -> Slot:
        shape = np.broadcast_shapes(*(source.shape for source in sources))
        code, starts = OPS[op], []
        for number, source in enumerate(sources):
            repeats = source.size == 1 < prod(shape)
            code |= repeats << (8 + number)
            starts.append(self._start(source, (*source.shape, LANES) if repeats else shape))
        target = self._add(code, shape, prod(shape), *starts)
        self.elementwise_values += target.size
        if op == "Relu":
            self._relu_starts.add(self._steps[-1][1])
        return target

    def dense(self, source: Value, weights: Array, bias: Array) -> Slot:
        """Add `source @ weights + bias`, stored as panels of columns with the bias as the first row."""
        (rows, width), start = weights.shape, self._start(source, source.shape)
        shape = (*source.shape[:-1], width)
        if not width:
            raise ValueError("a tensor is empty")
        self.claim(_padded(rows) * _padded(width) - rows * width)
        sparse = start in self._relu_starts
        if width < (PANEL - LANES if sparse else PANEL) and rows >= max(PANEL, 4 * width):
            table = np.pad(weights, ((0, -rows % LANES), (0, -width % DOTS)))
            blocks = table.reshape(-1, LANES, table.shape[1] // DOTS, DOTS).transpose(2, 0, 3, 1)
            sums = self._add(OPS["dots"], shape, width, start, self._store(blocks), rows)
            return self.elementwise("Add", sums, bias) if bias.any() else sums
        table = np.zeros((rows + 1, _padded(width)), np.float32)
        table[0, :width], table[1:, :width] = bias, weights
        panels = np.concatenate(np.hsplit(table, range(PANEL, width, PANEL)), axis=None)
        listing = self._store(np.r_[rows, rows, :rows].astype(np.int32).view(np.float32))
        if sparse:
            self._steps.append((OPS["nonzero"], listing, 0, start, 0, rows))
        return self._add(OPS["dense"], shape, _padded(width), start, self._store(panels), listing)

    def ends(self, first: Slot, last: Value) -> None:
        """Mark the input and the output, and make room for their scales."""
        self._read = (0, self._start(first, first.shape), first.size, 0, self._allocate(first.size), 0)
        self._write = (0, 0, last.size, self._start(last, last.shape), self._allocate(last.size), 0)
        self.output_size = last.size

    def link(self, scales: Scales) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
        """Return the kernel's steps and memory."""
        size = self._size + LANES  # a vector may be read from within the last tensor
        spare = np.zeros(size + LANES, np.float32)
        memory = spare[-(spare.ctypes.data // spare.itemsize) % LANES :][:size]
        placed = [(self._read[4], scales.inputs), (self._write[4], scales.outputs)]
        with np.errstate(over="ignore"):
            for start, values in [*self._constants, *placed]:
                memory[start : start + values.size] = values
        return np.array([self._read, *self._steps, self._write], np.uint32), memory
