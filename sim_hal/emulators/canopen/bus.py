from collections.abc import Callable
from math import inf

from railloop.drivers.canopen.protocol import SYNC, DriveState, Frame
from railloop.drivers.canopen.settings import CanBus, Cia402, Cia406
from railloop.hal.devices import Drive, Encoder
from railloop.sim_hal.emulators.canopen.drive import EmulatedDrive
from railloop.sim_hal.emulators.canopen.encoder import EmulatedEncoder
from railloop.sim_hal.emulators.canopen.node import EmulatedNode
from railloop.sim_hal.emulators.canopen.transports import PythonCanPeer, SlcanAdapter
from railloop.sim_hal.emulators.emulator import Network
from railloop.sim_hal.emulators.wire import Wire

_STALL_S = 0.0015  # a longer gap between two calls is a stall


class CanBusEmulator:
    """A CAN bus with emulated nodes. Their sources must stamp samples on the clock that `service` gets."""

    def __init__(self, bus: CanBus, network: Network, tick_s: float = 0.01) -> None:
        self._end = SlcanAdapter(bus, network) if bus.interface == "slcan" else PythonCanPeer(bus)
        self.filenos, self.close = self._end.filenos, self._end.close
        self.nodes: list[EmulatedNode] = []
        self.on_event: Callable[[str], None] = lambda text: None
        self._tick_s, self._polled_s, self._sync_s = tick_s, inf, -inf

    @property
    def any_enabled(self) -> bool:
        return any(
            isinstance(node, EmulatedDrive) and node.power == DriveState.ENABLED for node in self.nodes
        )

    def add_drive(
        self, settings: Cia402, drive: Drive, encoder: Encoder, wire: Wire[Frame], serial: int, name: str = ""
    ) -> None:
        self.add(EmulatedDrive(settings, drive, encoder, wire, serial), name or f"node {settings.node}")

    def add_encoder(
        self, settings: Cia406, encoder: Encoder, wire: Wire[Frame], serial: int, name: str = ""
    ) -> None:
        self.add(EmulatedEncoder(settings, encoder, wire, serial), name or f"node {settings.node}")

    def add(self, node: EmulatedNode, name: str) -> None:
        node.on_event = lambda text: self.on_event(f"{name}: {text}")
        self.nodes.append(node)

    def service(self, now_s: float) -> None:
        for node in self.nodes:
            node.begin(now_s)
        for identifier, data in self._end.receive():
            if identifier == SYNC:
                self._sync_s = self._sent_s(now_s)
            for node in self.nodes:
                node.receive(identifier, data, self._sync_s)
        self._polled_s = now_s
        for node in self.nodes:
            node.finish()
        if frames := [frame for node in self.nodes for frame in node.wire.due(now_s)]:
            self._end.send(frames)

    def _sent_s(self, now_s: float) -> float:
        """Return when a SYNC was sent. After a stall of our own, the best guess is that it was on time."""
        if now_s - self._polled_s <= _STALL_S:
            return now_s
        return min(now_s, max(self._polled_s, self._sync_s + self._tick_s))
