"""What can be done to the emulated train through the side door."""

from typing import Any

from railloop.loops.hands import VehicleHands
from railloop.sim_hal.maglev.world import MaglevWorld


class MaglevHands(VehicleHands):
    world: MaglevWorld

    def obey(self, action: Any, values: list[float], now_s: float, *, may_touch: bool) -> None:
        if may_touch and action == "place" and len(values) == 1:
            self.world.place(*values)
