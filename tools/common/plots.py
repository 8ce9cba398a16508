"""What every --plot shares."""

import warnings
from pathlib import Path
from typing import Any

from railloop.hal.errors import InputError
from railloop.hal.extras import require_extra
from railloop.tools.common.outputs import check_output, output_file

MAX_PANELS = 24
_FORMATS = (".png", ".svg", ".pdf")


def check_plot(path: Path, panels: int = 1, of: str = "", *, replace: bool) -> None:
    """Refuse an unusable --plot path before the work starts."""
    require_extra("plot", "matplotlib")
    if panels > MAX_PANELS:
        raise InputError(f"--plot draws at most {MAX_PANELS} {of}, not {panels}. Give fewer.")
    check_output(path, _FORMATS, replace=replace)


def save_figure(path: Path, figure: Any, *, replace: bool) -> None:
    with output_file(path, replace=replace) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(file, format=path.suffix[1:].lower())
