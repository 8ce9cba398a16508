"""The physics behind simulated devices."""

from collections.abc import Mapping
from typing import Any, Protocol

Metrics = dict[str, float | None]


class World(Protocol):
    """A machine with its simulated devices. If it has a method `close`, that is called at the end."""

    truth_columns: tuple[str, ...]
    script_origin_s: float  # the time from which scripted faults count

    @property
    def script_s(self) -> float: ...

    @property
    def devices(self) -> Mapping[str, Any]: ...

    def advance_to(self, tick: int, now_s: float) -> None:
        """Run the physics up to a tick counted from the run's start, and give each device its sample."""

    def truth(self) -> list[float]:
        """Return what no sensor tells exactly, for the log."""

    def next_episode(self) -> bool:
        """Set up the next episode. Return False if the last one is over."""

    def put_back(self) -> None:
        """Return the machine to its start, at rest."""

    def metrics(self) -> Metrics: ...
