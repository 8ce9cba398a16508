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
    kind: Literal["stop", "estop", "speed", "target", "probe"] = Field(description="as for `railloop ctl`")
    speed_m_per_s: float | None = Field(None, ge=0, description="for the kind speed")
    target_m: float | None = Field(None, description="for the kind target")
    periods: int | None = Field(None, ge=1, le=100, description="for the kind probe; by default 5")

    @model_validator(mode="after")
    def _check(self) -> "ScriptedOrder":
        if (self.kind == "speed") != (self.speed_m_per_s is not None):
            raise ValueError("give speed_m_per_s with the kind speed, and only with it")
        if (self.kind == "target") != (self.target_m is not None):
            raise ValueError("give target_m with the kind target, and only with it")
        if self.periods and self.kind != "probe":
            raise ValueError("give periods only with the kind probe")
        return self


class Script:
    """An inbox."""

    def __init__(self, orders: Sequence[ScriptedOrder], time_s: Callable[[], float]) -> None:
        self._waiting, self._time_s = deque(sorted(orders, key=lambda order: order.at_s)), time_s

    def __call__(self) -> Iterator[Order]:
        while self._waiting and self._waiting[0].at_s <= self._time_s() + 1e-6:
            order = self._waiting.popleft()
            value = order.speed_m_per_s or order.target_m or order.periods or 0.0
            yield Order(order.kind, float(value), source="the config")
