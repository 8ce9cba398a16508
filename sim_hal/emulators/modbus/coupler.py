from collections.abc import Callable

from railloop.drivers.modbus.settings import Coupler
from railloop.sim_hal.emulators.emulator import Network
from railloop.sim_hal.emulators.modbus.device import RUNNING
from railloop.sim_hal.emulators.modbus.makes import MAKES
from railloop.sim_hal.emulators.modbus.ports import RtuPort, TcpPort
from railloop.sim_hal.emulators.modbus.terminals import IoTerminal
from railloop.sim_hal.emulators.wire import Wire

Answer = tuple[Callable[[bytes], None], bytes]  # how to send it, and its frame


class CouplerEmulator:
    """An emulated coupler on its port. A scripted `fault` breaks the terminal bus, and `silent` the cable."""

    def __init__(self, settings: Coupler, wire: Wire[Answer], network: Network) -> None:
        self.device = MAKES[settings.make](settings)
        self.port = (TcpPort if settings.host else RtuPort)(settings, network)
        self.terminals: list[IoTerminal] = []
        self._wire, self._baud = wire, 0 if settings.host else settings.baud

    def service(self, now_s: float) -> None:
        device, wire = self.device, self._wire
        device.bus_broken = bool(wire.has("fault"))
        if wire.has("reboot"):
            device.power_on()
            self.port.hang_up()
        device.advance(now_s)
        for request in self.port.requests(now_s):
            if not wire.has("silent", "reboot"):
                frame = request.frame(device.answer(request.data, request.host))
                due_s = now_s + self._on_the_line_s(request.data, frame)
                wire.put((request.send, frame), due_s, self._garble)
        for terminal in self.terminals:
            terminal.service()
        for send, frame in wire.due(now_s):
            send(frame)

    @property
    def is_driven(self) -> bool:
        return self.device.watchdog == RUNNING

    def filenos(self) -> list[int]:
        return self.port.filenos()

    def close(self) -> None:
        self.port.close()

    def _on_the_line_s(self, request: bytes, answer: bytes) -> float:
        """Return the time that both frames and the gap between them take on a serial line."""
        if not self._baud:
            return 0.0
        return (len(request) + 3 + len(answer)) * 11 / self._baud + max(3.5 * 11 / self._baud, 1.75e-3)

    def _garble(self, answer: Answer) -> Answer:
        """A serial line flips a bit. TCP would notice that, so there the frame is cut short."""
        send, frame = answer
        at = self._wire.random.randrange(1, len(frame))
        if not self._baud:
            return send, frame[:at]
        return send, frame[:at] + bytes([frame[at] ^ 1 << self._wire.random.randrange(8)]) + frame[at + 1 :]
