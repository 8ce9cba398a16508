"""A dense network in torch, for any learner."""

import torch
from torch import Tensor, nn

from railloop.training.dense import Layers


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
