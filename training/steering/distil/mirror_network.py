"""The paper's network, with its weights tied so that it treats left and right exactly alike."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from railloop.policies.writer import Layer

HIDDEN_WIDTHS = (200, 400, 400, 50)
_SPEED_MIDDLE, _SPEED_SPREAD = 0.6, 3.0  # bring the share of top speed to the size of the other inputs


class MirrorNetwork(nn.Module):
    """Each neuron has a twin that sees the mirror image, and the output is their difference.

    A layer's pairs are carried as their sum, which a mirror keeps, and their difference, which
    it negates. The speed is the one input that a mirror keeps.
    """

    def __init__(self, mirrored_inputs: int, outputs: int) -> None:
        super().__init__()
        pairs = [width // 2 for width in HIDDEN_WIDTHS]
        self.kept = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([1, *pairs]))
        self.negated = nn.ModuleList(
            nn.Linear(*sizes, bias=False) for sizes in pairwise([mirrored_inputs, *pairs, outputs])
        )

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs, and the hidden layers' mean activation for each sample."""
        total, difference = (inputs[:, -1:] - _SPEED_MIDDLE) * _SPEED_SPREAD, inputs[:, :-1]
        activation = inputs.new_zeros(len(inputs))
        for kept, negated in zip(self.kept, self.negated, strict=False):
            even, odd = kept(total), negated(difference)
            neurons, twins = torch.relu(even + odd), torch.relu(even - odd)
            total, difference = neurons + twins, neurons - twins
            activation = activation + total.mean(dim=1)
        return torch.tanh(self.negated[-1](difference)), activation

    @torch.no_grad()
    def layers(self) -> list[Layer]:
        """Return the same function as plain dense layers."""
        evens = [layer.get_parameter("weight").cpu().T for layer in self.kept]
        odds = [layer.get_parameter("weight").cpu().T for layer in self.negated]
        biases = [layer.get_parameter("bias").cpu() for layer in self.kept]
        speed = evens[0] * _SPEED_SPREAD
        biases[0] = biases[0] - _SPEED_MIDDLE * speed[0]
        weights = [torch.hstack([torch.vstack([side * odds[0], speed]) for side in (1, -1)])]
        for even, odd in zip(evens[1:], odds[1:-1], strict=True):
            same, opposite = even + odd, even - odd
            weights.append(torch.vstack([torch.hstack([same, opposite]), torch.hstack([opposite, same])]))
        hidden: list[Layer] = [
            (weight.numpy(), bias.repeat(2).numpy(), "relu")
            for weight, bias in zip(weights, biases, strict=True)
        ]
        output = torch.vstack([odds[-1], -odds[-1]])
        return [*hidden, (output.numpy(), [0.0] * output.shape[1], "tanh")]
