"""What every --plot shares."""

import io
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from railloop.hal.errors import InputError
from railloop.models.files import write_atomically

MAX_PANELS = 24
_FORMATS = (".png", ".svg", ".pdf")


def check_plot(path: Path, panels: int = 1, of: str = "", *, replace: bool) -> None:
    """Refuse it before the work is done."""
    if not find_spec("matplotlib"):
        raise InputError("--plot needs matplotlib. In the checkout, run: pip install '.[plot]'")
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"--plot {path}: end the name with {', '.join(_FORMATS)}.")
    if panels > MAX_PANELS:
        raise InputError(f"--plot draws at most {MAX_PANELS} {of}, not {panels}. Give fewer.")
    if not path.parent.is_dir():
        raise InputError(f"--plot {path}: the folder {path.parent} does not exist. Make it first.")
    if path.exists() and not replace:
        raise InputError(f"--plot {path}: the file exists. Give another name, or --force.")


def write_plot(path: Path, picture: bytes, *, replace: bool) -> None:
    try:
        write_atomically(path, picture, replace=replace)
    except OSError as error:
        raise InputError(f"--plot {path}: {error.strerror}. Give another name.") from error


def save_figure(path: Path, figure: Any, *, replace: bool) -> None:
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the font lacks
        figure.savefig(picture, format=path.suffix[1:].lower())
    write_plot(path, picture.getvalue(), replace=replace)
