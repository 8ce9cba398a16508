"""Chooses the analysis by the kind of file: a depot's gauge readings, or a vehicle's wear counts."""

from collections.abc import Sequence
from pathlib import Path

from railloop.formats.table import file_content
from railloop.hal.errors import InputError
from railloop.runtime.core.log.layout import to_json
from railloop.tools.common.plots import check_plot
from railloop.tools.common.text import printable
from railloop.tools.wear import counts, depot
from railloop.tools.wear.request import Request


def wear_command(paths: Sequence[Path], request: Request, *, as_json: bool) -> None:
    if request.plot:
        check_plot(request.plot, replace=request.replace)
    if request.at and not request.reprofiled:
        raise InputError("--at says when a wheel was reprofiled. Add --reprofiled WHEEL.")
    readings = [path for path in paths if not counts.reader_of(path)]
    if readings:
        content = file_content(readings[0], "Give a table of gauge readings, a log or a wear record.")
        if len(paths) > 1:
            raise InputError(f"{readings[0]} is no log or record. Give one file of readings, by itself.")
        report = depot.advise(readings[0], content, request)
    else:
        report = counts.gather(paths, request)
    print(to_json(report) if as_json else printable((depot if readings else counts).describe(report)))
