"""Users' text on a terminal."""

from collections.abc import Container, Sequence


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot move the cursor or change colours."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", r"\n")


def aligned(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> list[str]:
    """Lay cells out in columns. Those numbered in `right` are flush right."""
    rows = [list(map(one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    fills = [f"{'>' if at in right else '<'}{width}" for at, width in enumerate(widths)]
    return ["  ".join(map(format, row, fills)).rstrip() for row in rows]
