"""Control laws written as plain methods."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from railloop.hal.errors import InputError, call_user_code
from railloop.models.kernel import Floats
from railloop.policies.policy import Policy, Signals
from railloop.policies.target import PolicyTarget


class Laws(PolicyTarget):
    """A loop's signals and laws. Each of `laws` is a method that takes each input by name.

    It returns the outputs, and keeps no state. A field takes the value of the config's key of its name.
    """

    def law(self, name: str) -> Policy:
        return _MethodPolicy(name, self.signals, getattr(self, name))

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
        answer = call_user_code(self._method, **dict(zip(self.signals.inputs, inputs.tolist(), strict=True)))
        with suppress(TypeError, ValueError):
            return np.array([float(value) for value in np.ravel(answer)]).reshape(size)
        raise InputError(
            f"The law {self.name} must return [{', '.join(self.signals.outputs)}], not {answer}."
        )
