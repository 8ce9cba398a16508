"""The factory of a loop over scalar channels. Its author supplies only what is special to the machine."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar, get_args

from railloop.channels.config import ChannelConfig
from railloop.channels.score import Metric, Scorer, Statistic
from railloop.devices.opened import Devices
from railloop.hal.channels import Actuator, Plant, Sensor, Values
from railloop.hal.errors import InputError, call_user_code
from railloop.hal.plugins import loop_spec
from railloop.models.kernel import Floats
from railloop.plugin.factory import LoopFactory
from railloop.runtime.channels.harm import ChannelHarm
from railloop.runtime.channels.io import ChannelIO, Measured
from railloop.runtime.channels.logic import ChannelLogic, derive
from railloop.runtime.core.harm import HarmMonitor
from railloop.runtime.core.listeners import Listener
from railloop.runtime.core.loop import Order
from railloop.sim_hal.channels import ChannelWorld, true_values
from railloop.sim_hal.emulators.remote import Remote
from railloop.sim_hal.faults import faults_of

OwnConfig = TypeVar("OwnConfig", bound=ChannelConfig)


class ChannelLoop(LoopFactory[OwnConfig]):
    """A loop's channels, rules and plant. A subclass sets `sensors`, `actuators`, `fallback` and `plant`.

    The `values` that its methods get hold, by name: each sensor, what each actuator confirms, each
    command's key, and each of `derived`. An attribute that depends on the config may be a property.
    """

    sensors: Mapping[str, Sensor]
    actuators: Mapping[str, Actuator]
    plant: Callable[[], Plant]  # a method that returns the simulated machine, at rest
    derived: Values = {}  # what `derive` returns, with the value of each at a start
    scores: Mapping[str, Metric] = {}
    scored_after_s = 0.0  # from the start
    safe_after_s = 0.5  # how long the machine needs at its safe values, for a stop to be complete

    def derive(self, values: Values, tick_s: float) -> Values:
        """Return the new value of each of `derived`, such as an error, a filter's output or an integral."""
        return {}

    def reason_to_stop(self, values: Values) -> str | None:
        """Return a few words if the machine is beyond a limit."""
        return None

    def reason_to_hand_over(self, values: Values) -> str | None:
        """Return a few words if the fallback should take over from the policy."""
        return None

    # The rest is what railloop asks of any loop.

    def __init__(self, config: OwnConfig) -> None:
        super().__init__(config)
        self._commands = loop_spec(config.loop).commands
        self._keys = [command.key for command in self._commands]
        if mistake := self._wrong_member() or self._wrong_value():
            raise InputError(f"{type(self).__module__}.{type(self).__name__}: {mistake}.")
        self._signals = config.subject.signals
        self._scores = self.scores or {
            f"peak_{name}": Metric(f"peak {name}", f"applied_{name}", "peak") for name in self.actuators
        }
        self.metrics = {name: metric.label for name, metric in self._scores.items()}
        self.status_columns = {
            **{key: f"status_{key}" for key in self._keys},
            **{name: f"measured_{name}" for name in self.sensors},
        }
        own_keys = (key for key in type(config).model_fields if key not in ChannelConfig.model_fields)
        self.replayed = ("max_sample_age_s", *(key for key in own_keys if key != "plant"))

    def logic(self, calibration: None) -> ChannelLogic:
        self._try_at_rest()
        setpoints = {command: getattr(self.config, command.key) for command in self._commands}
        return ChannelLogic(self, self._signals, setpoints, self.config.max_sample_age_s, self.config.tick_s)

    def world(self, devices: Collection[str], steps_per_tick: int = 1) -> ChannelWorld:
        faults, step_s = faults_of(self.config.faults, *devices), self.config.tick_s / steps_per_tick
        return ChannelWorld(
            self.plant, self.sensors, self.actuators, faults, seed=self.config.seed, step_s=step_s
        )

    def io(self, devices: Devices, calibration: None) -> ChannelIO:
        channels = {name: devices[name] for name in self.config.roles}
        return ChannelIO(channels, self._signals.outputs, list(devices.host.links.values()))

    def measured_score(self, columns: Sequence[str]) -> Scorer:
        return Scorer(columns, self._scores, self.scored_after_s, real=bool(self.config.real_devices))

    def listeners(self, columns: Sequence[str], world: Any, remote: Remote | None) -> list[Listener]:
        if self.config.real_devices:
            return []
        if unknown := [metric.column for metric in self._scores.values() if metric.column not in columns]:
            raise InputError(f"scores: there is no column {unknown[0]}. Use one of: {', '.join(columns)}.")
        return [self.measured_score(columns)]

    def harm_monitor(self, columns: Sequence[str]) -> HarmMonitor:
        if self.config.real_devices:
            return HarmMonitor()
        return ChannelHarm(self, columns, self._keys, self.config.tick_s)

    @property
    def stopping_s(self) -> float:
        return self.config.max_sample_age_s + self.safe_after_s

    def measurements(self, table: Floats) -> list[Measured]:
        return [Measured(*halves) for halves in table.reshape(len(table), 2, -1).tolist()]

    def changed_orders(self, changed: Collection[str]) -> list[Order]:
        return [Order(it.name, getattr(self.config, it.key)) for it in self._commands if it.key in changed]

    def _try_at_rest(self) -> None:
        """Call each of the author's methods once, so that a mistake shows before anything moves."""
        truth = true_values(call_user_code(self.plant), self.sensors)
        values = {name: truth[name] for name in self.sensors}
        values |= {name: actuator.safe for name, actuator in self.actuators.items()}
        values |= {key: getattr(self.config, key) for key in self._keys}
        values |= derive(self, {**values, **self.derived}, self.config.tick_s)
        call_user_code(self.reason_to_stop, values)
        call_user_code(self.reason_to_hand_over, values)
        laws = self.config.subject
        for name in laws.laws:
            laws.law(name)([values[each] for each in self._signals.inputs])

    def _wrong_member(self) -> str | None:
        """Return what the subclass or its laws lack or misspell, and the remedy."""
        required, laws = ("sensors", "actuators", "fallback", "plant"), self.config.subject
        # A misspelt `reason_to_stop` would remove a limit, so no unknown name is let through.
        unknown = set(dir(type(self))) - {*dir(ChannelLoop), *required}
        if odd := [name for name in sorted(unknown) if name[0].islower()]:
            return f"railloop knows no `{odd[0]}`. Correct the name, or begin a helper's name with _"
        if lacking := [name for name in required if name not in dir(self)]:
            return f"it has no `{lacking[0]}`. Add that"
        of_laws = ("signals", "laws", *getattr(laws, "laws", ()))
        if lacking := [name for name in of_laws if not hasattr(laws, name)]:
            return f"{type(laws).__name__} has no `{lacking[0]}`. Add that"
        if self.fallback not in laws.laws:
            return f"its fallback {self.fallback} is not one of `laws`: {', '.join(laws.laws)}"
        return None

    def _wrong_value(self) -> str | None:
        signals = self.config.subject.signals
        names = [*self.sensors, *self.actuators, *self._keys, *self.derived]
        if twice := [name for name in names if names.count(name) > 1]:
            return f"two of its values are named {twice[0]}. Rename one"
        if unknown := set(signals.inputs) - set(names):
            return f"the input {min(unknown)} has no source. Add it to `derived`, or use: {', '.join(names)}"
        if set(signals.outputs) != set(self.actuators):
            return f"its actuators must be the outputs of its signals: {', '.join(signals.outputs)}"
        if unsafe := [name for name, it in self.actuators.items() if not it.low <= it.safe <= it.high]:
            return f"the safe value of {unsafe[0]} is outside its range. Correct one of them"
        if unset := [key for key in self._keys if not hasattr(self.config, key)]:
            return f"a command sets {unset[0]}. Give the config a key of that name, for its first value"
        if odd := [it.statistic for it in self.scores.values() if it.statistic not in get_args(Statistic)]:
            return f"there is no statistic {odd[0]}. Use one of: {', '.join(get_args(Statistic))}"
        return None
