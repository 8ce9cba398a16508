"""Columns of numbers from a text table, as spreadsheets, instruments and people write them."""

import csv
import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import webencodings

from railloop.calibration.table_cells import Numbers, Row, find_delimiter, header_cells, rows
from railloop.hal.errors import InputError
from railloop.models.kernel import Floats

MAX_BYTES = 100 << 20
MAX_LINES = 2_000_000
MAX_LINE_LENGTH = 10_000
HEAD_LINES = 200  # where the header is looked for
_ABOUT_A_VALUE = {"error", "err", "std", "sd", "sigma", "uncertainty", "quality", "index"}
_BRACKETED = re.compile(r"[(\[]\s*[^\W\d_]+\s*[)\]]")

MILLIMETRES = {
    **dict.fromkeys(("mm", "millimetres", "millimeters"), 1.0),
    **dict.fromkeys(("m", "metres", "meters"), 1e3),
    **dict.fromkeys(("um", "µm", "μm", "microns"), 1e-3),
    **dict.fromkeys(("inch", "inches", "in"), 25.4),
    "cm": 10.0,
    "nm": 1e-6,
}


class Column(NamedTuple):
    title: str
    words: Sequence[str]  # that name it in a header, the surest first
    units: Mapping[str, float]  # each as a multiple of the first, which is assumed where none is stated


def read_columns(content: bytes, name: str, columns: Sequence[Column]) -> list[Floats]:
    """Return these columns, with NaN for blanks. With no header, the table must hold just these, in order."""
    with opened(content, name) as lines:
        return _read(lines, columns)


def missing_columns(content: bytes, name: str, layouts: Sequence[Sequence[Column]]) -> list[list[Column]]:
    """For each layout, the columns that the likeliest header does not name."""

    def unnamed(columns: Sequence[Column], cells: Sequence[str]) -> list[Column]:
        named = [{*header_words(cell)} for cell in cells]
        return [
            each
            for each in columns
            if not any({*way.split()} <= words for way in each.words for words in named)
        ]

    with opened(content, name) as lines:
        delimiter = find_delimiter(lines[:HEAD_LINES])
        heads = [header_cells(line, delimiter) for line in lines[:HEAD_LINES]]
    heads = [cells for cells in heads if not Row(0, cells).numbers()] or [[]]
    return [min((unnamed(columns, cells) for cells in heads), key=len) for columns in layouts]


def file_content(path: Path, remedy: str) -> bytes:
    """Return enough of a file to tell whether it is too large."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. {remedy}") from error


@contextmanager
def opened(content: bytes, name: str) -> Iterator[list[str]]:
    """Yield a table's lines. A ValueError in the block becomes an InputError that names the file."""
    if len(content) > MAX_BYTES or max(content.count(b"\n"), content.count(b"\r")) > MAX_LINES:
        raise InputError(f"{name}: over {MAX_BYTES >> 20} MB or {MAX_LINES:,} lines. Split it.")
    text = webencodings.decode(content, "utf-8")[0]  # a byte-order mark overrides that
    if "\0" in text:
        raise InputError(f"{name}: not UTF-8 text. Save it as CSV UTF-8.")
    lines = re.split(r"\r\n?|\n", text)
    if max(map(len, lines)) > MAX_LINE_LENGTH:
        raise InputError(
            f"{name}: a line has over {MAX_LINE_LENGTH:,} characters. Lay the values out in columns."
        )
    try:
        yield lines
    except (ValueError, csv.Error) as error:
        raise InputError(f"{name}: {error}") from error


def _read(lines: list[str], columns: Sequence[Column]) -> list[Floats]:
    delimiter = find_delimiter(lines[:HEAD_LINES])
    header, places, start = _layout(lines[:HEAD_LINES], delimiter, columns)
    factors = [
        unit_factor(header, place, column) or 1.0 for place, column in zip(places, columns, strict=True)
    ]
    if any(rows(lines, delimiter, start)):
        with suppress(ValueError):  # numpy is many times faster, and takes nothing but plain numbers
            table = np.loadtxt(lines[start:], delimiter=delimiter.strip(" ") or None, comments=None, ndmin=2)
            if table.shape[1] == len(header.cells):
                return list((table[:, places] * factors).T)
    return list((_cell_by_cell(lines, delimiter, header, places, start) * factors).T)


def _cell_by_cell(lines: list[str], delimiter: str, header: Row, places: list[int], start: int) -> Floats:
    width, values, numbers = len(header.cells), array("d"), Numbers()
    # With spaces between the columns, a gap can be placed only if there are no others to choose from.
    may_be_short = delimiter != " " or width == len(places)
    footer: ValueError | None = None
    for line, cells in rows(lines, delimiter, start):
        try:
            if len(cells) != width:
                cells = resized(line, cells, width, may_be_short)
            row = [numbers.read(cells[place], line) for place in places]
        except ValueError as error:
            if Row(line, cells).numbers():
                raise
            if cells != header.cells:
                footer = footer or error  # words may end a table, but not interrupt it
            continue
        if footer:
            raise footer
        values.extend(row)
    if footer and not values:
        raise footer
    numbers.check()
    return np.frombuffer(values).reshape(-1, len(places))


