import os
import socket
from math import inf


class Notifier:
    """Sends systemd's sd_notify messages. It never waits, and does nothing outside systemd."""

    def __init__(self) -> None:
        # Removed from the environment, so that no helper process can notify in the loop's name.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self.watchdog_s = float(os.environ.pop("WATCHDOG_USEC", inf)) / 1e6
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)

    def send(self, fields: dict[str, str]) -> bool:
        """Return False if the message was not taken, as when systemd's queue is full."""
        if self._address:
            # A line break in a value would begin a field of its own.
            lines = (f"{name}={' '.join(value.split())}" for name, value in fields.items())
            try:
                self._socket.sendto("\n".join(lines).encode(errors="replace"), self._address)
            except OSError:
                return False
        return True

    def close(self) -> None:
        self._socket.close()
