"""The lines of a text table as cells, and its cells as numbers."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from math import nan
from typing import NamedTuple

_DELIMITERS = "\t;| ,"  # the comma comes last, as it may be a decimal mark
_COMMENT = ("#", "%", "//")
MISSING = {"", "-", "--", "na", "n/a", "#n/a", "null", "none"}
_NUMBER = re.compile(r"\s*[+\-−]?(?:(?:\d+(?:\.\d*|,\d+)?|\.\d+)(?:e[+\-]?\d+)?|nan|inf)\s*", re.IGNORECASE)
_GROUPED = re.compile(r"[+\-−]?[1-9]\d{0,2},\d{3}")
_DIGIT = re.compile(r"\d")
_ROWS_SAMPLED = 20


class Row(NamedTuple):
    line: int
    cells: list[str]

    def numbers(self) -> int:
        return len([*filter(_NUMBER.fullmatch, self.cells)])

    def looks_like_data(self) -> bool:
        """True also with a mistyped number, which must not pass for a title."""
        filled = [cell for cell in self.cells if cell.strip().lower() not in MISSING]
        numeric = all(_DIGIT.search(cell) or _NUMBER.fullmatch(cell) for cell in filled)
        return len(self.cells) > 1 and numeric and self.numbers() > 0


def rows(lines: Sequence[str], delimiter: str, start: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and cells, without comments and empty rows."""
    for number, text in enumerate(islice(lines, start, None), start + 1):
        if text.strip(' \t;|,"') and not text.lstrip().startswith(_COMMENT):
            yield number, _split(text.partition(" #")[0], delimiter)


def header_cells(text: str, delimiter: str) -> list[str]:
    """A header may be a comment. Where spaces part the columns, a name may hold one too."""
    text = text.lstrip(" #%/")
    if delimiter != " " or '"' in text:
        return _split(text, delimiter)
    wide = re.split(r"\s{2,}|[\t,;]", text.strip())
    return wide if len(wide) > 1 else re.split(r"\s(?![(\[/]|[mcuµ]?m\b)", text.strip())


def find_delimiter(lines: Sequence[str]) -> str:
    """The one that turns the most lines into several numbers, or else into a number and a blank."""
    sample = [*islice(filter(_DIGIT.search, reversed(lines)), _ROWS_SAMPLED)]
    joined = "".join(sample)

    def fit(delimiter: str) -> tuple[int, int]:
        if delimiter != " " and delimiter not in joined:  # a space stands for any white space
            return 0, 0
        found = [Row(*row) for row in rows(sample, delimiter)]
        return sum(row.numbers() > 1 for row in found), sum(map(Row.looks_like_data, found))

    return max(_DELIMITERS, key=fit)


def _split(text: str, delimiter: str) -> list[str]:
    if '"' in text:
        return next(csv.reader([text.strip(" ")], delimiter=delimiter, skipinitialspace=True), [])
    return text.split(None if delimiter == " " else delimiter)


class Numbers:
    """Reads cells, and remembers enough to tell a decimal comma from one between thousands."""

    def __init__(self) -> None:
        self._doubtful: tuple[int, str] | None = None
        self._comma_is_decimal = False

    def read(self, cell: str, line: int) -> float:
        try:
            return float(cell)
        except ValueError:
            text = cell.strip()
        if text.lower() in MISSING:
            return nan
        if not _NUMBER.fullmatch(text):
            raise ValueError(f"line {line}: {text[:40]!r} is not a plain number. Correct or remove it.")
        if "," in text and not self._comma_is_decimal:
            self._comma_is_decimal = not _GROUPED.fullmatch(text)
            self._doubtful = self._doubtful or (line, text)
        return float(text.replace(",", ".").replace("−", "-"))

    def check(self) -> None:
        if self._doubtful and not self._comma_is_decimal:
            line, text = self._doubtful
            raise ValueError(
                f"line {line}: the comma in {text!r} may mark decimals or thousands. Use only decimal points."
            )
