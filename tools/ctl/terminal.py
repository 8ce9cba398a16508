"""Proves that the operator's terminal is still there. Over SSH, a process outlives a dead link by minutes."""

import os
import select
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from railloop.hal.errors import DeviceError

_QUERY, _ANSWER = b"\x1b[5n", b"\x1b[0n"  # ECMA-48 device status report
_PATIENCE_S = 1.0
_LOCAL_MODES, _CHARACTERS = 3, 6


class Terminal:
    """One query is out at a time, so that answers cannot pile up and vouch for a link that has died."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._typed, self.asked = descriptor, b"", False

    def ask(self) -> None:
        if not self.asked:
            with suppress(OSError):
                os.write(self._descriptor, _QUERY)
                self.asked = True

    def answered(self, patience_s: float = 0.0) -> bool:
        deadline_s = monotonic() + patience_s
        with suppress(OSError):
            while self.asked and select.select([self._descriptor], [], [], patience_s)[0]:
                typed = os.read(self._descriptor, 4096)
                self._typed = self._typed[1 - len(_ANSWER) :] + typed
                if _ANSWER in self._typed:
                    self.asked = False
                    return True
                if not typed or (patience_s := deadline_s - monotonic()) <= 0:
                    break
        return False


@contextmanager
def answering_terminal() -> Iterator[Terminal | None]:
    """Yield standard input's terminal, if this is its foreground job and it answers."""
    try:
        in_front = os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        in_front = False
    if not in_front:
        yield None
        return
    descriptor = os.open("/dev/tty", os.O_RDWR | os.O_NONBLOCK)  # its own, so that others still block
    terminal = Terminal(descriptor)
    before, quiet = termios.tcgetattr(descriptor), termios.tcgetattr(descriptor)
    quiet[_LOCAL_MODES] = quiet[_LOCAL_MODES] & ~(termios.ICANON | termios.ECHO) | termios.NOFLSH
    quiet[_CHARACTERS][termios.VMIN], quiet[_CHARACTERS][termios.VTIME] = 1, 0
    try:
        termios.tcsetattr(descriptor, termios.TCSANOW, quiet)
        terminal.ask()
        if terminal.answered(_PATIENCE_S):
            yield terminal
            terminal.answered(_PATIENCE_S)  # else the shell would read it
        elif "SSH_CONNECTION" in os.environ:  # the link may have died this very second
            raise DeviceError(
                "The terminal does not answer, so a lost link would go unnoticed. "
                "Try again, or add `< /dev/null` to move without that protection."
            )
        else:
            yield None
    finally:
        with suppress(termios.error):  # it has hung up
            termios.tcsetattr(descriptor, termios.TCSANOW, before)
        os.close(descriptor)
