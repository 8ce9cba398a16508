"""Everything that a run can be told. The defaults are the preset steering-scale."""

from math import inf
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from railloop.calibration.rail_fit import RailFitSettings
from railloop.drivers.canopen.settings import CanBus
from railloop.hal.names import ENCODERS, PROFILERS, WHEELS
from railloop.models.settings import Settings
from railloop.models.track import Track
from railloop.models.vehicle import Vehicle
from railloop.policies.engines.names import EngineName
from railloop.policies.laws import Course
from railloop.policies.subjects.steering import SteeringSubject
from railloop.registry import AnyDriver, Simulated
from railloop.runtime.core.log_settings import LogSettings
from railloop.runtime.core.script import ScriptedOrder
from railloop.runtime.loops.steering.settings import Limits, Safety
from railloop.sim_hal.emulators import wire
from railloop.sim_hal.emulators.remote import EmulatorAddress
from railloop.sim_hal.faults import MAX_FAULTS, Fault
from railloop.sim_hal.steering.devices import FAULT_KINDS
from railloop.sim_hal.steering.settings import Simulation
from railloop.systemd.realtime import RealtimeSettings

TICK_S = 0.01
_ROLES = {
    **dict.fromkeys(PROFILERS, ("profiler", "point sensor")),
    **dict.fromkeys(WHEELS, ("drive",)),
    **dict.fromkeys(ENCODERS, ("encoder",)),
}


class Expectations(Settings):
    outcome: Literal["completed", "safe_stop"] = Field("completed", description="how the run must end")
    fallback: bool | None = Field(None, description="whether lqg must have taken over from the policy")
    max_y_mm: float | None = Field(
        None, ge=0, description="this and the rest are upper limits on the metrics"
    )
    straight_max_y_mm: float | None = Field(None, ge=0)
    curve_max_y_mm: float | None = Field(None, ge=0)
    rear_max_y_mm: float | None = Field(None, ge=0)
    max_yaw_mrad: float | None = Field(None, ge=0)
    mean_wear_n: float | None = Field(None, ge=0)
    peak_torque_nm: float | None = Field(None, ge=0)
    flange_contacts: int | None = Field(None, ge=0)

    def unmet(self, summary: dict[str, Any]) -> list[str]:
        """Return a sentence for each expectation that a run did not meet."""
        outcome = summary["outcome"]
        unmet = [] if outcome == self.outcome else [f"outcome is {outcome}, not {self.outcome}"]
        if self.fallback is not None and self.fallback != ("fallback" in summary):
            unmet.append("lqg never took over" if self.fallback else f"lqg took over ({summary['fallback']})")
        for name, limit in self.model_dump(exclude={"outcome", "fallback"}, exclude_none=True).items():
            if (value := summary["metrics"][name]) is None:
                unmet.append(f"{name} was not measured: that part of the track was not scored")
            elif not value <= limit:
                unmet.append(f"{name} is {value:.4g}, above {limit:g}")
        return unmet


