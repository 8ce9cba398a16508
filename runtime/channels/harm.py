"""Judges a loop's own limits on the plant's truth, which a wrong sensor cannot hide."""

from collections.abc import Sequence

from railloop.hal.errors import InputError, call_user_code
from railloop.runtime.channels.logic import Machine, derive
from railloop.runtime.core.harm import HarmMonitor
from railloop.runtime.core.loop import State


class ChannelHarm(HarmMonitor):
    """Reports a tick in which the loop ran on, although true sensors would have stopped it."""

    def __init__(self, machine: Machine, columns: Sequence[str], keys: Sequence[str], tick_s: float) -> None:
        """`keys` names the setpoints."""
        super().__init__()
        self._machine = machine
        self._indices = {name: columns.index(f"true_{name}") for name in machine.sensors}
        self._indices |= {key: columns.index(f"status_{key}") for key in keys}
        self._applied_indices = {name: columns.index(f"applied_{name}") for name in machine.actuators}
        self._state_index = columns.index("state")
        self._tick_s = tick_s
        self._derived = machine.derived
        self._applied = {name: actuator.safe for name, actuator in machine.actuators.items()}

    def tick(self, row: Sequence[float]) -> None:
        # An actuator confirms the command of the tick before.
        values = {name: row[index] for name, index in self._indices.items()} | self._applied
        self._applied = {name: row[index] for name, index in self._applied_indices.items()}
        if not State.STANDBY < row[self._state_index] < State.STOPPING:
            self._derived = self._machine.derived
            return
        try:
            self._derived = derive(self._machine, {**values, **self._derived}, self._tick_s)
            reason = call_user_code(self._machine.reason_to_stop, {**values, **self._derived})
        except InputError as error:
            reason = f"the limits cannot be judged: {error}"
        if reason:
            self.report("beyond_limit", f"by the plant's truth at {row[0]:.2f} s, {reason}")
