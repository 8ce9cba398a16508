"""Dense networks as plain arrays. This needs no torch, so a worker starts quickly."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float32]
Layers = list[tuple[Values, Values, str | None]]  # weights[in, out], bias and activation


def forward(layers: Layers, values: Values) -> Values:
    for weights, bias, activation in layers:
        values = values @ weights + bias
        if activation:
            values = np.maximum(values, 0) if activation == "relu" else np.tanh(values)
    return values


def random_layers(
    inputs: Sequence[int], outputs: Sequence[int], last: str | None, random: np.random.Generator
) -> Layers:
    """The last layer starts small, so that tanh is far from saturation."""
    layers: Layers = []
    for number, (rows, columns) in enumerate(zip(inputs, outputs, strict=True), 1):
        bound = rows**-0.5 * (0.1 if number == len(inputs) else 1.0)
        values = random.uniform(-bound, bound, (rows + 1, columns)).astype(np.float32)
        layers.append((values[:-1], values[-1], last if number == len(inputs) else "relu"))
    return layers
