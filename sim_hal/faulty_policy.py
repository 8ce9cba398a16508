"""A policy with scripted faults."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from railloop.models.kernel import Floats
from railloop.policies.policy import Policy, PolicyLate
from railloop.sim_hal.faults import Fault, FaultyStream


def _distort(answer: list[float], fault: Fault, time_s: float) -> list[float]:
    return [value + fault.error(time_s, fault.size_nm, value) for value in answer]


class FaultyPolicy(Policy):
    """Wraps a policy, and applies scripted faults to its outputs."""

    can_warm_up = False

    def __init__(self, policy: Policy, faults: Sequence[Fault], time_s: Callable[[], float]) -> None:
        self.name, self.engine, self.signals, self.source = (
            policy.name,
            policy.engine,
            policy.signals,
            policy.source,
        )
        self._policy, self._time_s = policy, time_s
        self.passive = policy.passive
        self._answers = FaultyStream(faults, 1 / policy.signals.rate_hz, _distort, lambda old, _: old)

    def act(self, inputs: Floats) -> Floats:
        answer = self._answers.apply(self._policy.act(inputs).tolist(), self._time_s())
        if any(fault.kind == "silent" for fault in self._answers.active):
            raise PolicyLate
        return np.array(answer)

    def advance(self, inputs: Floats, applied: Sequence[float]) -> None:
        self._policy.advance(inputs, applied)

    def reset(self) -> None:
        self._policy.reset()

    def snapshot(self) -> Any:
        return self._policy.snapshot(), self._answers.snapshot()

    def restore(self, snapshot: Any) -> None:
        self._policy.restore(snapshot[0])
        self._answers.restore(*snapshot[1])
