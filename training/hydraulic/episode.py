"""One lift of the simulated plant behind the runtime's own step, which pauses at each decision."""

from collections.abc import Sequence

from railloop.loops.hydraulic.config import HydraulicConfig
from railloop.models.hydraulic.cylinder import CLOSED, MODES, Lift
from railloop.models.hydraulic.devices import HYDRAULIC_INPUTS
from railloop.policies.hydraulic.signals import HYDRAULIC
from railloop.runtime.core.loop import Order, State
from railloop.runtime.loops.hydraulic.io import HydraulicIO
from railloop.runtime.loops.hydraulic.logic import HydraulicLogic
from railloop.sim_hal.hydraulic.settings import Simulation
from railloop.sim_hal.hydraulic.world import HydraulicWorld

_DEMAND, _POSITION = map(HYDRAULIC.inputs.index, ("demand_m", "position_m"))
_MODE, _LOAD = map(HydraulicLogic.status_columns.index, ("mode", "load_n"))
_PATIENCE_TICKS = 500


class Episode:
    """With `speed_share` a joystick drives it. `last_mode` has left its pressures trapped at the start."""

    def __init__(
        self,
        config: HydraulicConfig,
        lift: Lift,
        noise_share: float,
        seed: int,
        *,
        speed_share: float | None = None,
        last_mode: int = MODES[0],
    ) -> None:
        self._hydraulics = hydraulics = config.hydraulics
        self.world = HydraulicWorld(
            config.plant, Simulation(lifts=[lift], noise_share=noise_share), seed=seed
        )
        unused = ("emergency_stop", *([] if speed_share else ["joystick"]))
        channels = [name for name in (*HYDRAULIC_INPUTS, "spool", *hydraulics.valves) if name not in unused]
        self._rig = HydraulicIO({name: self.world.devices[name] for name in channels})
        script_m = [] if speed_share else [lift.target_m]
        # The guard against chatter acts on a history that no policy sees, and would falsify what it learns.
        safety = config.safety.model_copy(update={"stay_decisions": 0})
        self.tick_s = config.tick_s
        self._logic = HydraulicLogic(hydraulics, safety, channels, script_m=script_m, tick_s=config.tick_s)
        self._release_m = lift.target_m - hydraulics.arrival_m if speed_share else float("inf")
        if last_mode != MODES[0]:
            for pattern in (hydraulics.pattern(last_mode), hydraulics.pattern(CLOSED)):
                for _ in range(
                    round(max(config.plant.valve_open_s, config.plant.valve_close_s) / config.tick_s) + 1
                ):
                    self.world.plant.step(pattern, 0.0)
        self.ticks, self.arrived = 0, False
        self.stop: str | None = None
        self._scores = _preferring(MODES[0])
        self._logic.apply_order(Order("start"))
        self._observe(State.STANDBY)
        if speed_share:
            closed_share = hydraulics.spool_overlap_m / hydraulics.spool_limit_m
            self.world.joystick = closed_share + speed_share * (1 - closed_share)
        self._run_to_decision()

    @property
    def loss_j(self) -> float:
        return self.world.score.losses_j[-1]

    @property
    def permitted(self) -> tuple[int, ...]:
        """Rule 2, on the loop's estimate of the load."""
        hydraulics, load_n = self._hydraulics, self._logic.status()[_LOAD]
        return hydraulics.permitted_modes(hydraulics.load_ahead_n(load_n, self.inputs[_POSITION]))

    def decide(self, mode: int) -> tuple[int, bool]:
        """Run on to the next decision. Return the mode that the rules made of it, and whether rule 2 did."""
        self._scores = _preferring(mode)
        overrides = self._tick()
        applied = int(self._logic.status()[_MODE])
        self._run_to_decision()
        return applied, "mode_too_weak" in overrides

    def _run_to_decision(self) -> None:
        for _ in range(_PATIENCE_TICKS):
            if self.arrived or self.stop or (self._logic.wants_decision() and self.inputs[_DEMAND] > 0):
                return
            self._tick()
        self.stop = "no_demand"

    def _tick(self) -> Sequence[str]:
        """Finish this tick and begin the next. Return the rules that stepped in."""
        logic = self._logic
        logic.reason_to_hand_over(self._scores)
        command, _, overrides = logic.actuate(self._scores, State.RUNNING)
        self._rig.write(command)
        self.ticks += 1
        self._observe(State.RUNNING)
        return overrides

    def _observe(self, state: State) -> None:
        self.world.advance_to(self.ticks, self.ticks * self.tick_s)
        self.inputs = self._logic.observe(self._rig.read(), self.ticks * self.tick_s, state)
        trip = self._logic.reason_to_stop()
        if trip and trip.is_fault:
            self.stop = trip.rule
        elif trip or self.world.plant.position_m >= self._release_m:
            self.arrived = True


def _preferring(mode: int) -> list[float]:
    return [float(each == mode) for each in MODES]
