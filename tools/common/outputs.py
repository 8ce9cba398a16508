"""The files that commands write: refused before the work is done, and written whole or not at all."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from railloop.formats.files import atomic_file
from railloop.hal.errors import InputError


def check_output(
    path: Path, suffixes: Sequence[str] = (), *, replace: bool, inputs: Sequence[Path] = ()
) -> None:
    """Even --force replaces no folder, no device and none of the `inputs`."""
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in {' or '.join(suffixes)}.")
    with _explained(path):
        if not path.parent.is_dir():
            raise InputError(
                f"{path}: cannot write it: the folder {path.parent} does not exist. Make it first."
            )
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is {'a folder' if path.is_dir() else 'not a file'}. Name a file.")
        if path.exists() and any(map(path.samefile, filter(os.path.exists, inputs))):
            raise InputError(f"{path} is one of the files to read. Name another.")
        if os.path.lexists(path) and not replace:
            raise FileExistsError
        tempfile.TemporaryFile(dir=path.parent).close()


@contextmanager
def output_file(path: Path, *, replace: bool) -> Iterator[BinaryIO]:
    with _explained(path), atomic_file(path, replace=replace) as file:
        yield file


def write_output(path: Path, content: bytes, *, replace: bool) -> None:
    with output_file(path, replace=replace) as file:
        file.write(content)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be made a folder: {error.strerror}. Name another.") from error


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError as error:
        raise InputError(f"{path} exists. Name another file, or add --force to replace it.") from error
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}. Name another file.") from error
