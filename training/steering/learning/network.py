"""A dense torch network that can be kept exactly alike for left and right."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from railloop.runtime.loops.steering.observer import SPEED
from railloop.training.steering.learning.task import Layers


class Network(nn.Module):
    """ReLU layers, then `output`. A second argument joins the values before layer `joins_at`."""

    def __init__(self, layers: Layers, joins_at: int | None = None) -> None:
        super().__init__()
        self.weights = nn.ParameterList(torch.tensor(layer[0], dtype=torch.float32) for layer in layers)
        self.biases = nn.ParameterList(torch.tensor(layer[1], dtype=torch.float32) for layer in layers)
        self._activations, self._joins_at = [layer[2] for layer in layers], joins_at
        self._pairs = list(zip(self.weights, self.biases, strict=True))  # a ParameterList is slow to walk

    def forward(self, values: Tensor, joining: Tensor | None = None) -> Tensor:
        """Return the last layer's sums, before its activation."""
        for number, (weights, bias) in enumerate(self._pairs):
            values = values.relu() if number else values
            if joining is not None and number == self._joins_at:
                values = torch.hstack([values, joining])
            values = torch.addmm(bias, values, weights)
        return values

    def layers(self) -> Layers:
        return [
            (weights.numpy(force=True).copy(), bias.numpy(force=True).copy(), activation)
            for (weights, bias), activation in zip(self._pairs, self._activations, strict=True)
        ]

    @torch.no_grad()
    def mirror(self, *, gradients: bool = False) -> None:
        """Average the weights, or their gradients, with their mirror images.

        Each neuron's twin is half a layer on. A mirror negates the outputs, and every input but the speed.
        """
        for number, pair in enumerate(self._pairs):
            weights, bias = (part.grad if gradients else part for part in pair)
            rows, columns = (size // 2 for size in weights.shape)
            image = weights.roll(rows, 0) if number else -weights
            if not number:
                image[SPEED] = weights[SPEED]
            last = number == len(self._pairs) - 1
            weights.add_(-image if last else image.roll(columns, 1)).div_(2)
            bias.add_(-bias if last else bias.roll(columns)).div_(2)

    def is_mirrored(self) -> bool:
        image = Network(self.layers())
        image.mirror()
        pairs = zip(image.parameters(), self.parameters(), strict=True)
        return all(torch.allclose(*pair, atol=1e-6) for pair in pairs)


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


def random_policy(features: int, widths: Sequence[int], mirror: bool, random: np.random.Generator) -> Layers:
    network = Network(random_layers([features, *widths], [*widths, 2], "tanh", random))
    if mirror:
        network.mirror()
    return network.layers()
