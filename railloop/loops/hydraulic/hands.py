"""The emulated rig, as someone beside it sees it."""

from railloop.emulation import Hands
from railloop.sim_hal.hydraulic.world import HydraulicWorld


class HydraulicHands(Hands):
    world: HydraulicWorld

    @property
    def at_rest(self) -> bool:
        return not self.world.plant.speed_m_per_s

    def describe(self) -> str:
        return f"{self.world.plant.position_m:5.3f} m, mode {self.world.plant.circuit.mode or '-'}"
