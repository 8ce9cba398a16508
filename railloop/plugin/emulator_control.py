"""The commands that a loop's emulator accepts on its control port."""

from collections.abc import Collection
from typing import Any

from railloop.hal.world import World

_AT_REST_M_PER_S = 0.01


class EmulatorControl:
    """Moves an emulated machine, as a person or a device that is not emulated would."""

    driving = False  # it is being driven through the control port
    unneeded: tuple[str, ...] = ()  # requests that it has no use for, and declines

    def __init__(self, world: World, served: Collection[str] = ()) -> None:
        self.world: Any = world
        self.served = served  # the devices that are emulated

    @property
    def at_rest(self) -> bool:
        """Whether it is known to stand still."""
        return False

    def describe(self) -> str:
        """Return where the machine is, in a few characters."""
        return f"{max(0.0, self.world.script_s):7.2f} s"

    def apply_order(self, action: Any, values: list[float], now_s: float, *, may_touch: bool) -> None:
        """Carry out a loop's own request from the control port."""

    def service(self, now_s: float) -> None: ...


class VehicleEmulatorControl(EmulatorControl):
    """The emulator control of a plant that runs along a track."""

    @property
    def at_rest(self) -> bool:
        return bool(abs(self.world.plant.speed_m_per_s) <= _AT_REST_M_PER_S)

    def describe(self) -> str:
        return f"{self.world.plant.position_m:7.2f} m {self.world.plant.speed_m_per_s:5.2f} m/s"
