"""The common part of profilers that send one UDP datagram for each scan."""

import errno
import select
import socket
from collections import Counter
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from railloop.drivers.driver import Driver, Host, Role
from railloop.drivers.profilers.timeline import Timeline
from railloop.hal.errors import DeviceError
from railloop.hal.samples import Scan

if TYPE_CHECKING:
    from railloop.drivers.profilers.points import Decoder

HostName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*$", max_length=253)]
Direction = Literal["up", "down"]
Parse = Callable[[bytearray, int], tuple[int, int, int, tuple[Any, ...]]]
_MAX_DRAIN = 128  # datagrams in one call: more than a default receive buffer holds of whole scans
_OPEN_S = 2.0
_LISTEN_S = 0.03
_SILENT_S = 0.05


class DatagramDriver(Driver):
    """The settings of a profiler that sends UDP datagrams."""

    role: ClassVar[Role] = "profiler"
    model: ClassVar[str]
    remedy: ClassVar[str]  # what to try when nothing arrives

    listen_on: HostName = Field("127.0.0.1", description="this computer's address on the profiler's network")
    port: int = Field(ge=1, le=65535, description="the UDP port that this profiler alone sends to")
    sender: HostName | None = Field(None, description="take datagrams from this address only")
    serial: int | None = Field(None, ge=0, lt=1 << 32, description="take this unit only; else the one heard")

    def address(self, buses: Mapping[str, Any]) -> str:
        return f"udp://{self.listen_on}:{self.port}"

    def listen(self, name: str, host: Host, parse: Parse, decoder: "Decoder") -> "DatagramProfiler":
        address = self.address(host.buses)
        profiler = DatagramProfiler(name, self, host, parse, decoder)
        host.links[address] = profiler
        if not host.wait_for(profiler.read, _OPEN_S):
            problem = profiler.problem
        elif self.serial is None and host.wait_for(lambda: profiler.other_unit is not None, _LISTEN_S):
            problem = (
                f"both {profiler.identity} and {self.model} {profiler.other_unit} send to {address}. "
                "Give each its own port, or set `serial`."
            )
        else:
            return profiler
        host.links.pop(address).close()
        raise DeviceError(f"{name}: {problem}")


class DatagramProfiler:
    """A profiler that only receives datagrams. The newest is decoded when it is read."""

    def __init__(
        self, name: str, settings: DatagramDriver, host: Host, parse: Parse, decoder: "Decoder"
    ) -> None:
        self._settings, self._now_s, self._parse, self._decoder = settings, host.clock.now_s, parse, decoder
        self.counts: Counter[str] = Counter()
        self.other_unit: int | None = None  # another unit's serial number
        self._serial, self._timeline = settings.serial, Timeline(self.counts)
        self._newest, self._spare = (
            (raw, np.frombuffer(raw, np.uint8)) for raw in map(bytearray, [65535] * 2)
        )
        self._layout: tuple[Any, ...] | None = None  # of a packet not yet decoded
        self._scan: Scan | None = None
        self._refusal, self._empty_at_s = "", self._now_s()
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        try:
            self._sender = settings.sender and socket.gethostbyname(settings.sender)
            self._socket.bind((settings.listen_on, settings.port))
        except OSError as error:
            self._socket.close()
            remedy = {
                errno.EADDRINUSE: "Stop the program that has the port, or choose another.",
                errno.EACCES: "Choose a port above 1023.",
            }.get(error.errno or 0, "Check `sender`, and that `listen_on` is an address of this computer.")
            raise DeviceError(
                f"{name}: cannot listen on {settings.address({})}: {error.strerror}. {remedy}"
            ) from error
        self._socket.setblocking(False)
        readable = select.poll()  # far cheaper than a receive that raises
        readable.register(self._socket, select.POLLIN)
        self._is_readable = readable.poll

    @property
    def identity(self) -> str:
        return f"{self._settings.model} {self._serial}"

    @property
    def problem(self) -> str | None:
        address = self._settings.address({})
        if self._now_s() - self._timeline.heard_at_s <= _SILENT_S:
            late_ms = 1e3 * self._timeline.late_s
            if not late_ms:
                return None
            return f"scans come {late_ms:.0f} ms later than usual. Relieve the network; restart if it stays."
        if self._refusal:
            return f"only unusable datagrams come to {address}: {self._refusal}."
        return f"nothing comes to {address}. {self._settings.remedy}"

    def poll(self) -> None:
        now_s = self._now_s()
        for _ in range(_MAX_DRAIN):
            if not self._is_readable(0):
                self._empty_at_s = now_s
                return
            try:
                size, sender = self._socket.recvfrom_into(self._spare[0])
            except OSError:  # as after a bad checksum
                continue
            now_s = self._now_s()
            self._take(size, sender[0], now_s)

    def read(self) -> Scan | None:
        self.poll()
        if self._layout:
            self._scan = self._decoder.scan(self._newest[1], self._layout, self._timeline.measured_at_s)
            self._layout = None
        return self._scan

    def flush(self) -> None:
        pass

    def close(self) -> None:
        self._socket.close()

    def _take(self, size: int, sender: str, now_s: float) -> None:
        if self._sender and sender != self._sender:
            return self._refuse("foreign", f"they are from {sender}, and `sender` is {self._sender}")
        try:
            serial, counter, clock_ns, layout = self._parse(self._spare[0], size)
        except ValueError as error:
            return self._refuse("malformed", f"{error} (sent by {sender})")
        if self._serial is None:
            self._serial = serial
        elif serial != self._serial:
            self.other_unit = serial
            return self._refuse("foreign", f"they are from unit {serial}, not {self._serial}: check `serial`")
        if self._timeline.accept(counter, clock_ns * 1e-9, self._empty_at_s, now_s):
            self._newest, self._spare, self._layout, self._refusal = self._spare, self._newest, layout, ""
            self.counts["samples"] += 1
        else:
            self._refusal = "the sender's clock does not advance evenly"
        return None

    def _refuse(self, kind: str, cause: str) -> None:
        self.counts[kind] += 1
        self._refusal = cause
