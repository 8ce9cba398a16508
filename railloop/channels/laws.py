"""Control laws written as plain methods."""

from collections.abc import Callable
from typing import Any

import numpy as np

from railloop.models.kernel import Floats
from railloop.policies.policy import Policy, Signals
from railloop.policies.target import PolicyTarget


class Laws(PolicyTarget):
    """A loop's signals and laws. Each of `laws` is a method that takes the inputs and returns the outputs.

    A law keeps no state. Each field of this class is filled from the config's key of the same name.
    """

    def law(self, name: str) -> Policy:
        return _MethodPolicy(name, self.law_signals, getattr(self, name))

    def outline(self) -> dict[str, Any]:
        return {}


class _MethodPolicy(Policy):
    engine = "builtin"

    def __init__(self, name: str, signals: Signals, method: Callable[..., Any]) -> None:
        self.name, self.signals, self._method = name, signals, method

    def act(self, inputs: Floats) -> Floats:
        size = len(self.signals.outputs)
        if not np.isfinite(inputs).all():
            return np.full(size, np.nan)
        return np.array(self._method(*inputs.tolist()), np.float64).reshape(size)
