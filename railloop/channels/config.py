"""The config keys that every loop over scalar channels has."""

from collections.abc import Mapping
from typing import Any

from pydantic import ConfigDict, Field, model_validator

from railloop.config.model import Expectations, ModbusConfig
from railloop.drivers.modbus.scale import Scale
from railloop.drivers.modbus.settings import Channel
from railloop.hal.channels import Actuator
from railloop.hal.plugins import loop_spec
from railloop.plugin.registry import factory_of
from railloop.policies.target import PolicyTarget
from railloop.policies.targets import target_class
from railloop.runtime.channels.logic import CONFIRM_SHARE
from railloop.sim_hal.channels import default_fault_size
from railloop.sim_hal.faults import STREAM_KINDS


class ChannelExpectations(Expectations):
    """Takes an upper limit under the name of any of the loop's metrics."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float] = Field(init=False)


class ChannelConfig(ModbusConfig):
    """The config of a `ChannelLoop`. A subclass adds the loop's own keys."""

    max_sample_age_s: float = Field(
        0.05, gt=0, le=1, description="the loop stops after this long with no valid sample or tick"
    )
    expect: ChannelExpectations = Field(
        default_factory=ChannelExpectations, description="What exit status 0 requires."
    )

    @property
    def roles(self) -> Mapping[str, tuple[str, ...]]:
        loop: Any = factory_of(self)
        return {
            **dict.fromkeys(loop.sensors, ("analog input", "digital input")),
            **dict.fromkeys(self.subject.signals.outputs, ("analog output", "digital output")),
        }

    @property
    def subject(self) -> PolicyTarget:
        laws = target_class(self.loop)
        return laws(**{key: value for key, value in self if key in laws.model_fields})

    @property
    def endless(self) -> bool:
        return True

    def fault_kinds(self, device: str) -> tuple[str, ...]:
        return (*STREAM_KINDS, "fault") if isinstance(self.devices.get(device), Channel) else STREAM_KINDS

    def resolved(self, changes: Mapping[str, Any]) -> "ChannelConfig":
        """A fault of the policy with no size takes that of the actuator with the smallest range."""
        loop: Any = factory_of(self)
        size = {"size": min(map(default_fault_size, loop.actuators.values()))}
        faults = [
            fault.model_copy(update=size) if fault.device == "policy" and fault.size is None else fault
            for fault in self.faults
        ]
        return self.model_copy(update={"faults": faults})

    def require_safe(self) -> None:
        for index, fault in enumerate(self.faults):
            if ignored := fault.model_fields_set & {"size_m", "size_nm"}:
                raise ValueError(f"faults.{index}.{min(ignored)}: use `size`, in the channel's own unit")

    @model_validator(mode="after")
    def _check_channels(self) -> "ChannelConfig":
        loop: Any = factory_of(self)
        if self.calibration:
            raise ValueError("calibration: this loop takes none. Give each channel's range under devices")
        if unknown := (self.expect.model_extra or {}).keys() - loop.metrics.keys():
            raise ValueError(f"expect.{min(unknown)}: no such metric. Use one of: {', '.join(loop.metrics)}")
        for command in loop_spec(self.loop).commands:
            if not command.low <= getattr(self, command.key) <= command.high:
                raise ValueError(
                    f"{command.key}: give {command.low:g} to {command.high:g}, as its command says"
                )
        if self.max_sample_age_s < 2 * self.tick_s:
            raise ValueError(
                f"max_sample_age_s: make it two ticks or more, {2 * self.tick_s:.3g} at this rate"
            )
        real = self.real_devices
        if (moving := loop.actuators.keys() & real) and (blind := loop.sensors.keys() - real):
            raise ValueError(f"devices.{min(blind)}: {min(moving)} is real, so this needs a driver too")
        for name, coupler in self.couplers.items():
            if (min_age_s := 2 * coupler.period_s + self.tick_s) > self.max_sample_age_s:
                raise ValueError(
                    f"max_sample_age_s: make it {min_age_s:.3g} or more, or poll couplers.{name} faster"
                )
        for name, actuator in loop.actuators.items():
            if isinstance(channel := self.devices.get(name), Channel):
                _check_output(name, channel, actuator)
        return self


def _check_output(name: str, channel: Channel, actuator: Actuator) -> None:
    """The coupler must reach the safe state by itself, when the loop is gone."""
    if (channel.safe or 0) != actuator.safe:
        raise ValueError(f"devices.{name}.safe: set it to the loop's safe value, {actuator.safe:g}")
    low, high = sorted(channel.range or (0, 1))
    if actuator.low < low or actuator.high > high:
        raise ValueError(f"devices.{name}.range: make it cover {actuator.low:g} to {actuator.high:g}")
    dropped = Scale(channel).value(0) if channel.range else 0
    if not abs(dropped - actuator.safe) <= CONFIRM_SHARE * (actuator.high - actuator.low):
        raise ValueError(
            f"devices.{name}: the coupler's watchdog sets an output to a count of 0. "
            f"Wire and scale it so that this means the safe value, {actuator.safe:g}"
        )
