"""railloop watch."""

import signal
import socket
from contextlib import closing, suppress
from ipaddress import ip_address
from pathlib import Path

from railloop.hal.errors import InputError
from railloop.tools.common.text import printable
from railloop.tools.watch.frame_buffer import FrameBuffer
from railloop.tools.watch.server import listen, serving
from railloop.tools.watch.subscriber import LoopSubscriber


def watch_command(host: str, port: int, path: Path | None) -> None:
    if not host:  # as from an empty variable; it would mean every network
        raise InputError("--listen is empty. Name an address, or 0.0.0.0 for every network.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    board = FrameBuffer()
    with suppress(KeyboardInterrupt), listen(host, port) as server, serving(board, server, host):
        _tell(announcement(*server.getsockname()[:2]))
        with closing(LoopSubscriber(board, path, _tell)) as follower:
            while True:
                follower.step()


def announcement(address: str, port: int) -> str:
    bound = ip_address(address)
    name = socket.gethostname() if bound.is_unspecified else f"[{address}]" if bound.version == 6 else address
    line = f"Open http://{name}:{port}/ in a browser. Ctrl-C ends it."
    if bound.is_loopback:
        return line
    where = "on any of this computer's networks" if bound.is_unspecified else f"who can reach {address}"
    return (
        f"{line}\nAnyone {where} can see the loop's data, names and file paths, "
        "with no password and no encryption. Nobody can give an order through it."
    )


def _tell(news: str) -> None:
    with suppress(OSError):  # keep serving if standard output is closed
        print(printable(news), flush=True)
