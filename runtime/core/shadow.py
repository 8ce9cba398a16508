"""A candidate policy that sees the live inputs after each command is out, and has no way to the devices."""

from collections.abc import Sequence
from math import isfinite, nan

import numpy as np

from railloop.hal.clock import DEFAULT_RATE_HZ
from railloop.policies.policy import Policy, PolicyLate
from railloop.runtime.core.controller import Step
from railloop.runtime.core.loop import State

_MAX_LATE_S = 1.0  # without a break


class Shadow:
    """Runs a second policy beside the one in charge, so that the log holds what it would have done."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.failure: str | None = None
        self._late = 0
        self._max_late = _MAX_LATE_S * max(policy.signals.rate_hz, DEFAULT_RATE_HZ)
        self._no_answer = (nan,) * len(policy.signals.outputs)
        self._held: Sequence[float] = self._no_answer

    def answer(self, step: Step) -> Sequence[float]:
        """Return what it would have requested, or NaN. Between decisions, its last answer holds."""
        if step.decision_due or step.state in (State.STANDBY, State.STOPPED):
            self._held = self._decide(step)
        return self._held

    def _decide(self, step: Step) -> Sequence[float]:
        if step.state in (State.STANDBY, State.STOPPED):
            self.policy.reset()
        elif not self.failure and isfinite(sum(step.inputs)):
            inputs = np.array(step.inputs)
            try:
                answer: list[float] = self.policy.act(inputs).tolist()
                self._late = 0
                return answer
            except PolicyLate:
                self._late += 1
                if self._late > self._max_late:
                    self.failure = "it does not answer in time"
            except Exception as error:
                self.failure = str(error) or type(error).__name__
            finally:
                self.policy.advance(inputs, step.applied)
        return self._no_answer
