"""What an emulator offers, and what it is given."""

from dataclasses import dataclass
from typing import Protocol

STEP_S = 0.001


class Emulator(Protocol):
    def service(self, now_s: float) -> None:
        """Answer what has come and send what is due, without waiting. Called after each 1 ms of physics."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Network:
    """The only addresses that an emulator uses. Of a config's own, it takes just the ports."""

    listen_on: str = "127.0.0.1"
    send_to: str = "127.0.0.1"
