"""What every inference engine offers."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from railloop.hal.errors import InputError
from railloop.models.kernel import Floats
from railloop.policies.graph import Graph


class Unsupported(InputError):
    """This engine cannot run the network, though the network may be valid."""


class Scales(NamedTuple):
    """A network's scaling: it sees `inputs / scales.inputs`, and its outputs are times `scales.outputs`."""

    inputs: Floats
    outputs: Floats


class Engine(ABC):
    """Evaluates one ONNX network on scaled inputs. The base of every engine."""

    name: str

    def __init__(self, graph: Graph, output_size: int, scales: Scales | None) -> None:
        self.input_size = graph.inputs[0].size
        self.output_size = output_size
        self.scales = scales or Scales(np.ones(self.input_size), np.ones(output_size))
        if (self.input_size, output_size) != (self.scales.inputs.size, self.scales.outputs.size):
            raise InputError(
                f"{graph.path}: the network maps {self.input_size} inputs to {output_size} outputs, and the "
                f"loop needs {self.scales.inputs.size} to {self.scales.outputs.size}. Use one of that shape."
            )

    @abstractmethod
    def run(self, inputs: Floats) -> Floats:
        """Return the scaled outputs, in an array that the next call reuses.

        All are NaN if any scaled input is not a finite float32: a ReLU or a tanh could
        otherwise turn a broken measurement into a plausible command.
        """

    def _wrong_size(self, inputs: Floats) -> ValueError:
        return ValueError(f"the network takes {self.input_size} inputs, not {inputs.size}")
