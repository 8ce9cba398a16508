"""A bar on standard error, which only a terminal shows."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


class Bar:
    """A progress bar, with lines of text above it."""

    def __init__(self, progress: Progress, text: str) -> None:
        self._progress, self._task = progress, progress.add_task(text, total=None)

    def show(self, done: float, total: float = 1.0, text: str | None = None) -> None:
        self._progress.update(self._task, completed=done, total=total, description=text)

    def say(self, line: str) -> None:
        """Print a line above the bar. Unlike the bar, it also goes to a file or a pipe."""
        self._progress.console.out(line, highlight=False)


@contextmanager
def progress_bar(text: str) -> Iterator[Bar]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        yield Bar(progress, text)
