"""Commands that the emulated train accepts on its control port."""

from typing import Any

from railloop.plugin.emulator_control import VehicleEmulatorControl
from railloop.sim_hal.maglev.world import MaglevWorld


class MaglevEmulatorControl(VehicleEmulatorControl):
    """Puts the emulated train at a given position."""

    world: MaglevWorld

    def apply_order(self, action: Any, values: list[float], now_s: float, *, may_touch: bool) -> None:
        if may_touch and action == "place" and len(values) == 1:
            self.world.place(*values)
