"""An operator's orders, given in advance."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence

from pydantic import ConfigDict, Field

from railloop.hal.plugins import (
    Command,
    loop_spec,
)
from railloop.models.settings import Settings
from railloop.runtime.core.loop import Order

STOPS = ("stop", "estop")


def scripted_commands(loop: str) -> dict[str, Command]:
    return {command.name: command for command in loop_spec(loop).commands if command.scripted}


class ScriptedOrder(Settings):
    """A stop, or one of the loop's commands with its value under the command's key. None starts motion."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float | None] = Field(init=False)

    at_s: float = Field(ge=0, description="from the start of the run")
    kind: str = Field(description="as for `railloop ctl`")

    def value(self, default: float | None = None) -> float:
        return next(iter(self._given().values()), default or 0.0)

    def problem(self, loop: str) -> str | None:
        """Return the key that is wrong for this loop, and the remedy."""
        commands = scripted_commands(loop)
        given = self._given()
        if self.kind not in (kinds := (*STOPS, *commands)):
            return f"kind: the {loop} loop has no {self.kind} here. Use one of: {', '.join(kinds)}"
        command = commands.get(self.kind)
        if strays := [key for key in given if not command or key != command.key]:
            wanted = command.key if command else "no value"
            return f"{strays[0]}: unknown key. The kind {self.kind} takes {wanted}"
        if not command or (not given and command.default is not None):
            return None
        if not given:
            return f"kind: give {command.key} with the kind {self.kind}"
        if not command.low <= (value := self.value()) <= command.high or (command.whole and value % 1):
            number = "whole number" if command.whole else "number"
            return f"{command.key}: give a {number} from {command.low:g} to {command.high:g}"
        return None

    def _given(self) -> dict[str, float]:
        return {key: value for key, value in self.__pydantic_extra__.items() if value is not None}


class Script:
    """An inbox that gives each scripted order when its time has come."""

    def __init__(self, orders: Sequence[ScriptedOrder], loop: str, time_s: Callable[[], float]) -> None:
        self._waiting = deque(sorted(orders, key=lambda order: order.at_s))
        self._defaults = {name: command.default for name, command in scripted_commands(loop).items()}
        self._time_s = time_s

    def __call__(self) -> Iterator[Order]:
        while self._waiting and self._waiting[0].at_s <= self._time_s() + 1e-6:
            order = self._waiting.popleft()
            yield Order(order.kind, order.value(self._defaults.get(order.kind)), source="the config")
