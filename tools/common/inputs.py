"""Tells what kind of file a command was given."""

from contextlib import suppress
from pathlib import Path

_LOG_START = b"\x89MCAP"


def first_bytes(path: Path, count: int) -> bytes:
    """Return the start of a file. It is empty for a pipe, which reads only once, or an unreadable file."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(count)
    return b""


def is_log(path: Path) -> bool:
    return path.suffix.lower() == ".mcap" or first_bytes(path, len(_LOG_START)) == _LOG_START
