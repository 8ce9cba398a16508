from collections.abc import Callable
from math import isfinite

from railloop.drivers.canopen import protocol as can
from railloop.drivers.canopen.protocol import DriveState
from railloop.drivers.canopen.settings import Cia402
from railloop.hal.devices import Drive, DriveMode, Encoder
from railloop.sim_hal.emulators.canopen.dictionary import OdEntry
from railloop.sim_hal.emulators.canopen.encoder import Shaft
from railloop.sim_hal.emulators.canopen.medium import TimedFrame
from railloop.sim_hal.emulators.canopen.node import EmulatedNode
from railloop.sim_hal.emulators.wire import Wire

_HALT = 1 << 8
_POWERED_AND_REMOTE = 0x0210
_TORQUE_MODES = (4, 10)
_GENERIC_ERROR = 0x1000


def next_state(state: DriveState, controlword: int) -> DriveState:
    """Return where a controlword leads from any state but a fault. A quick stop holds, as with option 6."""
    if not controlword & 2:
        return DriveState.DISABLED
    if not controlword & 4:
        powered = state in (DriveState.ENABLED, DriveState.QUICK_STOPPING)
        return DriveState.QUICK_STOPPING if powered else DriveState.DISABLED
    if state == DriveState.QUICK_STOPPING:
        return DriveState.ENABLED if controlword & 0xF == can.ENABLE else state
    if not controlword & 1:
        return DriveState.READY
    if state == DriveState.DISABLED:
        return state
    return DriveState.ENABLED if controlword & 8 else DriveState.SWITCHED_ON


class EmulatedDrive(EmulatedNode):
    """An emulated CiA 402 drive."""

    profile = 402

    def __init__(
        self, settings: Cia402, drive: Drive, encoder: Encoder, wire: Wire[TimedFrame], serial: int
    ) -> None:
        super().__init__(settings.node, wire, serial)
        self._settings, self._drive = settings, drive
        self._shaft = Shaft(encoder, settings.counts_per_turn * settings.gear_ratio)
        self._step_nm = settings.rated_torque_nm * settings.gear_ratio / 1000
        self.power = DriveState.DISABLED
        self._origin: int | None = None
        self.on_torque: Callable[[float], None] = lambda delay_s: None  # told how old its sample is

    def finish(self) -> None:
        super().finish()
        if self.power == DriveState.ENABLED:
            steps = (self.objects[0x6071, 0].value + 0x8000) % 0x10000 - 0x8000
            follows = self.objects[0x6061, 0].value in _TORQUE_MODES
            self._drive.write(steps * self._step_nm if follows else 0.0, DriveMode.TORQUE)
        else:
            braking = self.power == DriveState.QUICK_STOPPING
            self._drive.write(0.0, DriveMode.QUICK_STOP if braking else DriveMode.OFF)

    def _apply(self, entries: list[OdEntry], frame: TimedFrame) -> None:
        super()._apply(entries, frame)
        if self.power == DriveState.ENABLED and isfinite(frame.sampled_s):
            self.on_torque(self._now_s - frame.sampled_s)  # `finish` gives it to the plant in this step

    def _power_on(self) -> None:
        entries = {
            0x6007: OdEntry(2, 0, writable=True),
            0x6040: OdEntry(2, writable=True, mappable=True, on_write=self._control),
            0x6041: OdEntry(2, self.power.value, mappable=True),
            0x605A: OdEntry(2, 6),
            0x6060: OdEntry(1, writable=True, on_write=self._change_mode),
            0x6061: OdEntry(1, mappable=True),
            0x6064: OdEntry(4, mappable=True),
            0x6071: OdEntry(2, writable=True, mappable=True),
            0x6076: OdEntry(4, round(self._settings.rated_torque_nm * 1000)),
            0x6077: OdEntry(2, mappable=True),
            0x60FD: OdEntry(4, mappable=True),
            0x6502: OdEntry(4, sum(1 << mode - 1 for mode in _TORQUE_MODES)),
        }
        self.objects.update({(index, 0): entry for index, entry in entries.items()})
        self.objects[0x60C2, 1] = OdEntry(1, writable=True)
        self.objects[0x60C2, 2] = OdEntry(1, -3, writable=True)

    def _power_off(self) -> None:
        self.power, self._origin = DriveState.DISABLED, None

    def _add_pdos(self) -> None:
        self.objects.add_pdos(can.RPDO, 4, self.node_id, 0x60400010)
        self.objects.add_pdos(can.TPDO, 4, self.node_id, 0x60410010)

    def _sense(self) -> None:
        self._shaft.follow()
        if self.state is not None and self.power != DriveState.FAULT and self._has_fault():
            self._enter(DriveState.FAULT)
            self._emergency(_GENERIC_ERROR)
            self.on_event("fault")

    def _has_fault(self) -> bool:
        sample = self._drive.read()
        return sample is not None and sample.faulted

    def _measure(self, at_s: float) -> bool:
        sample, counts, settings = self._drive.read(), self._shaft.counts(at_s), self._settings
        if sample is None or counts is None or not isfinite(sample.torque_nm):
            return False
        if self._origin is None:
            self._origin = counts  # its encoder is incremental
        high = sample.emergency_stop == (settings.emergency_stop_level == "high")
        self.objects[0x6064, 0].value = counts - self._origin
        self.objects[0x6077, 0].value = max(-0x7FFF, min(0x7FFF, round(sample.torque_nm / self._step_nm)))
        self.objects[0x60FD, 0].value = high << (settings.emergency_stop_input or 0)
        return True

    def _control(self, controlword: int) -> None:
        if self.power != DriveState.FAULT:
            self._enter(next_state(self.power, controlword))
        elif controlword & ~self.objects[0x6040, 0].value & can.RESET_FAULT and not self._has_fault():
            self._enter(DriveState.DISABLED)
            self._emergency(0)

    def _change_mode(self, mode: int) -> None:
        if not self.objects[0x6040, 0].value & _HALT:
            self.objects[0x6061, 0].value = mode

    def _enter(self, state: DriveState) -> None:
        self.power = state
        self.objects[0x6041, 0].value = state.value | _POWERED_AND_REMOTE

    def _lose_master(self) -> str:
        reactions = {
            1: (DriveState.FAULT, ", fault"),
            2: (DriveState.DISABLED, ", coasting"),
            3: (DriveState.QUICK_STOPPING, ", quick stop"),
        }
        if self.power != DriveState.ENABLED:
            return ""
        state, reaction = reactions.get(self.objects[0x6007, 0].value, (self.power, ", torque stays on"))
        self._enter(state)
        return reaction
