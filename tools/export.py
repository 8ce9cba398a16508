"""railloop export: a log as a table, with one row for each tick."""

import csv
import io
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json as fast_json

from railloop.hal.errors import InputError
from railloop.models.files import atomic_file
from railloop.runtime.core.log_format import to_json
from railloop.runtime.core.log_reader import Block, Log
from railloop.tools.text import printable


def export_command(source: Path, out: Path, *, replace: bool) -> None:
    write = {".csv": _write_csv, ".mat": _write_mat}.get(out.suffix.lower())
    if not write:
        raise InputError(f"{out}: the name must end in .csv or .mat.")
    log = Log(source)
    try:
        if out.exists() and out.samefile(source):
            raise InputError(f"{out} is the log itself. Name another file.")
        if out.exists() and not replace:
            raise FileExistsError
        with atomic_file(out, replace=replace) as file:
            ticks = write(log, file, out.parent)
    except FileExistsError as error:
        raise InputError(f"{out} exists. Name another file, or add --force to replace it.") from error
    except OSError as error:
        raise InputError(f"{out}: cannot write it: {error.strerror}. Name another file.") from error
    print(printable(f"Wrote {ticks} ticks to {out}."))
    if log.cut_off:
        print(printable(f"{source} was cut off there."), file=sys.stderr)


def as_text(cell: str) -> str:
    """A spreadsheet takes a leading apostrophe to mean text."""
    return re.sub(r"^(?=[-=+@\s])", "'", cell)


def _names(log: Log) -> list[str]:
    return [*map(str, log.columns), *(f"override_{rule}" for rule in log.header["rules"])]


def _tables(log: Log) -> Iterator[tuple[Block, NDArray[np.int64]]]:
    """Yield each block, and a column of 0 or 1 for each rule."""
    (overrides,) = log.index(["overrides"])
    for block in log.blocks():
        bits = block.ticks[:, [overrides]].astype(np.int64)
        yield block, bits >> np.arange(len(log.header["rules"])) & 1


def _write_csv(log: Log, file: BinaryIO, _: Path) -> int:
    head, ticks = io.StringIO(), 0
    csv.writer(head, lineterminator="\n").writerow(map(as_text, _names(log)))
    file.write(head.getvalue().encode(errors="replace"))
    for block, acted in _tables(log):
        if rows := list(map(list.__add__, block.ticks.tolist(), acted.tolist())):
            # Prints the shortest digits that read back exactly, several times faster than `repr`.
            text = fast_json(rows, inf_nan_mode="constants")[2:-2]
            file.write(text.replace(b"],[", b"\n").replace(b"Infinity", b"Inf") + b"\n")
        ticks += len(rows)
    return ticks


def _write_mat(log: Log, file: BinaryIO, folder: Path) -> int:
    """The file holds one column after another, so the rows wait on disk and not in memory."""
    from scipy.io import savemat

    names, lengths, events = _names(log), [], []
    with tempfile.TemporaryFile(dir=folder) as spool:
        for block, acted in _tables(log):
            spool.write(np.hstack((block.ticks, acted)).T.tobytes())
            lengths.append(len(acted))
            events += [event for _, event in block.events]
        savemat(file, {"header_json": to_json(log.header), "events_json": to_json(events)})
        for index, name in enumerate(names):
            column, start = np.empty(sum(lengths)), 0
            for length in lengths:
                spool.seek(column.itemsize * (start * len(names) + index * length))
                spool.readinto(column[start : start + length].data)
                start += length
            values = column if index < len(log.columns) else column.astype(bool)
            savemat(file, {re.sub(r"^(?![A-Za-z])|[^A-Za-z0-9_]", "x", name): values}, oned_as="column")
    return sum(lengths)
