"""What a command says when it needs more than the base install."""

from importlib.util import find_spec

from railloop.hal.errors import InputError

PAGE = ("plotly", "jinja2")
LIVE_PAGE = (*PAGE, "starlette", "uvicorn")


def require_extra(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if not find_spec(name)]:
        raise InputError(
            f"This needs {missing[0]}. In the checkout, run: pip install -c constraints.txt '.[{extra}]'"
        )
