"""The connections of the chambers for any set of open valves, valid or not."""

from collections.abc import Sequence
from typing import NamedTuple

from railloop.models.hydraulic.cylinder import CHAMBERS, CLOSED, MODES, PORTS, Hydraulics, valve_name

NO_MODE = 0


class Circuit(NamedTuple):
    """The connections that one set of valve openings makes. Chambers are numbered from 0, for A."""

    mode: int  # or NO_MODE
    supplied: tuple[int, ...]  # on port A alone
    blocked: tuple[int, ...]
    shorted: bool  # a chamber joins two lines, so the supply can run to the tank
    vented: bool  # and port A is one of them, so it holds no pressure
    supply_area_m2: float


class Circuits(dict[tuple[float, ...], Circuit]):
    """Looks up a circuit by each valve's opening, from 0 to 1. One that is partly open only leaks."""

    def __init__(self, hydraulics: Hydraulics) -> None:
        self._valves, self._areas_m2 = hydraulics.valves, hydraulics.areas_m2
        self._modes = {hydraulics.pattern(mode): mode for mode in reversed((CLOSED, *MODES))}

    def __missing__(self, openings: tuple[float, ...]) -> Circuit:
        leaking, joined = self._ports(openings, 1e-9), self._ports(openings, 1.0)
        shorts = [ports for ports in leaking if len(ports) > 1]
        supplied = tuple(chamber for chamber, ports in enumerate(joined) if ports == ["port_a"])
        circuit = Circuit(
            mode=self._modes.get(openings, NO_MODE),
            supplied=supplied,
            blocked=tuple(
                index for index, ports in enumerate(joined) if not ports and len(leaking[index]) < 2
            ),
            shorted=bool(shorts),
            vented=any("port_a" in ports for ports in shorts),
            supply_area_m2=sum(self._areas_m2[chamber] for chamber in supplied),
        )
        if set(openings) <= {0.0, 1.0}:
            self[openings] = circuit
        return circuit

    def _ports(self, openings: Sequence[float], min_opening: float) -> list[list[str]]:
        opened = {
            valve for valve, opening in zip(self._valves, openings, strict=True) if opening >= min_opening
        }
        return [[port for port in PORTS if valve_name(chamber, port) in opened] for chamber in CHAMBERS]
