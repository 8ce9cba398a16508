"""Tells what kind of file a command was given."""

from contextlib import suppress
from pathlib import Path

_LOG_START = b"\x89MCAP"


def first_bytes(path: Path, count: int) -> bytes:
    """Empty for a pipe, which can be read only once, and where the file's reader will say what is wrong."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(count)
    return b""


def is_log(path: Path) -> bool:
    return path.suffix.lower() == ".mcap" or first_bytes(path, len(_LOG_START)) == _LOG_START
