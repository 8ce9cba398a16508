"""Fills in the unit files beside this module. They use nothing newer than systemd 237."""

import os
import re
from collections.abc import Mapping, Sequence
from math import ceil
from pathlib import Path

from railloop.hal.errors import InputError
from railloop.hal.paths import SERVICE_HOME
from railloop.systemd.realtime import MAX_PRIORITY

SERVICE, USER, STATE = "railloop.service", "railloop", SERVICE_HOME
INTERFACE_NAME = re.compile(r"\w[\w.-]{0,14}", re.ASCII)
_PLAIN = re.compile(r"[\w./+-]+", re.ASCII)
_CLOSING_S = 30  # for the drives and the log, after braking


def render_units(
    command: Sequence[str],
    bitrates: Mapping[str, int],
    *,
    braking_s: float,
    groups: Sequence[str],
    log_folder: Path,
) -> dict[str, str]:
    """Return each unit's text by its name. `bitrates` has one for each SocketCAN interface."""
    can_units = {
        f"railloop-can-{channel}.service": _template("railloop-can.service").format(
            channel=channel, bitrate=bitrate, device=_device_unit(channel)
        )
        for channel, bitrate in bitrates.items()
    }
    if not _PLAIN.fullmatch(command[0]):  # systemd takes few characters in a program's own path
        command = ["/bin/sh", "-c", 'exec "$@"', "railloop", *command]
    service = _template(SERVICE).format(
        command=" ".join(map(_argument, command)),
        can_units="".join(f" {name}" for name in can_units),
        user=USER,
        groups=" ".join(groups),
        state=STATE,
        stop_s=_CLOSING_S + ceil(2 * braking_s),
        priority=MAX_PRIORITY,
        writable="" if log_folder.is_relative_to(STATE) else _writable(str(log_folder)),
    )
    return {SERVICE: service, **can_units}


def _template(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _device_unit(channel: str) -> str:
    return "sys-subsystem-net-devices-" + channel.replace("-", r"\x2d") + ".device"


def _argument(text: str) -> str:
    """Quote one word of a command line, where % is a specifier and $ a variable."""
    if _PLAIN.fullmatch(text):
        return text
    escaped = (
        char if char.isprintable() else "".join(f"\\x{byte:02x}" for byte in os.fsencode(char))
        for char in _escape(text).replace("$", "$$")
    )
    return f'"{"".join(escaped)}"'


def _writable(folder: str) -> str:
    """Quote a path for a list of paths. The minus lets the service start when the folder is missing."""
    if not folder.isprintable():
        raise InputError(f"log.folder: systemd cannot be told the name {folder!r}. Choose a plainer one.")
    return f' "-{_escape(folder)}"'


def _escape(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
