"""Steering's policy network."""

from collections.abc import Sequence

import numpy as np
import torch

from railloop.runtime.loops.steering.observer import SPEED
from railloop.training.dense import Layers, random_layers
from railloop.training.network import Network


class MirroredNetwork(Network):
    """A network that can be kept exactly alike for left and right."""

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
        image = MirroredNetwork(self.layers())
        image.mirror()
        pairs = zip(image.parameters(), self.parameters(), strict=True)
        return all(torch.allclose(*pair, atol=1e-6) for pair in pairs)


def random_policy(features: int, widths: Sequence[int], mirror: bool, random: np.random.Generator) -> Layers:
    network = MirroredNetwork(random_layers([features, *widths], [*widths, 2], "tanh", random))
    if mirror:
        network.mirror()
    return network.layers()
