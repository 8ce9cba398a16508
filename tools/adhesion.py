"""railloop adhesion: the classifier, offline, on logs and tables."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from railloop.hal.errors import InputError
from railloop.logs.logged_config import logged_config
from railloop.loops.steering.adhesion import adhesion_recipe
from railloop.loops.steering.config import SteeringConfig
from railloop.runtime.core.log.layout import to_json
from railloop.runtime.core.log_reader import Log
from railloop.runtime.monitors.adhesion.probe import COLUMNS, ProbeReader
from railloop.runtime.monitors.adhesion.table import table_windows
from railloop.runtime.monitors.adhesion.windows import Window, WindowTotals
from railloop.tools.common.findings import describe_stretch
from railloop.tools.common.inputs import is_log
from railloop.tools.common.outputs import check_output, write_output
from railloop.tools.common.text import as_text, printable

_TABLE = ("file", "from_s", "to_s", "from_m", "to_m", "level", "probability", "reason")


def adhesion_command(
    paths: Sequence[Path], model: Path | None, out: Path | None, *, replace: bool, as_json: bool
) -> None:
    if out:
        check_output(out, [".csv"], replace=replace, inputs=paths)
    results, table = [], io.StringIO()
    writer = csv.DictWriter(table, _TABLE, lineterminator="\n")
    writer.writeheader()
    for path in paths:
        plant, windows = _log_windows(path, model) if is_log(path) else table_windows(path, model)
        totals = WindowTotals(kept=None)
        for window in windows:
            totals.add(window)
            writer.writerow({"file": as_text(str(path)), **window.row()})
        results.append({"file": str(path), "plant": plant, **totals.findings()})
    if out:
        write_output(out, table.getvalue().encode(errors="replace"), replace=replace)
    print(to_json({"files": results}) if as_json else printable("\n".join(map(_text, results))))


def _log_windows(path: Path, model: Path | None) -> tuple[str, list[Window]]:
    log = Log(path)
    config = logged_config(log)
    if not isinstance(config, SteeringConfig):
        raise InputError(
            f"{path} is a log of the {config.loop} loop, which has no wheels. Give a steering run's."
        )
    if "status_probe_tick" not in log.columns:
        return "vehicle", []
    reader, places = ProbeReader(adhesion_recipe(config.vehicle, model).settings), log.index(COLUMNS)
    return "vehicle", [window for block in log.blocks() for window in reader.take(block.ticks[:, places])]


def _text(result: dict[str, Any]) -> str:
    if not result["windows"]:
        return (
            f"{result['file']}: unknown, with too little excitation. It holds no whole period of the probe."
        )
    counts = ", ".join(f"{count} {level}" for level, count in result["windows"].items())
    return "\n  ".join(
        [f"{result['file']}: windows of 0.63 s: {counts}", *map(describe_stretch, result["stretches"])]
    )
