"""One process at a time on each real device and bus. The kernel lets go of a claim when its holder dies."""

import fcntl
import hashlib
import os
import shlex
import stat
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from railloop.drivers.driver import Driver
from railloop.drivers.serial_line import port_address
from railloop.hal.errors import DeviceError

_SYSTEM_LOCKS = Path("/run/lock")
_MAX_HOLDER_BYTES = 300


class Claims:
    """The lock files that this process holds on its devices."""

    def __init__(self, buses: Mapping[str, Any]) -> None:
        self._buses = buses
        self._held: dict[Path, int] = {}

    def take(self, name: str, device: Driver) -> None:
        """Claim a device, or raise DeviceError with who has it."""
        if (address := self._address(device)) is None:
            return
        path = _folder() / f"railloop-{hashlib.sha256(os.fsencode(address)).hexdigest()[:20]}"
        try:
            while path not in self._held:
                self._lock(path, f"{name}: {address}")
        except OSError as error:
            raise DeviceError(
                f"{name}: cannot claim {address} in {path} ({error.strerror}). Make that writable."
            ) from error

    def close(self) -> None:
        while self._held:
            path, descriptor = self._held.popitem()
            with suppress(OSError):  # only its maker may
                path.unlink()
            os.close(descriptor)

    def _address(self, device: Driver) -> str | None:
        """A bus has one master, so a node claims its whole bus, and a channel its whole coupler."""
        if coupler := self._buses.get(getattr(device, "coupler", "")):
            return str(coupler.address)
        bus = self._buses.get(getattr(device, "bus", ""))
        if bus is None:
            return device.address(self._buses)
        if bus.interface == "virtual":  # it exists only within this process
            return None
        return port_address(bus.channel) if bus.interface == "slcan" else str(bus.address)

    def _lock(self, path: Path, what: str) -> None:
        descriptor = _open_for_all(path)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                holder = os.read(descriptor, _MAX_HOLDER_BYTES).decode(errors="replace") or "another process"
                raise DeviceError(f"{what} is in use by {holder}. End that first.") from None
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
                raise DeviceError(f"{path} is no lock file. Remove it.")
            if status.st_nlink:  # else its last holder has just removed it
                os.ftruncate(descriptor, 0)
                os.write(descriptor, os.fsencode(_this_process())[:_MAX_HOLDER_BYTES])
                self._held[path] = descriptor
        finally:
            if path not in self._held:
                os.close(descriptor)


def _folder() -> Path:
    """Every user must come to the same one, so this goes by its mode and not by what this user may do."""
    with suppress(OSError):
        if _SYSTEM_LOCKS.stat().st_mode & stat.S_IWOTH:
            return _SYSTEM_LOCKS
    return Path("/tmp")


def _open_for_all(path: Path) -> int:
    """In a shared folder, Linux may refuse O_CREAT on another user's file, even to root."""
    while True:
        with suppress(FileNotFoundError):
            return os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
        with suppress(FileExistsError):
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
            os.fchmod(descriptor, 0o666)
            return descriptor


def _this_process() -> str:
    return f"process {os.getpid()} of user {os.getuid()} (railloop {shlex.join(sys.argv[1:3])})"
