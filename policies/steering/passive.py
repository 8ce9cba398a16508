"""No steering at all."""

import numpy as np

from railloop.models.kernel import Floats
from railloop.policies.policy import Policy, Signals


class Passive(Policy):
    """A policy that always gives zero, as a baseline."""

    name = "passive"
    engine = "builtin"
    passive = True

    def __init__(self, signals: Signals) -> None:
        self.signals = signals

    def act(self, inputs: Floats) -> Floats:
        return np.zeros(len(self.signals.outputs))
