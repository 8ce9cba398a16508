"""One vehicle's records, taken together: the service keeps one, and so does each user who starts runs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from railloop.hal.errors import InputError
from railloop.hal.paths import SERVICE_HOME, wear_dir
from railloop.runtime.monitors.wear.record import Totals, WearRecord, read_stored, record_reprofiling
from railloop.tools.wear.request import Request

Records = dict[Path, WearRecord]


def folders() -> list[Path]:
    return list(dict.fromkeys((wear_dir(), wear_dir(SERVICE_HOME))))


def on_this_computer() -> list[Path]:
    return [path for each in folders() if os.access(each, os.R_OK) for path in sorted(each.glob("*.json"))]


def hidden_note() -> str | None:
    if SERVICE_HOME.exists() and not os.access(SERVICE_HOME, os.X_OK):
        return f"The service's runs are left out. To read {SERVICE_HOME}, join the group railloop."
    return None


def by_vehicle(paths: Iterable[Path]) -> list[Records]:
    vehicles: list[Records] = []
    for path in dict.fromkeys(map(Path.resolve, paths)):
        record = read_stored(path, WearRecord)
        alike = [each for each in vehicles if any(map(record.same_vehicle, each.values()))]
        if alike:
            alike[0][path] = record
        else:
            vehicles.append({path: record})
    return vehicles


def reprofile(paths: Sequence[Path], request: Request) -> list[Path]:
    """Return all the vehicle's records. What a read-only one has counted so far is noted in the others."""
    records, *others = by_vehicle(paths)
    if others:
        raise InputError(f"--reprofiled: name one vehicle's record, of {', '.join(map(str, paths))}.")
    for path in on_this_computer():
        with suppress(InputError):
            if any(map((record := read_stored(path, WearRecord)).same_vehicle, records.values())):
                records[path.resolve()] = record
    wheels = request.reprofiled_among([wheel for each in records.values() for wheel in each.wheels], paths[0])
    read_only = {path: record for path, record in records.items() if not os.access(path.parent, os.W_OK)}
    if len(read_only) == len(records):
        raise InputError(
            f"{paths[0]}: its folder is not writable. For the service's, use `sudo -u railloop -H`."
        )
    at = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
    for path in records.keys() - read_only.keys():
        record_reprofiling(path, wheels, at, read_only)
    return list(records)


def added_up(records: Mapping[Path, WearRecord]) -> dict[str, Any]:
    """Each wheel's totals since its last reprofiling, whichever record tells of that."""
    history = sorted((each for it in records.values() for each in it.reprofilings), key=lambda it: it.at)
    last = {each.wheel: each for each in history}
    wheels: dict[str, Totals] = {}
    notes = []
    for path, record in records.items():
        known = {(each.wheel, each.at) for each in record.reprofilings}
        for wheel, totals in record.wheels.items():
            if (mark := last.get(wheel)) and (wheel, mark.at) not in known:
                if str(path) in mark.elsewhere:
                    totals = record.lifetime(wheel).plus(mark.elsewhere[str(path)], -1)
                elif totals.distance_m:
                    notes.append(f"{wheel} may be too high: {path} does not know of its last reprofiling.")
            wheels[wheel] = wheels.get(wheel, Totals()).plus(totals)
    return {
        "vehicle": next(iter(records.values())).vehicle,
        "files": list(map(str, records)),
        "wheels": {wheel: totals.model_dump() for wheel, totals in wheels.items()},
        "reprofiled": {wheel: mark.at for wheel, mark in last.items()},
        "notes": notes,
    }
