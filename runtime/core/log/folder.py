"""The folder of logs: their names, which files are railloop's own, and the disk budget."""

import fcntl
import hashlib
import os
import re
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from railloop.hal.errors import InputError

_NAME = re.compile(r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-.*\.mcap")
_UNSAFE = re.compile(r"[^\w-]+")
_MAX_LABEL = 48  # characters, of up to four bytes each
_MARK_WITHIN_BYTES = 512
_SEAL = "\n<!-- railloop report {:012d} {} -->\n"  # the size and SHA-256 of all that comes before it
_SEAL_BYTES = len(_SEAL.format(0, hashlib.sha256().hexdigest()))


def new_stem(label: str) -> str:
    """The random end keeps names apart with no look at the disk, which the loop cannot wait for."""
    safe = _UNSAFE.sub("-", label[:_MAX_LABEL]).strip("-")
    return "-".join(filter(None, (time.strftime("%Y-%m-%dT%H-%M-%S"), safe, os.urandom(3).hex())))


def require_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            pass
    except (OSError, ValueError) as error:
        cause = "it is no folder" if isinstance(error, FileExistsError) else getattr(error, "strerror", error)
        raise InputError(
            f"{folder}: cannot write the log: {cause}. Set log.folder to another folder."
        ) from error


def claim_file(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
    except OSError as error:
        cause = "it exists, and a log is never overwritten" if path.is_file() else error.strerror
        raise InputError(f"{path}: cannot write the log: {cause}. Name another file with --log.") from error


def owner_mark(path: Path, descriptor: int) -> str:
    """What a file holds if railloop made it here, under this name. No copy or renamed file matches it."""
    place = f"{path.parent.stat().st_ino}/{os.fstat(descriptor).st_ino}/{path.name}"
    return hashlib.sha256(os.fsencode(place)).hexdigest()[:32]


def sealed(page: bytes) -> bytes:
    return page + _SEAL.format(len(page), hashlib.sha256(page).hexdigest()).encode()


def is_own_page(path: Path) -> bool:
    """Whether it is a report just as railloop wrote it."""
    return bool(_page_bytes(path)) and (content := path.read_bytes()) == sealed(content[:-_SEAL_BYTES])


def _page_bytes(path: Path) -> int:
    """The size of a page whose seal still states it, or 0. Reading every page whole would stall the log."""
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                size = file.seek(-_SEAL_BYTES, os.SEEK_END)
                if b" railloop report %012d " % size in file.read():
                    return size + _SEAL_BYTES
    return 0


class Budget:
    """Counts and deletes only files that bear their own mark, each with the unedited report beside it.

    A file being written is locked, and stays.
    """

    def __init__(self, current: Path, limit_bytes: float, on_delete: Callable[[Path], None]) -> None:
        self._current = current
        self._limit_bytes = limit_bytes
        self._on_delete = on_delete
        # An upper bound that opens no log. Most folders never come near their budget.
        self._others_bytes = sum(size for _, _, size in self._candidates())

    def make_room(self, current_bytes: int) -> None:
        if self._others_bytes + current_bytes <= self._limit_bytes:
            return
        own = [(path, size) for _, path, size in sorted(self._candidates()) if _is_own(path)]
        self._others_bytes = sum(size for _, size in own)
        for path, size in own:
            if self._others_bytes + current_bytes <= self._limit_bytes:
                break
            with suppress(OSError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                path.unlink()
                self._others_bytes -= size
                self._on_delete(path)
                if is_own_page(page := path.with_suffix(".html")):
                    page.unlink()
                    self._on_delete(page)

    def _candidates(self) -> list[tuple[int, Path, int]]:
        found = []
        for entry in os.scandir(self._current.parent):
            with suppress(OSError):  # another loop may just have deleted it
                named = _NAME.fullmatch(entry.name) and entry.name != self._current.name
                if named and entry.is_file(follow_symlinks=False):
                    path = Path(entry.path)
                    status = entry.stat()
                    size = status.st_size + _page_bytes(path.with_suffix(".html"))
                    found.append((status.st_mtime_ns, path, size))
        return found


def _is_own(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return owner_mark(path, file.fileno()).encode() in file.read(_MARK_WITHIN_BYTES)
    except OSError:
        return False
