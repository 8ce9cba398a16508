"""The emulator of each device that a bench serves, wired to its part of the physics model."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from typing import Any

from railloop.config.model import Config
from railloop.drivers.canopen.settings import Cia402, Cia406
from railloop.drivers.modbus.settings import Channel
from railloop.hal.errors import InputError
from railloop.hal.world import World
from railloop.sim_hal.emulators import wire
from railloop.sim_hal.emulators.canopen import CanBusEmulator
from railloop.sim_hal.emulators.emulator import Emulator, Network
from railloop.sim_hal.emulators.keyence import KeyenceEmulator
from railloop.sim_hal.emulators.modbus.coupler import CouplerEmulator
from railloop.sim_hal.emulators.modbus.terminals import IoTerminal
from railloop.sim_hal.emulators.rf602 import Rf602Emulator
from railloop.sim_hal.emulators.rf627 import Rf627Emulator
from railloop.sim_hal.emulators.udp_profiler import UdpProfilerEmulator
from railloop.sim_hal.faults import Fault, faults_of

_PROFILER_EMULATORS: dict[str, Callable[..., Emulator]] = {
    "rf627": Rf627Emulator,
    "keyence": KeyenceEmulator,
    "rf602": Rf602Emulator,
    "udp": UdpProfilerEmulator,
}
_FIRST_SERIAL = 61001


def is_on_the_wire(fault: Fault, config: Config, served: Collection[str]) -> bool:
    """Tell whether a fault is an emulator's to stage, and not the physics model's."""
    of_a_channel = isinstance(config.devices.get(fault.device), Channel)
    return fault.device in served and (fault.kind in wire.KINDS or (of_a_channel and fault.kind == "fault"))


class DeviceEmulators:
    """`closers` takes each emulator as it opens."""

    def __init__(
        self,
        config: Config,
        world: World,
        served: Sequence[str],
        network: Network,
        on_event: Callable[[str], None],
        closers: ExitStack,
    ) -> None:
        self._config, self._world, self._network = config, world, network
        self._on_event, self._closers = on_event, closers
        self._faults = [fault for fault in config.faults if is_on_the_wire(fault, config, served)]
        self.buses: dict[str, CanBusEmulator] = {}
        self.couplers: dict[str, CouplerEmulator] = {}
        self.profilers: list[Emulator] = []
        self.emulators: list[Emulator] = []  # all of the above
        for name in served:
            self._serve(name)

    @property
    def links(self) -> list[CanBusEmulator | CouplerEmulator]:
        """Those on which a request must be answered at once."""
        return [*self.buses.values(), *self.couplers.values()]

    def _serve(self, name: str) -> None:
        config, settings, devices = self._config, self._config.devices[name], self._world.devices
        serial = _FIRST_SERIAL + list(config.roles).index(name)
        line = self._wire([name], config.seed + serial)
        if isinstance(settings, Cia402):
            encoder = devices[f"{name}_encoder"]
            self._bus(settings.bus).add_drive(settings, devices[name], encoder, line, serial, name=name)
        elif isinstance(settings, Cia406):
            self._bus(settings.bus).add_encoder(settings, devices[name], line, serial, name=name)
        elif isinstance(settings, Channel):
            coupler = self._coupler(settings.coupler)
            coupler.terminals.append(IoTerminal(settings, devices[name], coupler.device))
        elif profiler := _PROFILER_EMULATORS.get(settings.driver):
            self.profilers.append(self._keep(profiler(settings, devices[name], line, self._network, serial)))
        else:
            raise InputError(
                f"devices.{name}: {settings.driver} has no emulator. Name the others with --device."
            )

    def _bus(self, name: str) -> CanBusEmulator:
        if name not in self.buses:
            self.buses[name] = bus = CanBusEmulator(
                self._config.connections[name], self._network, self._config.tick_s
            )
            self._keep(bus)
            bus.on_event = self._on_event
        return self.buses[name]

    def _coupler(self, name: str) -> CouplerEmulator:
        """Its channels share its wire, and so their faults there."""
        if name not in self.couplers:
            config = self._config
            own = [each for each, it in config.devices.items() if getattr(it, "coupler", None) == name]
            line = self._wire(own, config.seed)
            self.couplers[name] = coupler = CouplerEmulator(config.connections[name], line, self._network)
            self._keep(coupler)
            coupler.device.on_event = self._on_event
        return self.couplers[name]

    def _wire(self, devices: Sequence[str], seed: int) -> wire.Wire[Any]:
        return wire.Wire(faults_of(self._faults, *devices), lambda: self._world.script_s, seed)

    def _keep(self, emulator: Emulator) -> Emulator:
        self.emulators.append(self._closers.enter_context(closing(emulator)))
        return emulator
