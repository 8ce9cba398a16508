from collections import Counter
from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING

from railloop.drivers.canopen.protocol import HEARTBEAT, OPERATIONAL, SYNC, Frame
from railloop.drivers.canopen.settings import CanBus
from railloop.drivers.canopen.transports import open_transport
from railloop.drivers.driver import Host
from railloop.hal.errors import InputError

if TYPE_CHECKING:
    from railloop.drivers.canopen.node import Node


class BusLink:
    """The link that all nodes on one CAN bus share."""

    def __init__(self, settings: CanBus, host: Host) -> None:
        if settings.heartbeat_timeout_s < 2 * host.tick_s:
            raise InputError(f"{settings.address}: set heartbeat_timeout_s to {2 * host.tick_s:g} or more.")
        self.settings, self._host, self.now_s = settings, host, host.clock.now_s
        self.nodes: list[Node] = []
        self.handlers: dict[int, Callable[[bytes], None]] = {}
        self.commands: list[Callable[[], Frame]] = []  # each drive's RPDO
        self.counts: Counter[str] = Counter()
        self.transport = open_transport(settings, host, self.counts)
        self.syncs, self._syncs_handled, self.sync_s = 0, 0, inf
        self._tail = [(SYNC, b""), (HEARTBEAT + settings.master_node, bytes([OPERATIONAL]))]

    @classmethod
    def shared(cls, settings: CanBus, host: Host) -> "BusLink":
        link = host.links.get(settings.address)
        if not isinstance(link, cls):
            link = host.links[settings.address] = cls(settings, host)
        return link

    def poll(self) -> None:
        if new_syncs := self.syncs - self._syncs_handled:
            self._syncs_handled = self.syncs
            for node in self.nodes:
                node.after_sync(new_syncs)
        for identifier, data in self.transport.receive():
            if handler := self.handlers.get(identifier):
                handler(data)
        for node in self.nodes:
            node.poll()

    def flush(self) -> None:
        if (gap_s := self.now_s() - self.sync_s) > self.settings.heartbeat_timeout_s:
            # The drives are braking by now, and some would start again on the next controlword.
            for node in self.nodes:
                node.after_silence(gap_s)
        frames = [command() for command in self.commands] + self._tail
        now_s = self.now_s()
        if self.transport.send(frames):
            self.syncs, self.sync_s = self.syncs + 1, now_s
        else:
            self.counts["unsent"] += 1

    def send(self, identifier: int, data: bytes) -> None:
        if not self.transport.send([(identifier, data)]):
            self.counts["unsent"] += 1

    def close(self) -> None:
        try:
            for node in self.nodes:
                node.begin_shutdown()
            while not self._is_idle():  # each node's job has its own time limits
                self.flush()
                self._host.wait_for(self._is_idle, self._host.tick_s)
        finally:
            self.transport.close()

    def _is_idle(self) -> bool:
        return not any(node.job for node in self.nodes)
