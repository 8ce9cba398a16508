"""Proves that the operator's terminal is still there. Over SSH, a process outlives a dead link by minutes."""

import os
import select
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import NamedTuple

from railloop.hal.errors import DeviceError
from railloop.tools.ctl.login import Login, find_login

NO_ANSWER = "The terminal does not answer"
_QUERY, _ANSWER = b"\x1b[5n", b"\x1b[0n"  # ECMA-48 device status report
_PATIENCE_S = 1.0
_LOCAL_MODES, _CHARACTERS = 3, 6


class UnwatchedLinkError(DeviceError):
    """A motion is refused, as nothing would stop it if the operator's link were lost."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause}, so a lost link would not stop the machine. Give the command in the foreground of a "
            "plain `ssh -t` login, or add --unattended to move without that protection."
        )


class Terminal:
    """The operator's terminal. It has one open query at most, so old answers cannot hide a lost link."""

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


class LinkRule(NamedTuple):
    """What a motion asks of its operator's link."""

    real_machine: bool
    unattended: bool

    def check(self) -> Login:
        """Refuse a real machine to a remote login that has no terminal to watch."""
        login = find_login()
        if self.real_machine and login.remote and not self.unattended:
            if login.multiplexer:
                raise UnwatchedLinkError(
                    f"This runs in {login.multiplexer}, which hides whether you are connected"
                )
            if not _is_in_front():
                raise UnwatchedLinkError("This remote command does not read from a terminal")
        return login


def _is_in_front() -> bool:
    """Tell whether standard input is a terminal, and this is its foreground job."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


@contextmanager
def answering_terminal(rule: LinkRule) -> Iterator[Terminal | None]:
    """Yield standard input's terminal, if its answers prove that the operator is there."""
    login = rule.check()
    if login.multiplexer or not _is_in_front():
        yield None
        return
    descriptor = os.open("/dev/tty", os.O_RDWR | os.O_NONBLOCK)  # a new one, so stdin stays blocking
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
        elif login.remote and not rule.unattended:  # the link may have just been lost
            raise UnwatchedLinkError(NO_ANSWER)
        else:
            yield None
    finally:
        with suppress(termios.error):  # it has hung up
            termios.tcsetattr(descriptor, termios.TCSANOW, before)
        os.close(descriptor)
