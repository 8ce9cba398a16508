"""A policy is given as a shipped name, a policy file or `file.py:Class`."""

from pathlib import Path

SHIPPED_MONITORS = Path(__file__).with_name("shipped")


def looks_like_a_path(name: str) -> bool:
    return "." in name or "/" in name


def is_python_class(name: str) -> bool:
    return file_of(name).endswith(".py")


def file_of(name: str) -> str:
    """Return the name without any class."""
    file = name.rpartition(":")[0]
    return file if file.endswith(".py") and not name.endswith(".py") else name


def class_of(name: str) -> str:
    """Return the class that a name gives, or an empty text."""
    return name[len(file_of(name)) + 1 :]
