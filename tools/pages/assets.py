"""Fills a page's template, with its scripts and styles inside it. The page may ask for nothing outside."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_HERE = Path(__file__).parent


def plotly_js() -> str:
    """Read plotly's script without importing the package, which is slow."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


def render(
    template: str,
    scripts: Sequence[str | Path],
    *,
    connect: str = "'none'",
    plotly: bool = True,
    **values: Any,
) -> str:
    """`template` extends page.html. Relative paths count from this folder, and `values` are escaped."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    own = ((_HERE / name).read_text(encoding="utf-8") for name in ("plots.js", *scripts))
    sources = [plotly_js(), *own] if plotly else list(own)
    hashes = " ".join(f"'sha256-{b64encode(sha256(each.encode()).digest()).decode()}'" for each in sources)
    # Plotly writes style attributes, so styles cannot be named by their hashes.
    policy = (
        f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; img-src data:; "
        f"connect-src {connect}; base-uri 'none'; form-action 'none'"
    )
    templates = Environment(
        loader=FileSystemLoader(_HERE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template(template).render(content_policy=policy, scripts=sources, **values)
