"""How long one period's frames take on a CAN bus."""

from collections.abc import Sequence
from math import ceil, floor
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from railloop.drivers.canopen.settings import CanBus, CanNode

# Allowances beside the time on the wire. None was measured on hardware.
_ADAPTER_S = 250e-6  # in each direction
_NODE_S = 300e-6  # from the SYNC until its answer is ready
_DECODE_S = 250e-6  # for the loop to take the answers in
_SYNC_BYTES, _HEARTBEAT_BYTES, _LONGEST_BYTES = 0, 1, 8


def frame_s(data_bytes: int, bitrate: float) -> float:
    """Return a frame's time on the bus, with the most stuff bits that it can have."""
    return (55 + 10 * data_bytes) / bitrate


def serial_s(data_bytes: int, baud: float) -> float:
    """Return a frame's time as slcan text on a serial line."""
    return (6 + 2 * data_bytes) * 10 / baud


class CycleTiming:
    """One period on a bus: the SYNC and its answers, then the commands and the heartbeat."""

    def __init__(self, bus: "CanBus", nodes: Sequence["CanNode"]) -> None:
        self._bus = bus
        self._answer_sizes = [_SYNC_BYTES, *(size for node in nodes for size in node.tpdo_bytes)]
        self._command_sizes = [*(size for node in nodes for size in node.rpdo_bytes), _HEARTBEAT_BYTES]

    @property
    def lead_s(self) -> float:
        """The time allowed from the SYNC until all answers are in."""
        other_frame_s = frame_s(_LONGEST_BYTES, self._bus.bitrate)  # it may have the bus just then
        needed_s = other_frame_s + self._wire_s(self._answer_sizes) + 2 * _ADAPTER_S + _NODE_S + _DECODE_S
        return self._bus.sample_lead_s or ceil(needed_s * 1e4) / 1e4

    def require_period(self, tick_s: float, key: str) -> None:
        """Raise ValueError, with the arithmetic, if a period is too short. `key` names the bus's settings."""
        bus, lead_s = self._bus, self.lead_s
        answers_s, commands_s = self._wire_s(self._answer_sizes), self._wire_s(self._command_sizes)
        line = f"{bus.bitrate} bit/s" + (f" and {bus.serial_baud} baud" if bus.serial_baud else "")
        answers = (
            f"the SYNC and {len(self._answer_sizes) - 1} answers take {answers_s * 1e3:.2f} ms at {line}"
        )
        if lead_s < answers_s:
            raise ValueError(f"{key}.sample_lead_s: {answers}. Set more than that, or leave it out")
        if (cycle_s := lead_s + commands_s) <= tick_s:
            return
        remedies = [f"set rate_hz to {floor(1 / cycle_s)} or less"] if cycle_s <= 1 / 50 else []
        remedies += ["raise the bitrate"] if bus.bitrate < 1_000_000 else []
        remedies += ["raise tty_baudrate (leave it out for a native USB adapter)"] if bus.serial_baud else []
        remedies += ["move nodes to a second bus", "set a shorter sample_lead_s if the devices are faster"]
        raise ValueError(
            f"rate_hz: {key} cannot serve {1 / tick_s:g} Hz. In each period {answers}, the adapter and the "
            f"nodes are allowed {(lead_s - answers_s) * 1e3:.2f} ms, and the commands and the heartbeat take "
            f"{commands_s * 1e3:.2f} ms. That is {cycle_s * 1e3:.2f} ms, and the period is "
            f"{tick_s * 1e3:.2f} ms. To correct it, {', or '.join(remedies)}"
        )

    def _wire_s(self, sizes: Sequence[int]) -> float:
        bitrate, baud = self._bus.bitrate, self._bus.serial_baud
        return sum(frame_s(size, bitrate) + (serial_s(size, baud) if baud else 0.0) for size in sizes)