def resized(line: int, cells: list[str], width: int, may_be_short: bool) -> list[str]:
    if "".join(cells[width:]).strip() or (len(cells) < width and not may_be_short):
        raise ValueError(
            f"line {line} has {len(cells)} values, but the table has {width} columns. "
            "Write NaN for a missing value, and quote numbers that hold the separator."
        )
    return (cells + [""] * width)[:width]


def _layout(lines: Sequence[str], delimiter: str, columns: Sequence[Column]) -> tuple[Row, list[int], int]:
    """Return the header (blank if there is none), where the columns are, and the first line's index."""
    later = (
        row for row in map(Row._make, rows(lines, delimiter)) if row.numbers() > 1 or row.looks_like_data()
    )
    if not (data := list(islice(later, 6))):
        raise ValueError(
            f"no rows of plain numbers in its first {HEAD_LINES} lines. "
            f"Give columns of {' and '.join(each.title for each in columns)}, with any units in a header."
        )
    # A title may hold numbers too, so a header with the right names counts also a little below one.
    headers = _headers(lines[: data[-1].line], delimiter, columns)
    if named := [(row, places) for row in headers if (places := _places(row, columns))]:
        # Below the first data, it is only the header repeated.
        end = next((row.line for row in data if row.line > named[-1][0].line), len(lines) + 1)
        header, places = next(each for each in named if each[0].line < end)
        return header, places, header.line
    data += later
    data = [row for row in data if row.looks_like_data()] or data
    used = sorted({at for row in data[:20] for at, cell in enumerate(row.cells) if cell.strip()})
    if len(used) > len(columns):
        raise ValueError(
            f"from line {data[0].line} there are {len(used)} columns, and no header says which to use. "
            f"Name {' and '.join(each.words[0] for each in columns)} in a header. "
            "Commas cannot both part the columns and mark decimals."
        )
    places = used if len(used) == len(columns) else list(range(len(columns)))
    blank = Row(0, [""] * (places[-1] + 1))
    above = (row for row in headers if row.line < data[0].line and len(row.cells) == len(blank.cells))
    return next(above, blank), places, data[0].line - 1


def _headers(lines: Sequence[str], delimiter: str, columns: Sequence[Column]) -> list[Row]:
    """Each line that could be the header, the lowest first. A line of units joins the one above it."""
    found: list[Row] = []
    units = {unit for column in columns for unit in column.units}
    for number, text in enumerate(lines, 1):
        row = Row(number, header_cells(text, delimiter))
        bare = [cell.strip(" ()[]") for cell in row.cells]
        if len(list(filter(None, bare))) < len(columns) or row.numbers():
            continue
        if found and units.intersection(bare) and len(bare) == len(found[0].cells):
            row = Row(number, [f"{title} ({unit})" for title, unit in zip(found[0].cells, bare, strict=True)])
        found.insert(0, row)
    return found


def header_words(cell: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower())


def place_of(header: Row, column: Column, named: Sequence[Sequence[str]]) -> int | None:
    """Where a column is, given each cell's words. A name of several words needs them all."""
    matches = ([at for at, words in enumerate(named) if {*name.split()} <= {*words}] for name in column.words)
    found: list[int] = next(filter(None, matches), [])
    # "z (mm)" is meant, rather than "z raw (mm)".
    lengths = [len([word for word in named[at] if word not in column.units]) for at in found]
    found = [at for at, length in zip(found, lengths, strict=True) if length == min(lengths)]
    if len(found) > 1:
        both = " and ".join(repr(header.cells[at].strip()) for at in found[:2])
        raise ValueError(f"line {header.line}: {both} could each be the {column.title}. Rename one.")
    return found[0] if found else None


def _places(header: Row, columns: Sequence[Column]) -> list[int] | None:
    """Where each column is, if the header says. The last one may be left to elimination."""
    named = [header_words(cell) for cell in header.cells]
    named = [words if _ABOUT_A_VALUE.isdisjoint(words) else [] for words in named]
    places: list[int | None] = []
    for column in columns:
        places.append(
            place_of(header, column, [[] if at in places else each for at, each in enumerate(named)])
        )
    spare = [at for at, words in enumerate(named) if words and at not in places]
    if places.count(None) == len(spare) == 1:
        places[places.index(None)] = spare[0]
    return None if None in places else [place for place in places if place is not None]


def unit_factor(header: Row, place: int, column: Column) -> float | None:
    """None where the header states no unit."""
    cell = header.cells[place]
    last = re.split(r"[(\[]" if cell.strip().endswith((")", "]")) else "[_ ]", cell.strip())[-1]
    if (symbol := re.sub(r"[\s·⋅*.)\]-]|/s\b", "", last).lower()) in column.units:  # kN·m is not three words
        return column.units[symbol]
    words = header_words(re.sub(r"\bin (?=\w)", "", cell))  # "height in mm" has no inches
    if units := [word for word in words if word in column.units]:
        return column.units[units[-1]]
    names = {word for name in column.words for word in name.split()}
    if any(names.isdisjoint(header_words(each)) for each in _BRACKETED.findall(cell)):
        usual = next(iter(column.units))
        raise ValueError(f"line {header.line}: {cell.strip()!r} has an unknown unit. Use {usual}.")
    return None
