import numpy as np

from railloop.models.kernel import Floats
from railloop.policies.engines.engine import Engine, Scales
from railloop.policies.engines.native_kernel import run_program
from railloop.policies.engines.native_lowering import lower
from railloop.policies.graph import Graph

# Each step makes a pass over memory of its own. Past this many values onnxruntime, which fuses them, wins.
_MAX_FAST_VALUES = 2**18


class NativeEngine(Engine):
    """Runs a dense network in one compiled call."""

    name = "native"

    def __init__(self, graph: Graph, scales: Scales | None) -> None:
        program = lower(graph)
        super().__init__(graph, program.output_size, scales)
        self._steps, self._memory = program.link(self.scales)
        self.is_fastest = program.elementwise_values <= _MAX_FAST_VALUES
        self._outputs = np.zeros(self.output_size)
        self.run(np.zeros(self.input_size))  # compiles now, never in a tick

    def run(self, inputs: Floats) -> Floats:
        if not run_program(self._steps, self._memory, inputs, self._outputs):
            raise self._wrong_size(inputs)
        return self._outputs
