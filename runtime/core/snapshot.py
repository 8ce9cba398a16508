"""State that can be saved and put back, for warm-ups and replay.

Logs store these snapshots. So each field and each part has a stored name, which a rename in Python leaves
alone. To change a stored name or its meaning, add a step to the loop's `migrations.py`.
"""

from collections.abc import Collection, Mapping
from dataclasses import field, fields
from functools import cache
from typing import Any, ClassVar, Protocol


def state_field(stored_name: str, initial: Any) -> Any:
    """Declare a dataclass field as state. Its value is JSON data, replaced and never changed in place."""
    metadata = {"stored_name": stored_name, "initial": initial}
    return field(default_factory=lambda: initial, init=False, metadata=metadata)


def _refuse_unknown(snapshot: Mapping[str, Any], known: Collection[str]) -> None:
    if unknown := [name for name in snapshot if name not in known]:
        raise ValueError(f"unknown stored name {unknown[0]!r}")


class Stateful:
    """A dataclass whose whole state is in its `state_field` fields."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @classmethod
    @cache
    def _attributes(cls) -> dict[str, str]:
        """Return the attribute that holds each stored name."""
        return {each.metadata["stored_name"]: each.name for each in fields(cls) if each.metadata}

    @classmethod
    @cache
    def _initial_state(cls) -> dict[str, Any]:
        return {each.name: each.metadata["initial"] for each in fields(cls) if each.metadata}

    def snapshot(self) -> dict[str, Any]:
        return {name: getattr(self, attribute) for name, attribute in self._attributes().items()}

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """A field that the snapshot lacks, as it is newer than the log, takes its initial value."""
        attributes = self._attributes()
        if snapshot.keys() != attributes.keys():
            _refuse_unknown(snapshot, attributes)
            self.reset()
        for name, value in snapshot.items():
            setattr(self, attributes[name], value)

    def reset(self) -> None:
        for attribute, value in self._initial_state().items():
            setattr(self, attribute, value)


class Part(Protocol):
    """Anything with state."""

    def snapshot(self) -> Any: ...

    def restore(self, snapshot: Any) -> None: ...

    def reset(self) -> None: ...


class Composite:
    """An object whose whole state is in its parts."""

    _parts: Mapping[str, Part]  # by stored name

    def snapshot(self) -> dict[str, Any]:
        return {name: part.snapshot() for name, part in self._parts.items()}

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """A part that the snapshot lacks, as it is newer than the log, starts afresh."""
        _refuse_unknown(snapshot, self._parts)
        for name, part in self._parts.items():
            if name in snapshot:
                part.restore(snapshot[name])
            else:
                part.reset()


class Checkpoint:
    """Saves a part's state and rolls it back, several times faster than through a snapshot."""

    def __init__(self, root: Composite) -> None:
        self._dicts: list[dict[str, Any]] = []
        self._others: list[Part] = []  # with a `snapshot` of their own
        self._add(root)

    def save(self) -> None:
        self._copies = list(map(dict.copy, self._dicts))
        self._snapshots = [part.snapshot() for part in self._others]

    def roll_back(self) -> None:
        for index, attributes in enumerate(self._dicts):
            attributes.update(self._copies[index])
        for index, part in enumerate(self._others):
            part.restore(self._snapshots[index])

    def _add(self, part: Any) -> None:
        snapshot = getattr(type(part), "snapshot", None)
        if snapshot is Composite.snapshot:
            for inner in part._parts.values():
                self._add(inner)
        elif snapshot is Stateful.snapshot and vars(part).keys() >= part._initial_state().keys():
            # CPython 3.11 looks attributes up faster in a plain dict than in the one that `vars` makes.
            part.__dict__ = {**vars(part)}
            self._dicts.append(vars(part))
        else:
            self._others.append(part)
