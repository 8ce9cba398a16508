"""What a command says when it needs more than the base install."""

from importlib.util import find_spec
from pathlib import Path

from railloop.hal.errors import InputError

PAGE = ("plotly", "jinja2")
LIVE_PAGE = (*PAGE, "starlette", "uvicorn")
_PROJECT_FILE = Path(__file__).resolve().parents[1] / "pyproject.toml"


def require_extra(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if not find_spec(name)]:
        # Without -e, pip would swap an editable install for a copy, which no later edit or pull reaches.
        editable = "-e " if _PROJECT_FILE.exists() else ""
        command = f"pip install -c constraints.txt {editable}'.[{extra}]'"
        raise InputError(f"This needs {missing[0]}. In the checkout, run: {command}")
