"""Prioritised replay on a sum tree: Eq. 19 and 20 of the steering paper."""

import numpy as np
from numpy.typing import NDArray

from railloop.models.kernel import Floats, kernel

Places = NDArray[np.int64]
Rows = NDArray[np.float32]
_MIN_ERROR = 1e-4  # so that every transition can be drawn again


class Replay:
    """A replay buffer. When it is full, the oldest rows go."""

    def __init__(self, capacity: int, priority_exponent: float, weight_exponent: float, seed: int) -> None:
        self._capacity, self._alpha, self._beta = capacity, priority_exponent, weight_exponent
        self._leaves = 1 << (capacity - 1).bit_length()
        self._tree = np.zeros(2 * self._leaves)
        self._random = np.random.default_rng(seed)
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, rows: Rows, errors: Rows) -> None:
        if not self._added:
            self._rows = np.empty((self._capacity, rows.shape[1]), np.float32)
        places = (self._added + np.arange(len(rows))) % self._capacity
        self._rows[places] = rows
        self._added += len(rows)
        self.reprioritise(places, errors)

    def sample(self, count: int) -> tuple[Places, Rows, Rows]:
        """Return places, their rows, and importance weights with a mean of 1."""
        marks = (np.arange(count) + self._random.random(count)) * (self._tree[1] / count)
        places = np.minimum(_find(self._tree, marks), len(self) - 1)
        weights = self._tree[self._leaves + places] ** -self._beta
        return places, self._rows[places], (weights / weights.mean()).astype(np.float32)

    def reprioritise(self, places: Places, errors: Rows) -> None:
        _set(self._tree, places, (np.abs(errors, dtype=np.float64) + _MIN_ERROR) ** self._alpha)


@kernel
def _set(tree: Floats, places: Places, priorities: Floats) -> None:
    for index in range(len(places)):
        node = len(tree) // 2 + places[index]
        tree[node] = priorities[index]
        while node > 1:
            node //= 2
            tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def _find(tree: Floats, marks: Floats) -> Places:
    """Return the leaf at which the running sum of priorities passes each mark."""
    places = np.empty(len(marks), np.int64)
    for index in range(len(marks)):
        node, mark = 1, marks[index]
        while node < len(tree) // 2:
            node *= 2
            if mark >= tree[node]:
                mark -= tree[node]
                node += 1
        places[index] = node - len(tree) // 2
    return places
