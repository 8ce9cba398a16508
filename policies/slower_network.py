"""Runs a network at the rate of its training, within a faster loop."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from railloop.models.kernel import Floats
from railloop.policies.policy import Policy


class SlowerNetwork(Policy):
    """A policy for each tick of a loop, which asks a slower network and holds its answer in between.

    Each decision falls on the tick nearest to its time, so the mean rate is exact: 100 Hz within 250 Hz
    decides after 2 and 3 ticks in turn. An input that is a difference over one tick is widened to the
    same difference over the network's period, as in its training. A shorter one would be noisier.
    """

    _ticks_left: float  # until the next decision
    _ticks: int  # since the last decision
    _ticks_before: int  # in the period before it
    _sum: Floats  # of the inputs since the last decision
    _sum_of_sums: Floats
    _carried: Floats  # what the period before adds to a second difference
    _held: Floats | None  # the last decision's inputs, or None when the next one is due
    _weights: Floats
    _offsets: Floats
    _asked: Floats
    _answer: Floats | None  # to `_asked`

    def __init__(self, network: Policy, loop_rate_hz: float) -> None:
        self.name, self.engine, self.source = network.name, network.engine, network.source
        self.signals = signals = replace(network.signals, rate_hz=loop_rate_hz)
        self._network = network
        self._ticks_per_decision = loop_rate_hz / network.signals.rate_hz
        self._first = np.isin(signals.inputs, signals.first_differences)
        self._second = np.isin(signals.inputs, signals.second_differences)
        self.reset()

    def act(self, inputs: Floats) -> Floats:
        if self._held is None:
            self._answer, self._asked = None, inputs * self._weights + self._offsets
        if self._answer is None:
            self._answer = self._network.act(self._asked).copy()
        return self._answer

    def advance(self, inputs: Floats, applied: Sequence[float]) -> None:
        if not np.isfinite(inputs).all():
            return
        self._ticks += 1
        self._sum += inputs
        self._sum_of_sums += self._sum
        if self._held is None:  # this tick had a decision
            self._held = inputs * self._weights + self._offsets
            if not np.array_equal(self._held, self._asked):  # `act` was not called with these inputs
                self._answer, self._asked = None, self._held
            self._carried = self._sum - self._sum_of_sums / self._ticks
            self._sum[:] = self._sum_of_sums[:] = 0.0
            self._ticks_before, self._ticks = self._ticks, 0
            self._ticks_left += self._ticks_per_decision
        self._ticks_left -= 1
        if self._ticks_left < 0.5:
            # Only now, so that the network gives the same answer for the whole of its period.
            self._network.advance(self._held, applied)
            self._held = None
            self._prepare()

    def reset(self) -> None:
        self._network.reset()
        self._ticks_left = 0.0
        self._ticks = self._ticks_before = 0
        self._sum, self._sum_of_sums, self._carried = np.zeros((3, len(self.signals.inputs)))
        self._held = None
        self._prepare()

    def snapshot(self) -> Any:
        return {
            "network": self._network.snapshot(),
            "ticks": [self._ticks_left, self._ticks, self._ticks_before],
            "sums": [self._sum.tolist(), self._sum_of_sums.tolist(), self._carried.tolist()],
            "held": None if self._held is None else self._held.tolist(),
        }

    def restore(self, snapshot: Any) -> None:
        self._network.restore(snapshot["network"])
        self._ticks_left, self._ticks, self._ticks_before = snapshot["ticks"]
        self._sum, self._sum_of_sums, self._carried = np.array(snapshot["sums"])
        self._held = None if snapshot["held"] is None else np.array(snapshot["held"])
        self._prepare()

    def _prepare(self) -> None:
        """Work out all of the next decision's inputs but the part that its own tick adds.

        A first difference over the period is the mean of those over its ticks. A second difference is
        a mean over two periods, with weights that rise through one and fall through the other.
        """
        self._answer = None
        self._asked = np.empty(0) if self._held is None else self._held
        ticks = self._ticks + 1
        first = self._first / ticks
        # The first decision has no period before it.
        second = self._second * (2 / (self._ticks_before + ticks) if self._ticks_before else 0.0)
        self._weights = ~(self._first | self._second) + first + second / ticks
        self._offsets = first * self._sum + second * (self._carried + (self._sum_of_sums + self._sum) / ticks)
