"""How the operator is logged in: at this computer, or over a link that can be lost."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# A multiplexer answers terminal queries even with no user connected. A user may also attach
# to it remotely, wherever it was started.
_MULTIPLEXER_VARIABLES = {"TMUX": "tmux", "STY": "screen", "ZELLIJ": "zellij"}
_MULTIPLEXERS = ("tmux", "screen", "zellij", "mosh-server", "dtach", "abduco")
_SSH_VARIABLES = {"SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY"}
_LOGIN_SERVERS = ("sshd", "sshd-session", "dropbear", "telnetd", "in.telnetd")
_PATIENCE_S = 2.0


class Login(NamedTuple):
    """A login: whether it may be remote, and the multiplexer that this process runs in, if any."""

    remote: bool
    multiplexer: str | None = None


def find_login() -> Login:
    """sudo and su drop the variables, so the parent processes count too. The nearest multiplexer wins."""
    remote = False
    for program, variables in _lineage():
        named = (name for variable, name in _MULTIPLEXER_VARIABLES.items() if variable in variables)
        if multiplexer := program if program in _MULTIPLEXERS else next(named, None):
            return Login(remote=True, multiplexer=multiplexer)
        if program in _LOGIN_SERVERS:  # how the server itself was started does not matter
            return Login(remote=True)
        remote = remote or bool(variables & _SSH_VARIABLES)
    return Login(remote or _is_remote_session())


def _lineage() -> Iterator[tuple[str, set[str]]]:
    """Yield the program and the names of the variables that are set, of this process and each ancestor."""
    yield "railloop", {name for name, value in os.environ.items() if value}
    process_id = os.getppid()
    with suppress(OSError):  # an ancestor has ended, or there is no /proc
        while process_id > 1:
            folder = Path("/proc", str(process_id))
            head, _, fields = (folder / "stat").read_text(errors="replace").rpartition(")")
            program = head.partition("(")[2].partition(":")[0].lower()  # as in "tmux: server"
            yield program, _variables_in(folder / "environ")
            process_id = int(fields.split()[1])


def _variables_in(environ: Path) -> set[str]:
    try:
        entries = environ.read_text(errors="replace").split("\0")
    except OSError:  # it is another user's
        return set()
    return {name for name, _, value in (entry.partition("=") for entry in entries) if value}


def _is_remote_session() -> bool:
    """Ask systemd. After `sudo setsid`, no variable or parent process shows a remote login."""
    own_session = ["loginctl", "show-session", "", "--property=Remote"]
    try:
        told = subprocess.run(own_session, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_S)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return b"Remote=yes" in told.stdout
