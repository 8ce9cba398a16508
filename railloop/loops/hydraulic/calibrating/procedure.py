"""The steps of a hydraulic rig's calibration, in order. docs/hydraulic.md describes them."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from math import inf
from typing import NamedTuple

from railloop.calibrating.operators import Operator
from railloop.calibration.hydraulic.record import HydraulicCalibration, SensorCalibration, SpoolCalibration
from railloop.calibration.record import CalibrationError, now
from railloop.config.drivers import Simulated
from railloop.hal.clock import Clock
from railloop.hal.errors import DeviceError, InputError
from railloop.loops.hydraulic.calibrating.overlap import MAX_TRAVEL_M, OverlapFinder
from railloop.loops.hydraulic.calibrating.session import Session
from railloop.loops.hydraulic.config import HydraulicConfig
from railloop.loops.hydraulic.emulator_control import HydraulicEmulatorControl
from railloop.models.hydraulic.cylinder import BAR_PA
from railloop.models.hydraulic.devices import PRESSURES
from railloop.plugin.registry import factory_of
from railloop.sim_hal.emulators.remote import Remote

_MAX_SPAN = 1.25  # beyond this, the range in the config is another sensor's
_MAX_ZERO_SHARE = 0.25  # of the pump's limit or the joystick's travel
_STEADY_SHARE = 0.005  # of the way between the two references
_JOYSTICK = {1: "Hold the joystick at full lift.", -1: "Hold it at full lowering.", 0: "Let go of it."}

Pairs = tuple[tuple[float, float], tuple[float, float]]  # in bar, and in mm


class References(NamedTuple):
    """The known values for the sensors. The defaults avoid 0 bar, which can read as a broken wire."""

    pressures_bar: tuple[float, float] | None = None
    positions_mm: tuple[float, float] | None = None


class Move(NamedTuple):
    """What the operator is asked to do in one step."""

    name: str  # a sensor's, or reconnect
    amount: float = 0.0

    @property
    def instruction(self) -> str:
        if self.name in PRESSURES:
            return f"Shut the sensor {self.name} off from the rig, and put {self.amount:g} bar on it alone."
        if self.name == "position":
            return f"Put the piston {self.amount:g} mm from fully retracted."
        if self.name == "joystick":
            return _JOYSTICK[int(self.amount)]
        return "Open all five pressure sensors to the rig again, and start the pump."


def calibrate(
    config: HydraulicConfig, clock: Clock, operator: Operator, references: Pairs
) -> tuple[HydraulicCalibration, list[str]]:
    """Return the record, and a note for each thing that this mix of devices cannot show."""
    waiting = config.simulation.model_copy(update={"scripted": False, "joystick": []})
    devices = {name: config.devices.get(name, Simulated()) for name in config.roles}  # keeps the joystick
    config = config.model_copy(update={"simulation": waiting, "devices": devices})
    with ExitStack() as stack:
        remote = stack.enter_context(closing(Remote(config.emulator))) if config.emulator else None
        session = Session(config, stack.enter_context(factory_of(config).open_devices(clock)), remote)
        return _Procedure(config, session, operator).run(references)


def checked_references(config: HydraulicConfig, references: References) -> Pairs:
    hydraulics, limit_bar = config.hydraulics, config.hydraulics.pump_limit_pa / BAR_PA
    highest_bar, stroke_mm = config.limits.max_pressure_pa / BAR_PA, hydraulics.stroke_m * 1e3
    low_mm, high_mm = (each * 1e3 for each in config.limits.travel_m)
    quarter_mm = (high_mm - low_mm) / 4
    pressures_bar = references.pressures_bar or (round(limit_bar / 14), round(limit_bar / 1.4))
    positions_mm = references.positions_mm or (round(high_mm - quarter_mm), round(low_mm + quarter_mm))
    for option, pair, highest in (
        ("--pressures-bar", pressures_bar, highest_bar),
        ("--positions-mm", positions_mm, stroke_mm),
    ):
        if not (all(0 <= each <= highest for each in pair) and abs(pair[0] - pair[1]) >= highest / 10):
            raise InputError(
                f"{option}: give two numbers from 0 to {highest:g}, at least {highest / 10:g} apart."
            )
    return pressures_bar, positions_mm


class _Procedure:
    def __init__(self, config: HydraulicConfig, session: Session, operator: Operator) -> None:
        self._config, self._session, self._operator = config, session, operator
        self._sensors: dict[str, SensorCalibration] = {}
        self._overlaps_m = [config.hydraulics.spool_overlap_m] * 2
        self._notes: list[str] = []

    def run(self, references: Pairs) -> tuple[HydraulicCalibration, list[str]]:
        (pressures_bar, positions_mm), hydraulics = references, self._config.hydraulics
        steps: dict[str, Callable[[], None]] = {
            f"{name}'s zero and span": partial(
                self._sensor, name, pressures_bar, BAR_PA, hydraulics.pump_limit_pa
            )
            for name in PRESSURES
        }
        steps["the circuit"] = partial(self._move, Move("reconnect"))
        steps["position's zero and span"] = partial(self._sensor, "position", positions_mm, 1e-3, inf)
        if "joystick" in self._config.roles:
            steps["the joystick's centre and ends"] = self._joystick
        steps["the spool's overlap"] = self._overlap
        self._operator.guide(self._session, steps)
        spool = SpoolCalibration(
            identity=self._session.devices.identity("spool"),
            lifting_overlap_m=self._overlaps_m[0],
            lowering_overlap_m=self._overlaps_m[1],
        )
        return HydraulicCalibration(
            loop="hydraulic", made_at=now(), sensors=self._sensors, spool=spool
        ), self._notes

    def _sensor(self, name: str, amounts: tuple[float, float], unit: float, scale: float) -> None:
        true = (amounts[1] - amounts[0]) * unit
        first, second = (self._read(Move(name, amount), abs(true)) for amount in amounts)
        changes = {each: second[each] - first[each] for each in first.keys() & second.keys()}
        if not 1 / _MAX_SPAN <= abs(seen := changes[name] / true) <= _MAX_SPAN:
            other = max(changes, key=lambda each: abs(changes[each]))
            swapped = other != name and abs(changes[other] / true) > 0.5
            remedy = (
                f"{other} did, so their channels are mixed up." if swapped else "Check its range and counts."
            )
            raise CalibrationError(f"{name} saw {abs(seen):.0%} of the change. {remedy}")
        # A position sensor may be mounted anywhere, and either way round.
        self._keep(name, first[name] - amounts[0] * unit * seen, 1 / seen, scale)

    def _joystick(self) -> None:
        lift, lower, centre = (self._read(Move("joystick", end), 2.0)["joystick"] for end in (1, -1, 0))
        # By the longer side, so that neither end lies beyond 1.
        reach = max(abs(lift - centre), abs(lower - centre))
        if not (0.6 <= reach <= _MAX_SPAN and (lift - centre) * (centre - lower) > 0.6 * reach**2):
            raise CalibrationError(
                f"joystick read {lift:.2f}, {lower:.2f} and {centre:.2f}, for 1, -1 and 0. "
                "Move it as asked, and check its range and counts."
            )
        self._keep("joystick", centre, (1 if lift > centre else -1) / reach, 1.0)

    def _overlap(self) -> None:
        config, real = self._config, self._config.real_devices
        if real and "spool" not in real:
            self._notes = ["The spool is simulated beside real sensors, so its overlap is the config's."]
            return
        warning = (
            f"The piston will lift and lower by up to {MAX_TRAVEL_M * 1e3:g} mm. Keep clear of the boom."
        )
        if not self._operator.allows_torque(self._session, warning):
            raise DeviceError("The motion was declined, and a calibration needs it.")
        finder = OverlapFinder(config, self._session, self._sensors)
        self._overlaps_m = [finder.find(1), finder.find(-1)]

    def _keep(self, name: str, zero: float, span: float, scale: float) -> None:
        if abs(zero) > _MAX_ZERO_SHARE * scale:
            raise CalibrationError(f"{name} would read {zero:.4g} at zero. Check its range and counts.")
        identity = self._session.devices.identity(name)
        self._sensors[name] = SensorCalibration(identity=identity, zero=round(zero, 6), span=round(span, 5))

    def _read(self, move: Move, way: float) -> dict[str, float]:
        self._move(move)
        return self._session.steady(
            move.name, _STEADY_SHARE * way, PRESSURES if move.name in PRESSURES else ()
        )

    def _move(self, move: Move) -> None:
        """Make it in the simulator and in the emulator too, where there are such."""
        session = self._session
        self._operator.move(session, move)
        if session.devices.world:
            HydraulicEmulatorControl(session.devices.world).apply_order(
                move.name, [move.amount], session.now_s, may_touch=True
            )
        if session.remote:
            session.remote.send(move.name, move.amount)
