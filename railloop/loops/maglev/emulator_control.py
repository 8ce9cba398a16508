"""What can be done to the emulated train through the side door."""

from typing import Any

from railloop.plugin.emulator_control import VehicleEmulatorControl
from railloop.sim_hal.maglev.world import MaglevWorld


class MaglevEmulatorControl(VehicleEmulatorControl):
    world: MaglevWorld

    def apply_order(self, action: Any, values: list[float], now_s: float, *, may_touch: bool) -> None:
        if may_touch and action == "place" and len(values) == 1:
            self.world.place(*values)
