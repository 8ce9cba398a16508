"""An operator's orders, given in advance."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from pydantic import Field, model_validator

from railloop.models.settings import Settings
from railloop.runtime.core.loop import Order


class ScriptedOrder(Settings):
    """None of these can start a vehicle."""

    at_s: float = Field(ge=0, description="from the start of the run")
    kind: Literal["stop", "estop", "speed", "target"]
    speed_m_per_s: float | None = Field(None, ge=0, description="for the kind speed")
    target_m: float | None = Field(None, description="for the kind target")

    @model_validator(mode="after")
    def _check(self) -> "ScriptedOrder":
        if (self.kind == "speed") != (self.speed_m_per_s is not None):
            raise ValueError("give speed_m_per_s with the kind speed, and only with it")
        if (self.kind == "target") != (self.target_m is not None):
            raise ValueError("give target_m with the kind target, and only with it")
        return self


class Script:
    """An inbox."""

    def __init__(self, orders: Sequence[ScriptedOrder], time_s: Callable[[], float]) -> None:
        self._waiting, self._time_s = deque(sorted(orders, key=lambda order: order.at_s)), time_s

    def __call__(self) -> Iterator[Order]:
        while self._waiting and self._waiting[0].at_s <= self._time_s() + 1e-6:
            order = self._waiting.popleft()
            yield Order(order.kind, order.speed_m_per_s or order.target_m or 0.0, source="the config")
