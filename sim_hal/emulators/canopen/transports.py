"""How emulated nodes reach a bus: as an slcan adapter, or as a peer on a python-can interface."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from railloop.drivers.canopen import slcan
from railloop.drivers.canopen.protocol import Frame
from railloop.drivers.canopen.settings import CanBus
from railloop.drivers.canopen.transports import DirectTransport, open_python_can
from railloop.sim_hal.emulators.canopen.node import DAMAGED
from railloop.sim_hal.emulators.emulator import Network
from railloop.sim_hal.emulators.serial_end import open_end


class SlcanAdapter:
    """An emulated slcan adapter. It passes frames only while it is open at the bus's bit rate."""

    def __init__(self, bus: CanBus, network: Network) -> None:
        self._end, self._reader = open_end(bus.channel, network), slcan.LineReader(Counter())
        self._bus_rate, self._rate, self._is_open = slcan.BITRATES.get(bus.bitrate), b"", False
        self.filenos, self.close = self._end.filenos, self._end.close

    def receive(self) -> list[Frame]:
        frames = []
        for line in self._reader.lines(self._end.read()):
            if frame := slcan.decode(line):
                if self._is_on_the_bus():
                    frames.append(frame)
            else:
                self._end.write(b"\r" if self._execute(line) else b"\a")
        return frames

    def send(self, frames: Sequence[Frame]) -> None:
        if self._is_on_the_bus():
            self._end.write(b"".join(_line(*frame) for frame in frames))

    def _is_on_the_bus(self) -> bool:
        return self._is_open and self._rate == self._bus_rate

    def _execute(self, command: bytes) -> bool:
        if command == b"C" or (command == b"O" and not self._is_open):
            self._is_open = command == b"O"
        elif command in slcan.BITRATES.values() and not self._is_open:
            self._rate = command
        else:
            return command == b""
        return True


def _line(identifier: int, data: bytes) -> bytes:
    line = slcan.encode([(identifier & ~DAMAGED, data)])
    return line[:-2] + b"\xff\r" if identifier & DAMAGED else line


class PythonCanPeer:
    """The emulated nodes' connection to a python-can interface."""

    def __init__(self, bus: CanBus) -> None:
        self._bus = open_python_can(bus)
        self._direct = DirectTransport(self._bus)
        self.receive, self.close = self._direct.receive, self._direct.close

    def send(self, frames: Sequence[Frame]) -> None:
        """CAN's checksum lets no changed bit through, so a damaged frame is one of the wrong length."""
        self._direct.send([(key & ~DAMAGED, data[:-1] if key & DAMAGED else data) for key, data in frames])

    def filenos(self) -> list[int]:
        with suppress(NotImplementedError):
            return [fileno] if (fileno := self._bus.fileno()) >= 0 else []
        return []
