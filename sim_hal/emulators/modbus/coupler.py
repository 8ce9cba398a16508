from collections import deque
from collections.abc import Callable
from math import inf

from railloop.drivers.modbus.settings import Coupler
from railloop.sim_hal.emulators.emulator import MAX_DELAYS_KEPT, Network
from railloop.sim_hal.emulators.modbus.device import RUNNING
from railloop.sim_hal.emulators.modbus.makes import MAKES
from railloop.sim_hal.emulators.modbus.ports import ModbusRequest, RtuPort, TcpPort
from railloop.sim_hal.emulators.modbus.terminals import IoTerminal
from railloop.sim_hal.emulators.wire import Wire

Answer = tuple[Callable[[bytes], None], bytes]  # how to send it, and its frame
_CHARACTER_BITS = 11
_RTU_FRAMING_BYTES = 3
_INPUT_READS, _OUTPUT_WRITES = (2, 4), (15, 16)


class CouplerEmulator:
    """An emulated coupler on its port. A scripted `fault` breaks the terminal bus, and `silent` the cable."""

    def __init__(self, settings: Coupler, wire: Wire[Answer], network: Network) -> None:
        self.device = MAKES[settings.make](settings)
        self.port = (TcpPort if settings.host else RtuPort)(settings, network)
        self.terminals: list[IoTerminal] = []
        self._wire, self._baud = wire, 0 if settings.host else settings.baud
        self._gap_s = max(3.5 * _CHARACTER_BITS / self._baud, 1.75e-3) if self._baud else 0.0
        self._requests: deque[tuple[float, ModbusRequest]] = deque()  # each with its time of arrival
        self._sampled_s, self._answer_due_s, self._was_written = -inf, inf, True
        self.delays_s: deque[float] = deque(maxlen=MAX_DELAYS_KEPT)  # from a read to each write after it

    def service(self, now_s: float) -> None:
        device, wire = self.device, self._wire
        device.bus_broken = bool(wire.has("fault"))
        if wire.has("reboot"):
            device.power_on()
            self.port.hang_up()
        device.advance(now_s)
        for request in self.port.requests(now_s):
            arrives_s = now_s + self._line_s(len(request.data) + _RTU_FRAMING_BYTES) + self._gap_s
            self._requests.append((arrives_s, request))
        for terminal in self.terminals if self._requests else ():  # so that a read gets this step's values
            terminal.service()
        while self._requests and self._requests[0][0] <= now_s:
            arrived_s, request = self._requests.popleft()
            if not wire.has("silent", "reboot"):
                frame = request.frame(device.answer(request.data, request.host))
                self._answer_due_s = arrived_s + self._line_s(len(frame))
                wire.put((request.send, frame), self._answer_due_s, self._garble)
                self._note_delay(request.data[0], now_s)
        for terminal in self.terminals:
            terminal.service()
        for send, frame in wire.due(now_s):
            send(frame)
        if self._answer_due_s <= now_s:
            self._answer_due_s = inf

    def service_in_real_time(self, now_s: float, *, was_waiting: bool) -> None:
        self.service(now_s)

    def next_due_s(self) -> float:
        return min(self._answer_due_s, self._requests[0][0] if self._requests else inf)

    @property
    def is_driven(self) -> bool:
        return self.device.watchdog == RUNNING

    def filenos(self) -> list[int]:
        return self.port.filenos()

    def close(self) -> None:
        self.port.close()

    def _line_s(self, characters: int) -> float:
        return characters * _CHARACTER_BITS / self._baud if self._baud else 0.0

    def _note_delay(self, function: int, now_s: float) -> None:
        """A poll's sample has the time of its first read."""
        if function in _INPUT_READS and self._was_written:
            self._sampled_s, self._was_written = now_s, False
        elif function in _OUTPUT_WRITES:
            self._was_written = True
            if self._sampled_s > -inf:
                self.delays_s.append(now_s - self._sampled_s)

    def _garble(self, answer: Answer) -> Answer:
        """A serial line flips a bit. TCP would notice that, so there the frame is cut short."""
        send, frame = answer
        at = self._wire.random.randrange(1, len(frame))
        if not self._baud:
            return send, frame[:at]
        return send, frame[:at] + bytes([frame[at] ^ 1 << self._wire.random.randrange(8)]) + frame[at + 1 :]
