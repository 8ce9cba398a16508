"""Serves a config's devices from one physics model, on their real protocols."""

import select
import socket
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing
from math import inf
from typing import Any

from railloop.config import TICK_S, Config
from railloop.drivers.canopen.settings import Cia402, Cia406
from railloop.drivers.modbus.settings import Channel
from railloop.hal.errors import InputError
from railloop.hal.names import PROFILERS
from railloop.hal.world import World
from railloop.loops import kit_of
from railloop.sim_hal.emulators import wire
from railloop.sim_hal.emulators.canopen import CanBusEmulator
from railloop.sim_hal.emulators.emulator import STEP_S, Emulator, Network
from railloop.sim_hal.emulators.keyence import KeyenceEmulator
from railloop.sim_hal.emulators.modbus.coupler import CouplerEmulator
from railloop.sim_hal.emulators.modbus.terminals import Terminal
from railloop.sim_hal.emulators.remote import RemoteEnd
from railloop.sim_hal.emulators.rf602 import Rf602Emulator
from railloop.sim_hal.emulators.rf627 import Rf627Emulator
from railloop.sim_hal.emulators.udp_profiler import UdpProfilerEmulator

_PROFILER_EMULATORS: dict[str, Callable[..., Emulator]] = {
    "rf627": Rf627Emulator,
    "keyence": KeyenceEmulator,
    "rf602": Rf602Emulator,
    "udp": UdpProfilerEmulator,
}
_FIRST_SERIAL = 61001
_MAX_CATCH_UP_STEPS = 1000


def spare_bench_ports() -> dict[str, Any]:
    """Return changes that move steering-bench to UDP ports that are free now."""
    keys = [*(f"devices.{name}.port" for name in PROFILERS), "emulator.port"]
    with ExitStack() as stack:
        probes = {key: stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for key in keys}
        for probe in probes.values():
            probe.bind(("127.0.0.1", 0))
        return {key: probe.getsockname()[1] for key, probe in probes.items()}


class Hands:
    """What a person, or a device that is not emulated, does to the emulated machine."""

    driving = False  # it is being driven through the side door

    def __init__(self, world: World) -> None:
        self.world: Any = world

    @property
    def at_rest(self) -> bool:
        raise NotImplementedError

    def describe(self) -> str:
        """Return where the machine is, in a few characters."""
        raise NotImplementedError

    def obey(self, action: Any, values: list[float], now_s: float, *, may_touch: bool) -> None:
        """Carry out a loop's own request from the side door."""

    def service(self, now_s: float) -> None: ...