class Config(Settings):
    loop: Literal["steering"] = Field("steering", description="which machine is controlled")
    policy: str = Field(
        "steering-scale",
        min_length=1,
        description="steering-scale, lqg, hinf, passive, a policy file or file.py:Class",
    )
    shadow: str | None = Field(None, min_length=1, description="a policy that is only logged beside it")
    engine: EngineName = Field("auto", description="what runs a network")
    tensorrt_python: str | None = Field(
        None, pattern=r"^/[^\x00]+$", description="the full path of a Python with TensorRT; else it is found"
    )
    speed_m_per_s: float = Field(2.0, ge=0, le=100, description="to reach and hold")
    acceleration_m_per_s2: float = Field(0.5, ge=0.01, le=2, description="on the way to that speed")
    duration_s: float | None = Field(None, gt=0, le=1e9, description="by default until the track ends")
    calibration: str | None = Field(
        None, min_length=1, description="the file that `railloop calibrate` writes"
    )
    seed: int = Field(0, ge=0, lt=2**63, description="of all simulated noise")
    track: Track = Field(default_factory=Track, description="Where the vehicle runs.")
    vehicle: Vehicle = Field(default_factory=Vehicle, description="What the controller believes.")
    plant: Vehicle = Field(
        default_factory=lambda given: given.get("vehicle") or Vehicle(),
        description="Any keys of vehicle, changed for the simulator alone.",
    )
    devices: dict[str, AnyDriver] = Field(
        default_factory=dict, description="Each device's driver. With none listed, all are simulated."
    )
    buses: dict[str, CanBus] = Field(default_factory=dict, description="The CAN buses that devices name.")
    emulator: EmulatorAddress | None = Field(
        None, description="Where `railloop emulate` runs, if devices are emulated."
    )
    rail_fit: RailFitSettings = Field(default_factory=RailFitSettings, description="From scans to offsets.")
    safety: Safety = Field(default_factory=Safety, description="The supervisor's limits.")
    realtime: RealtimeSettings = Field(
        default_factory=RealtimeSettings,
        description="What a service, or a run with real devices, asks of Linux.",
    )
    log: LogSettings = Field(default_factory=LogSettings, description="Where logs go, and what they keep.")
    simulation: Simulation = Field(default_factory=Simulation, description="The start, and the scans' flaws.")
    faults: list[Fault] = Field(
        default_factory=list,
        max_length=MAX_FAULTS,
        description="Scripted faults, such as {at_s: 3, for_s: 0.5, device: front_lead, kind: silent}.",
    )
    orders: list[ScriptedOrder] = Field(
        default_factory=list,
        max_length=MAX_FAULTS,
        description="An operator's stop, estop or speed, such as {at_s: 6, kind: estop}.",
    )
    expect: Expectations = Field(default_factory=Expectations, description="What exit status 0 requires.")

    @field_validator("plant", mode="before")
    @classmethod
    def _overlay(cls, changes: Any, info: ValidationInfo) -> Any:
        if not isinstance(changes, dict) or "vehicle" not in info.data:
            return changes
        believed = info.data["vehicle"].model_dump()
        if changes.get("size", believed["size"]) != believed["size"]:
            raise ValueError("size cannot differ from the vehicle's; set vehicle.size instead")
        return believed | changes

    @model_validator(mode="after")
    def _check_devices(self) -> "Config":
        addresses: dict[str, str] = {}
        for name, device in self.devices.items():
            if name not in _ROLES:
                raise ValueError(f"devices.{name}: no such device. The names are {', '.join(_ROLES)}")
            if isinstance(device, Simulated):
                continue
            if device.role not in _ROLES[name]:
                raise ValueError(
                    f"devices.{name}.driver: {device.driver} is no {_ROLES[name][0]}; choose another"
                )
            if (bus := getattr(device, "bus", None)) and bus not in self.buses:
                raise ValueError(f"devices.{name}.bus: there is no bus {bus!r}. Add it under buses")
            if (other := addresses.setdefault(device.address(self.buses), name)) != name:
                raise ValueError(f"devices.{name}: {other} has the same address. Give each its own")
        # A device left out by mistake would be simulated, and the vehicle would run blind.
        if addresses and (missing := [name for name in (*PROFILERS, *WHEELS) if name not in self.devices]):
            raise ValueError(
                f"devices.{missing[0]}: missing. Beside real devices, give it `driver: simulated`"
            )
        return self

    @model_validator(mode="after")
    def _check(self) -> "Config":
        limit = self.limits.speed_m_per_s
        if self.speed_m_per_s > limit:
            raise ValueError(
                f"speed_m_per_s: {self.speed_m_per_s:g} is above the speed limit of {limit:g}; "
                "lower it, or raise safety.max_speed_m_per_s"
            )
        if self.track.closed and self.track.lap_m < 4 * self.vehicle.half_wheelbase_m:
            raise ValueError("track.sections: a closed track must be at least two wheelbases long")
        for index, fault in enumerate(self.faults):
            if fault.device not in FAULT_KINDS:
                raise ValueError(
                    f"faults.{index}.device: {fault.device!r} is not one of {', '.join(FAULT_KINDS)}"
                )
            if fault.kind not in (kinds := self._fault_kinds(fault.device)):
                raise ValueError(
                    f"faults.{index}.kind: {fault.device} can have {', '.join(kinds)}, not {fault.kind}"
                )
        if self.centreline and (real := self.real_devices):
            raise ValueError(
                f"simulation.datum: only a simulator knows the centreline, and {real[0]} is real. Use rail"
            )
        if self.centreline and self.vehicle.size != "full":
            raise ValueError("simulation.datum: centreline is for the full-size vehicle. At 1:5, use rail")
        if set(WHEELS) & set(self.real_devices) and "sections" not in self.track.model_fields_set:
            raise ValueError(
                "track.sections: missing. Real drives need the track stated, to stop before its end"
            )
        return self

    @property
    def limits(self) -> Limits:
        return Limits.of(self.safety, self.vehicle, self.track, TICK_S, centreline=self.centreline)

    @property
    def centreline(self) -> bool:
        return self.simulation.datum == "centreline"

    @property
    def course(self) -> Course:
        rough = self.vehicle.size == "full" and self.track.irregularity != "none"
        return "centreline" if self.centreline else "rough-rail" if rough else "rail"

    @property
    def subject(self) -> SteeringSubject:
        return SteeringSubject(
            vehicle=self.vehicle, top_speed_m_per_s=self.limits.speed_m_per_s, course=self.course
        )

    @property
    def real_devices(self) -> list[str]:
        """Those behind a driver. An encoder that is not listed is its drive's own."""
        drivers = {
            name: self.devices.get(name) or self.devices.get(name.removesuffix("_encoder")) for name in _ROLES
        }
        return [name for name, driver in drivers.items() if driver and not isinstance(driver, Simulated)]

    @property
    def point_sensors(self) -> list[str]:
        return [
            name for name in PROFILERS if name in self.real_devices and self.devices[name].role != "profiler"
        ]

    @property
    def run_out_m(self) -> float:
        unstated_m = 0.0 if self.real_devices else inf
        return unstated_m if self.track.run_out_m is None else self.track.run_out_m

    def _fault_kinds(self, device: str) -> tuple[str, ...]:
        on_a_wire = device in self.real_devices and device in self.devices
        return tuple(dict.fromkeys((*FAULT_KINDS[device], *(wire.KINDS if on_a_wire else ()))))
