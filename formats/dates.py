"""A column of dates. All its cells together must show which of day and month comes first."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta

ORDERS = ("dmy", "mdy", "ymd")
_TIME = re.compile(r"(?:[T\s,]+|(?<=\d)T)\d{1,2}:\d{2}(?::\d{2})?.*")
_NUMERIC = re.compile(r"(\d{1,4})\s?([-/. ])\s?(\d{1,2})\s?[-/. ]\s?(\d{1,4})\.?")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_YEARS = range(1970, 2070)


def read_dates(places: Mapping[str, str], order: str | None = None) -> dict[str, date]:
    """`places` says where each text stands, for the ValueError. `order` settles texts such as 01/02/2024."""
    meanings = {text: _meanings(_TIME.sub("", text).lstrip("'")) for text in places}
    orders = [order] if order else list(ORDERS)
    for text, meaning in meanings.items():
        if not meaning:
            raise ValueError(f"{places[text]}: {text[:40]!r} is not a whole date. Write it like 2024-03-31.")
        if not (orders := [each for each in orders if each in meaning]):
            others = f"--dates {order}" if order else "the dates before it"
            raise ValueError(f"{places[text]}: {text!r} does not fit {others}. Write it like 2024-03-31.")
    # Countries that write dates with points put the day first.
    if "dmy" in orders and all("." in text for text, each in meanings.items() if len({*each.values()}) > 1):
        orders = ["dmy"]
    for text, meaning in meanings.items():
        if len({meaning[each] for each in orders}) > 1:
            either = " or ".join(f"{meaning[each]} (--dates {each})" for each in orders)
            raise ValueError(f"{places[text]}: the date {text!r} is ambiguous. Say whether it is {either}.")
    return {text: meaning[orders[0]] for text, meaning in meanings.items()}


def _meanings(text: str) -> dict[str, date]:
    """The date that each order makes of a text."""
    found: dict[str, date] = {}
    match = _NUMERIC.fullmatch(text)
    if match and len(match[1]) <= 2:
        # Spreadsheets put a short year first only before a dash.
        for order in ORDERS if match[2] == "-" else ORDERS[:2]:
            with suppress(ValueError):
                year, month, day = (int(match.group(1, 3, 4)[order.index(part)]) for part in "ymd")
                found[order] = date(year if year > 99 else _YEARS[0] + (year - _YEARS[0]) % 100, month, day)
    else:
        with suppress(ValueError, OverflowError):
            found = dict.fromkeys(ORDERS, date(*map(int, match.group(1, 3, 4))) if match else _spelled(text))
    return {order: day for order, day in found.items() if day.year in _YEARS}


def _spelled(text: str) -> date:
    if re.fullmatch(r"\d{5}(?:[.,]\d+)?", text):
        return _SPREADSHEET_EPOCH + timedelta(int(text[:5]))
    if re.fullmatch(r"\d{8}", text):
        return date(int(text[:4]), int(text[4:6]), int(text[6:]))
    if len(text) > 60 or not re.search("[A-Za-z]{3}", text):
        raise ValueError(text)
    from dateutil.parser import parse

    # A part that is missing would be taken from the default.
    (day,) = {parse(text, default=datetime(2000 + n, n, n), ignoretz=True).date() for n in (1, 3)}
    return date(day.year, day.month, day.day)
