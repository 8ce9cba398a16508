import os
import re
import socket
import tty
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from railloop.drivers.serial_line import tcp_address
from railloop.hal.errors import DeviceError
from railloop.hal.paths import expand
from railloop.sim_hal.emulators.emulator import Network

_READ_BYTES = 4096


class SerialEnd(Protocol):
    """An emulator's end of a byte line."""

    def read(self) -> bytes:
        """Return what has come, which may be nothing."""

    def write(self, data: bytes) -> None:
        """Send. What nobody takes is lost, as on a wire."""

    def filenos(self) -> list[int]:
        """Return what becomes readable when bytes come."""

    def close(self) -> None: ...


def open_end(port: str, network: Network) -> SerialEnd:
    """Serve a driver's `port` setting, or raise DeviceError."""
    try:
        address = tcp_address(port)
    except ValueError as error:
        raise DeviceError(f"{error}. Correct the setting.") from error
    return TcpEnd(address[1], network) if address else PtyEnd(Path(expand(port)))


def listen(port: int, network: Network) -> socket.socket:
    """Return a TCP listener that never waits, or raise DeviceError."""
    try:
        listener = socket.create_server((network.listen_on, port))
    except OSError as error:
        raise DeviceError(
            f"Cannot listen on {network.listen_on}:{port}: {error.strerror}. "
            "Stop the program that has it, or choose another port above 1023."
        ) from error
    listener.setblocking(False)
    return listener


class PtyEnd:
    """A pseudo-terminal, which the driver opens through a symbolic link."""

    def __init__(self, link: Path) -> None:
        self._link = link
        remedy = "Set the port to runtime:NAME or socket://HOST:PORT."
        if link.parent.resolve().is_relative_to("/dev"):
            raise DeviceError(f"{link}: an emulator cannot stand in /dev. {remedy}")
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        try:
            if self._is_left_over():
                link.unlink()
            # A link through /proc ends with this process, so it never points to another user's terminal.
            link.symlink_to(f"/proc/{os.getpid()}/fd/{self._slave}")
        except OSError as error:
            self._close_terminal()
            if isinstance(error, FileExistsError):
                remedy = "Stop the other emulator, or choose another port."
            raise DeviceError(f"{link}: {error.strerror}. {remedy}") from error

    def _is_left_over(self) -> bool:
        if not self._link.is_symlink() or not re.fullmatch(r"/proc/\d+/fd/\d+", str(self._link.readlink())):
            return False
        # In a container, a new process often has the same id as the last one.
        return not os.path.exists(self._link) or os.path.samestat(self._link.stat(), os.fstat(self._slave))  # noqa: PTH110

    def read(self) -> bytes:
        with suppress(BlockingIOError):
            return os.read(self._master, _READ_BYTES)
        return b""

    def write(self, data: bytes) -> None:
        with suppress(BlockingIOError):
            os.write(self._master, data)

    def filenos(self) -> list[int]:
        return [self._master]

    def close(self) -> None:
        self._link.unlink(missing_ok=True)
        self._close_terminal()

    def _close_terminal(self) -> None:
        os.close(self._master)
        os.close(self._slave)


class TcpEnd:
    """A TCP listener that serves only the latest peer. `connections` counts the peers."""

    def __init__(self, port: int, network: Network) -> None:
        self._listener = listen(port, network)
        self._peer: socket.socket | None = None
        self.connections = 0

    def read(self) -> bytes:
        with suppress(OSError):
            peer, _ = self._listener.accept()
            self.hang_up()
            self._peer, self.connections = peer, self.connections + 1
            peer.setblocking(False)
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            return self._peer.recv(_READ_BYTES) if self._peer else b""
        return b""

    def write(self, data: bytes) -> None:
        if self._peer:
            with suppress(OSError):
                self._peer.send(data)

    def hang_up(self) -> None:
        if self._peer:
            self._peer.close()
        self._peer = None

    def filenos(self) -> list[int]:
        return [each.fileno() for each in (self._listener, self._peer) if each]

    def close(self) -> None:
        self.hang_up()
        self._listener.close()