class Bench:
    """The emulated machine. Its fault script counts from the moment that a run takes its outputs."""

    def __init__(
        self,
        config: Config,
        network: Network,
        only: Collection[str] = (),
        on_event: Callable[[str], None] = print,
    ) -> None:
        listed = [name for name in config.real_devices if name in config.devices]
        if strangers := set(only) - set(listed):
            raise InputError(
                f"--device {min(strangers)}: the config has drivers for {', '.join(listed) or 'none'}."
            )
        self.served = list(only or listed)
        if not self.served:
            raise InputError(
                "devices: all are simulated, so there is nothing to serve. Start from a bench preset."
            )
        self._config, self._network, self._on_event = config, network, on_event
        in_the_plant = [fault for fault in config.faults if not self._on_the_wire(fault)]
        kit = kit_of(config.model_copy(update={"faults": in_the_plant}))
        self.world: Any = kit.world(config.roles, round(TICK_S / STEP_S))
        self.world.script_origin_s = inf
        self.hands = kit.hands(self.world, self.served)
        self._steps, self._now_s = 0, 0.0
        self._buses: dict[str, CanBusEmulator] = {}
        self.couplers: dict[str, CouplerEmulator] = {}
        self._emulators: list[Emulator] = []
        self.world.advance_to(0, 0.0)
        with ExitStack() as self._open:
            self._remote = config.emulator and self._keep(RemoteEnd(network.listen_on, config.emulator.port))
            for name in self.served:
                self._serve(name)
            self._open = self._open.pop_all()

    def step(self, now_s: float) -> None:
        """Run the physics on by a millisecond, to `now_s`, and serve the devices."""
        self._advance(now_s, 1)
        self._service(now_s)

    def obey(self, action: Any, values: list[float]) -> None:
        """Carry out a request from the side door. Hands move only a machine that stands."""
        may_touch = self.hands.at_rest or not self._is_driven()
        if action != "put_back":
            self.hands.obey(action, values, self._now_s, may_touch=may_touch)
        elif may_touch:
            self.world.put_back()
            self.world.script_origin_s = inf
            self._on_event("back at the start")

    def serve_until(self, done: Callable[[], bool]) -> None:
        """Run in real time. A bus is answered at once, so that positions belong to their SYNC."""
        stepped_s = time.monotonic()
        while not done():
            buses = [descriptor for bus in self._buses.values() for descriptor in bus.filenos()]
            buses += [descriptor for coupler in self.couplers.values() for descriptor in coupler.filenos()]
            select.select(buses, [], [], max(0.0, stepped_s + STEP_S - time.monotonic()))
            now_s = time.monotonic()
            if steps := int((now_s - stepped_s) / STEP_S):
                stepped_s += steps * STEP_S
                self._advance(stepped_s, min(steps, _MAX_CATCH_UP_STEPS))
            self._service(now_s)

    def close(self) -> None:
        self._open.close()

    def _advance(self, now_s: float, steps: int) -> None:
        self._steps, self._now_s = self._steps + steps, now_s
        self.world.advance_to(self._steps, now_s)

    def _service(self, now_s: float) -> None:
        for emulator in self._emulators:
            emulator.service(now_s)
        for action, values in self._remote.received() if self._remote else ():
            self.obey(action, values)
        self.hands.service(now_s)
        if self.world.script_origin_s == inf and self._is_driven():
            self.world.script_origin_s = self._steps * STEP_S
            self._on_event("watchdog armed" if self.couplers else "drives enabled")

    def _is_driven(self) -> bool:
        if self.couplers:
            return any(coupler.is_driven for coupler in self.couplers.values())
        buses = self._buses.values()
        return any(bus.any_enabled for bus in buses) if buses else self.hands.driving

    def _on_the_wire(self, fault: Any) -> bool:
        of_a_channel = isinstance(self._config.devices.get(fault.device), Channel)
        return fault.device in self.served and (
            fault.kind in wire.KINDS or (of_a_channel and fault.kind == "fault")
        )

    def _keep(self, part: Any) -> Any:
        return self._open.enter_context(closing(part))

    def _serve_coupler(self, name: str) -> CouplerEmulator:
        """Its channels share its wire, and so their faults there."""
        config = self._config
        own = [each for each, device in config.devices.items() if getattr(device, "coupler", None) == name]
        faults = [fault for fault in config.faults if fault.device in own and self._on_the_wire(fault)]
        line: wire.Wire[Any] = wire.Wire(faults, lambda: self.world.script_s, config.seed)
        self.couplers[name] = coupler = CouplerEmulator(config.connections[name], line, self._network)
        coupler.device.on_event = self._on_event
        self._emulators.append(self._keep(coupler))
        return coupler

    def _serve(self, name: str) -> None:
        config, settings = self._config, self._config.devices[name]
        serial = _FIRST_SERIAL + list(config.roles).index(name)
        faults = [fault for fault in config.faults if fault.device == name and self._on_the_wire(fault)]
        line: wire.Wire[Any] = wire.Wire(faults, lambda: self.world.script_s, config.seed + serial)
        if isinstance(settings, Cia402 | Cia406):
            if settings.bus not in self._buses:
                self._buses[settings.bus] = self._keep(
                    CanBusEmulator(config.connections[settings.bus], self._network)
                )
                self._buses[settings.bus].on_event = self._on_event
                self._emulators.append(self._buses[settings.bus])
            bus = self._buses[settings.bus]
            if isinstance(settings, Cia402):
                bus.add_drive(
                    settings,
                    self.world.devices[name],
                    self.world.devices[f"{name}_encoder"],
                    line,
                    serial,
                    name=name,
                )
            else:
                bus.add_encoder(settings, self.world.devices[name], line, serial, name=name)
        elif isinstance(settings, Channel):
            coupler = self.couplers.get(settings.coupler) or self._serve_coupler(settings.coupler)
            coupler.terminals.append(Terminal(settings, self.world.devices[name], coupler.device))
        elif settings.driver in _PROFILER_EMULATORS:
            emulator = _PROFILER_EMULATORS[settings.driver](
                settings, self.world.devices[name], line, self._network, serial
            )
            self._emulators.append(self._keep(emulator))
        else:
            raise InputError(
                f"devices.{name}: {settings.driver} has no emulator. Name the others with --device."
            )
