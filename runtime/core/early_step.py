"""The controller's step, taken once before the deadline."""

from collections.abc import Sequence
from typing import Generic

from railloop.runtime.core.controller import Controller, Step
from railloop.runtime.core.loop import Measured, Order
from railloop.runtime.core.snapshot import Checkpoint


class EarlyStep(Generic[Measured]):
    """Takes a tick's step shortly before its deadline, on the samples that have come by then.

    If the tick finds the same measurements and no orders, that step stands. Otherwise it is undone, and
    it has only warmed the caches. Either way the result is that of one step at the deadline.
    """

    def __init__(self, controller: Controller[Measured]) -> None:
        self._controller = controller
        self._checkpoint: Checkpoint | None = None
        self._taken: tuple[Measured, Step, Checkpoint] | None = None

    def take(self, measured: Measured, now_s: float, *, may_stand: bool) -> None:
        """`now_s` is the coming deadline. Call `step` for that deadline next, or else `undo`."""
        controller = self._controller
        self._checkpoint = self._checkpoint or Checkpoint(controller)
        self._checkpoint.save()
        policy = controller.policy
        controller.policy = policy if policy.can_warm_up else controller.fallback
        self._taken = measured, controller.step(measured, now_s), self._checkpoint
        controller.policy = policy
        if not (may_stand and policy.can_warm_up):
            self.undo()

    def step(self, measured: Measured, now_s: float, orders: Sequence[Order]) -> Step:
        """Return what `Controller.step` would."""
        if taken := self._taken:
            if not orders and taken[0] == measured:
                self._taken = None
                return taken[1]
            self.undo()
        return self._controller.step(measured, now_s, orders)

    def undo(self) -> None:
        if self._taken:
            self._taken[2].roll_back()
            self._taken = None
