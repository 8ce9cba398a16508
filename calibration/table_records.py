"""A table that people keep: named columns of text, dates and numbers, of which any may be absent."""

import csv
import re
from collections.abc import Mapping, Sequence
from math import nan

from railloop.calibration.table import HEAD_LINES, Column, header_words, place_of, resized, unit_factor
from railloop.calibration.table_cells import MISSING, Row

_DELIMITERS = "\t;|,"
_FILLERS = {"no", "nr", "number", "id", "name", "of", "in", "the", "total", "measured", "reading", "value"}
_ABOUT_ANOTHER = {"limit", "min", "max", "rate", "next", "due", "previous", "new", "nominal", "error", "per"}
_SUMS = {"total", "totals", "sum", "average", "mean"}
_QUANTITY = re.compile(r"([+\-−]?[\d.,]*\d[.,]?(?:[eE][+\-]?\d{1,2})?)([^\W\d]*|\")")


class Records:
    """The header is the line that names most columns. Methods raise ValueError, and name the line."""

    def __init__(self, lines: Sequence[str], columns: Sequence[Column]) -> None:
        self.header, delimiter, self._places = _find_header(lines[:HEAD_LINES], columns)
        self.rows: list[Row] = []
        self._decimal_marks: set[str] = set()
        above = line = self.header.line
        reader = csv.reader(
            (f"{text}\n" for text in lines[above:]), delimiter=delimiter, skipinitialspace=True
        )
        for cells in reader:
            first, line = line + 1, above + reader.line_num
            if line > first and not lines[line - 1].count('"'):
                raise ValueError(f"line {first} opens a quotation mark that is never closed. Remove it.")
            cells = [cell.strip() for cell in cells]
            if any(cells[1:]) and cells != self.header.cells and cells[0].lower().strip(":") not in _SUMS:
                self.rows.append(Row(first, resized(first, cells, len(self.header.cells), may_be_short=True)))
        if self.rows and not self.rows[0].numbers() and _are_units(self.rows[0].cells, columns):
            units = zip(self.header.cells, self.rows.pop(0).cells, strict=True)
            self.header = Row(above, [f"{title} ({unit})" if unit else title for title, unit in units])

    def title(self, column: Column) -> str:
        """Blank if the table has no such column."""
        return self.header.cells[self._places[column.title]] if column.title in self._places else ""

    def texts(self, column: Column) -> list[str]:
        place = self._places.get(column.title)
        return [""] * len(self.rows) if place is None else [row.cells[place] for row in self.rows]

    def others(self) -> list[list[str]]:
        """The columns that were not asked for."""
        spare = sorted({*range(len(self.header.cells))} - {*self._places.values()})
        return [[row.cells[place] for row in self.rows] for place in spare]

    def numbers(self, column: Column, *, thousands: bool) -> tuple[list[float], int | None]:
        """Return them in the column's first unit, with NaN for blanks, and the first line that has no unit.

        Read the columns that cannot reach `thousands` first, as they show the table's decimal mark.
        """
        place, texts = self._places.get(column.title), self.texts(column)
        stated = None if place is None else unit_factor(self.header, place, column)
        lines = dict(zip(reversed(texts), (row.line for row in reversed(self.rows)), strict=True))
        parts = {
            text: _quantity(text, lines[text], column)
            for text in dict.fromkeys(texts)
            if text.lower() not in MISSING and text.lower() != "nan"
        }
        own = {mark for digits, _ in parts.values() if (mark := _decimal_mark(digits, thousands))}
        self._decimal_marks |= own
        values = {
            text: _value(digits, lines[text], own or self._decimal_marks, thousands) * (unit or stated or 1)
            for text, (digits, unit) in parts.items()
        }
        bare = [] if stated else [lines[text] for text, (_, unit) in parts.items() if not unit]
        return [values.get(text, nan) for text in texts], min(bare, default=None)


def _find_header(lines: Sequence[str], columns: Sequence[Column]) -> tuple[Row, str, dict[str, int]]:
    best: tuple[Row, str, dict[str, int]] = Row(0, []), ",", {}
    for number, text in enumerate(lines, 1):
        for delimiter in filter(text.__contains__, _DELIMITERS):
            cells = next(csv.reader([text.lstrip("# ")], delimiter=delimiter, skipinitialspace=True))
            row = Row(number, [cell.strip() for cell in cells])
            if not row.numbers() and len(places := _places(row, columns)) > len(best[2]):
                best = row, delimiter, places
    return best


def _places(header: Row, columns: Sequence[Column]) -> dict[str, int]:
    named = [header_words(cell) for cell in header.cells]
    unbracketed = [header_words(re.sub(r"[(\[].*", "", cell)) for cell in header.cells]
    places: dict[str, int] = {}
    for column in columns:
        fitting = [
            words if at not in places.values() and _may_be(column, words, unbracketed[at]) else []
            for at, words in enumerate(named)
        ]
        if (place := place_of(header, column, fitting)) is not None:
            places[column.title] = place
    return places


def _may_be(column: Column, words: Sequence[str], unbracketed: Sequence[str]) -> bool:
    """A name of one word must stand alone, so that "tread diameter" is not the tread."""
    if not words or not _ABOUT_ANOTHER.isdisjoint(words):
        return False
    names = [{*name.split()} for name in column.words]
    alone = {*unbracketed} <= _FILLERS.union(column.units, *names)
    return any(name <= {*words} if len(name) > 1 else alone and name <= {*unbracketed} for name in names)


def _are_units(cells: Sequence[str], columns: Sequence[Column]) -> bool:
    units = {unit for column in columns for unit in column.units}
    return any(cell.strip("()[]").lower() in units for cell in cells) and not re.search(r"\d", "".join(cells))


def _quantity(text: str, line: int, column: Column) -> tuple[str, float | None]:
    units: Mapping[str, float | None] = {"": None, '"': column.units.get("in"), **column.units}
    match = _QUANTITY.fullmatch(re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))|\s+(?=\D*$)|^'", "", text))
    if not match or match[2].lower() not in units:
        raise ValueError(
            f"line {line}: {text[:40]!r} is no {column.title}. Write a number, or leave it blank."
        )
    return match[1].replace("−", "-"), units[match[2].lower()]


def _decimal_mark(digits: str, thousands: bool) -> str | None:
    """The one that this number proves, if any."""
    if not (marks := re.findall("[.,]", digits)):
        return None
    if (
        not thousands
        or not re.fullmatch(r"[1-9]\d{0,2}(?:[.,]\d{2,3})*[.,]\d{3}", digits)
        or len({*marks}) > 1
    ):
        return str(marks[-1])
    return None if len(marks) == 1 else ".,".replace(marks[0], "")


def _value(digits: str, line: int, marks: set[str], thousands: bool) -> float:
    if not (mark := _decimal_mark(digits, thousands)):
        if len(marks) != 1 and re.search("[.,]", digits):
            raise ValueError(
                f"line {line}: the mark in {digits!r} may be for decimals or for thousands. "
                "Write the column with no thousands separators, and at most two decimals."
            )
        mark = min(marks, default=".")
    whole, _, fraction = digits.partition(mark)
    grouping = ".,".replace(mark, "")
    grouped = re.fullmatch(rf"[1-9]\d{{0,2}}(?:[{grouping}]\d{{2,3}})*[{grouping}]\d{{3}}", whole)
    if re.search("[.,]", fraction) or (grouping in whole and not grouped):
        raise ValueError(f"line {line}: {digits[:40]!r} is not a number. Correct it.")
    return float(whole.replace(grouping, "") + (f".{fraction}" if fraction else ""))
