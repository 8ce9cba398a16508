"""Reprofilings that were given by --reprofiled. They are kept beside the readings, which stay untouched."""

import re
from datetime import date
from pathlib import Path

from pydantic import Field

from railloop.calibration.wear.depot import Depot
from railloop.calibration.wear.gauge_file import FARTHEST_KM, KILOMETRES, Entry, Readings, same_name
from railloop.calibration.wear.gauge_history import History, histories
from railloop.formats.dates import read_dates
from railloop.hal.errors import InputError
from railloop.models.settings import Settings
from railloop.runtime.monitors.wear.record import Versioned, read_stored, updating, write_stored
from railloop.tools.wear.request import Request


class Mark(Settings):
    """One wheel's reprofiling, by date or distance."""

    wheel: str = Field(description="as the readings name it")
    day: date | None = Field(None, strict=False, description="when it was reprofiled")
    distance_km: float | None = Field(None, ge=0, le=FARTHEST_KM, description="on the readings' own count")


class Marks(Versioned):
    """The file of reprofilings that lies beside a file of readings."""

    reprofilings: list[Mark] = Field(description="in the order given")


def marks_path(readings: Path) -> Path:
    return readings.with_name(f"{readings.name}.reprofiled.json")


def marked_histories(path: Path, readings: Readings, depot: Depot, request: Request) -> list[History]:
    """New marks are saved only if they fit the readings of their wheels."""
    store = marks_path(path)
    if wheels := request.reprofiled_among(readings.wheels, path):
        with updating(store) as target:
            marks = _stored(target)
            own = readings._replace(wheels={wheel: readings.wheels[wheel] for wheel in wheels})
            for mark in (_mark(wheel, own.wheels[wheel], request) for wheel in wheels):
                marks += [mark] * (mark not in marks)
            histories(_with(own, marks, store), depot)
            write_stored(target, Marks(reprofilings=marks))
    try:
        return histories(_with(readings, _stored(store), store), depot)
    except ValueError as error:
        raise ValueError(f"{error}{' The reprofiling that you gave is recorded.' * bool(wheels)}") from error


def _stored(store: Path) -> list[Mark]:
    return read_stored(store, Marks).reprofilings if store.exists() else []


def _with(readings: Readings, marks: list[Mark], store: Path) -> Readings:
    wheels = {name: list(entries) for name, entries in readings.wheels.items()}
    known = {same_name(name): entries for name, entries in wheels.items()}
    for mark in marks:
        if mark.day is None and mark.distance_km is None:
            raise InputError(f"{store}: a reprofiling of {mark.wheel} has no day or distance_km. Add one.")
        day = mark.day.toordinal() if mark.day else None
        distance_m = mark.distance_km and mark.distance_km * 1e3
        entry = Entry(f"the reprofiling in {store.name}", day, distance_m, reprofiled=True)
        known.get(same_name(mark.wheel), []).append(entry)
    return readings._replace(wheels=wheels)


def _mark(wheel: str, entries: list[Entry], request: Request) -> Mark:
    dated = all(each.day for each in entries)
    if not (text := (request.at or "").strip()):
        last = max(entries, key=lambda it: (it.day if dated else 0, it.distance_m or 0, it.day or 0))
        day = date.fromordinal(last.day) if last.day else None
        return Mark(wheel=wheel, day=day, distance_km=last.distance_m and last.distance_m / 1e3)
    remedy = "Give a date such as 2024-03-31, or a distance with its unit, such as 120000km."
    if match := re.fullmatch(r"(\d{1,11}(?:\.\d{1,2})?) ?([a-z]*)", text.lower()):
        if match[2] not in KILOMETRES or (km := float(match[1]) * KILOMETRES[match[2]]) > FARTHEST_KM:
            raise InputError(f"--at {text}: {remedy}")
        if all(each.distance_m is None for each in entries):
            raise InputError(f"--at {text}: {wheel}'s readings have no distances. Give a date.")
        return Mark(wheel=wheel, distance_km=km)
    try:
        day = date.today() if text == "today" else read_dates({text: "--at"}, request.dates)[text]
    except ValueError as error:
        raise InputError(f"{error} {remedy}") from error
    if not any(each.day for each in entries):
        raise InputError(f"--at {text}: {wheel}'s readings have no dates. Give a distance, such as 120000km.")
    if day > date.today():
        raise InputError(f"--at {text}: that is in the future. Record a reprofiling once it is done.")
    return Mark(wheel=wheel, day=day)
