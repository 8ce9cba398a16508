"""One lift of the simulated plant under the runtime's own `Controller`, with a pause at each decision."""

from dataclasses import replace
from math import inf

import numpy as np

from railloop.loops.hydraulic.config import HydraulicConfig
from railloop.models.hydraulic.cylinder import CLOSED, MODES, Lift
from railloop.models.hydraulic.devices import HYDRAULIC_INPUTS
from railloop.models.kernel import Floats
from railloop.policies.hydraulic.laws import Strongest
from railloop.policies.hydraulic.signals import HYDRAULIC
from railloop.runtime.core.controller import Controller, Step
from railloop.runtime.core.loop import Order, State
from railloop.runtime.loops.hydraulic.io import HydraulicIO
from railloop.runtime.loops.hydraulic.logic import HydraulicLogic
from railloop.sim_hal.hydraulic.settings import Simulation
from railloop.sim_hal.hydraulic.world import HydraulicWorld

_DEMAND, _POSITION = map(HYDRAULIC.inputs.index, ("demand_m", "position_m"))
_MODE, _LOAD = map(HydraulicLogic.status_columns.index, ("mode", "load_n"))
_MAX_WAIT_S = 5.0  # for a demand


class _Agent(Strongest):
    """Asks for the mode that the learner chose last."""

    mode = MODES[0]

    def act(self, inputs: Floats) -> Floats:
        return np.equal(MODES, self.mode).astype(float)


class Episode:
    """One lift. With `speed_share` a joystick drives it. `last_mode` has left its pressures trapped.

    The learner must see a tick's inputs before it acts in that tick. So a tick with a decision is
    stepped twice from one snapshot: first to get the inputs, and then with the learner's choice.
    """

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
        self.tick_s = tick_s = config.tick_s
        simulation = Simulation(lifts=[lift], noise_share=noise_share)
        self.world = HydraulicWorld(config.plant, simulation, seed=seed, step_s=tick_s)
        unused = ("emergency_stop", *([] if speed_share else ["joystick"]))
        channels = [name for name in (*HYDRAULIC_INPUTS, "spool", *hydraulics.valves) if name not in unused]
        self._io = HydraulicIO({name: self.world.devices[name] for name in channels})
        script_m = [] if speed_share else [lift.target_m]
        # The guard against chatter acts on a history that no policy sees, and would falsify what it learns.
        limits = replace(config.limits, stay_decisions=0)
        self._logic = HydraulicLogic(hydraulics, limits, channels, script_m=script_m, tick_s=tick_s)
        self._agent = _Agent("agent")
        self._controller = Controller(self._logic, self._agent, Strongest("strongest"))
        self._release_m = lift.target_m - hydraulics.arrival_m if speed_share else inf
        if last_mode != MODES[0]:
            switching_s = max(config.plant.valve_open_s, config.plant.valve_close_s)
            for pattern in (hydraulics.pattern(last_mode), hydraulics.pattern(CLOSED)):
                for _ in range(round(switching_s / tick_s) + 1):
                    self.world.plant.step(pattern, 0.0)
        self.ticks, self.arrived = 0, False
        self.stop: str | None = None
        self._due_tick = 0  # the first that can have a decision
        self._before_decision = self._controller.snapshot()
        self.world.advance_to(0, 0.0)
        if speed_share:  # it is centred in the first samples, as a start needs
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
        self._agent.mode = mode
        self._controller.restore(self._before_decision)
        step = self._step()
        self._finish_tick(step)
        applied = int(self._logic.status()[_MODE])
        self._run_to_decision()
        return applied, "mode_too_weak" in step.overrides

    def _run_to_decision(self) -> None:
        controller = self._controller
        for _ in range(round(_MAX_WAIT_S / self.tick_s)):
            if self.ticks >= self._due_tick:  # a snapshot in every tick would be slow
                self._before_decision = controller.snapshot()
            step = self._step()
            self.inputs = step.inputs
            if fault := controller.supervisor.fault:
                self.stop = fault.partition(":")[0]
            else:
                self.arrived = step.state >= State.STOPPING or self.world.plant.position_m >= self._release_m
            if self.stop or self.arrived or (step.decision_due and step.inputs[_DEMAND] > 0):
                return
            self._finish_tick(step)
        self.stop = "no_demand"

    def _step(self) -> Step:
        orders = () if self.ticks else (Order("start"),)
        measured = self._io.estimate(self._io.read())
        return self._controller.step(measured, self.ticks * self.tick_s, orders)

    def _finish_tick(self, step: Step) -> None:
        self._io.write(step.command)
        self._controller.advance_policies(step)
        if not step.inputs[_DEMAND] > 0:  # a lift begins with a decision
            self._due_tick = 0
        elif step.decision_due:
            self._due_tick = self.ticks + int(1 / (HYDRAULIC.rate_hz * self.tick_s)) - 1
        self.ticks += 1
        self.world.advance_to(self.ticks, self.ticks * self.tick_s)
