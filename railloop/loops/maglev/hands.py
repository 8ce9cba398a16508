"""What can be done to the emulated train through the side door."""

from typing import Any

from railloop.emulation import Hands
from railloop.sim_hal.maglev.world import MaglevWorld

_AT_REST_M_PER_S = 0.01


class MaglevHands(Hands):
    world: MaglevWorld

    @property
    def at_rest(self) -> bool:
        return abs(self.world.plant.speed_m_per_s) <= _AT_REST_M_PER_S

    def describe(self) -> str:
        return f"{self.world.plant.position_m:7.2f} m {self.world.plant.speed_m_per_s:5.2f} m/s"

    def obey(self, action: Any, values: list[float], now_s: float, *, may_touch: bool) -> None:
        if may_touch and action == "place" and len(values) == 1:
            self.world.place(*values)
