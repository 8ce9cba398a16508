"""Commands that the emulated rig accepts on its control port."""

from typing import Any

from railloop.models.hydraulic.devices import PRESSURES
from railloop.plugin.emulator_control import EmulatorControl
from railloop.sim_hal.hydraulic.world import HydraulicWorld


class HydraulicEmulatorControl(EmulatorControl):
    """Makes the operator's moves of a calibration on the emulated rig."""

    world: HydraulicWorld

    @property
    def at_rest(self) -> bool:
        return not self.world.plant.speed_m_per_s

    def describe(self) -> str:
        return f"{self.world.plant.position_m:5.3f} m, mode {self.world.plant.circuit.mode or '-'}"

    def apply_order(self, action: Any, values: list[float], now_s: float, *, may_touch: bool) -> None:
        """The actions are a calibration's moves, in bar, millimetres and the joystick's whole travel."""
        world = self.world
        if len(values) != 1:
            return
        if action == "joystick":
            world.joystick = min(max(values[0], -1.0), 1.0)
        elif action == "position" and may_touch:
            world.plant.position_m = min(max(values[0] / 1e3, 0.0), world.stroke_m)
        elif action in PRESSURES:
            world.test_pump = action, values[0] * 1e5
        elif action == "reconnect":
            world.test_pump = None
