from dataclasses import dataclass
from typing import Protocol

STEP_S = 0.001
MAX_DELAYS_KEPT = 100_000


class Emulator(Protocol):
    """Serves a simulated device on the real one's protocol."""

    def service(self, now_s: float) -> None:
        """Answer what has come and send what is due, without waiting. Called after each 1 ms of physics."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Network:
    """The addresses that an emulator uses. From a config it takes only the ports."""

    listen_on: str = "127.0.0.1"
    send_to: str = "127.0.0.1"
