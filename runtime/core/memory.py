"""State that can be saved and put back, for rehearsals and replay."""

from collections.abc import Sequence
from dataclasses import field, fields
from functools import cache
from typing import Any, ClassVar, Protocol


def remembered(initial: Any) -> Any:
    """Declare a dataclass field as state. Its value is JSON data, replaced and never changed in place."""
    return field(default_factory=lambda: initial, init=False, metadata={"initial": initial})


class Stateful:
    """A dataclass whose whole state is in its `remembered` fields."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @classmethod
    @cache
    def _initial_state(cls) -> dict[str, Any]:
        return {each.name: each.metadata["initial"] for each in fields(cls) if each.metadata}

    def snapshot(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._initial_state()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        for name, value in snapshot.items():
            setattr(self, name, value)

    def reset(self) -> None:
        self.restore(self._initial_state())


class Part(Protocol):
    def snapshot(self) -> Any: ...

    def restore(self, snapshot: Any) -> None: ...

    def reset(self) -> None: ...


class Composite:
    """Its whole state is in its parts. Logs hold the snapshots, so the order of the parts never changes."""

    _parts: Sequence[Part]

    def snapshot(self) -> list[Any]:
        return [part.snapshot() for part in self._parts]

    def restore(self, snapshot: list[Any]) -> None:
        for part, state in zip(self._parts, snapshot, strict=True):
            part.restore(state)
