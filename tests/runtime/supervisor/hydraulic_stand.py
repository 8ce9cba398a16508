"""The hydraulic loop on its simulator, tick by tick, with nothing of the layers above."""

import numpy as np

from railloop.models.hydraulic.cylinder import MODES, Hydraulics, Lift
from railloop.models.hydraulic.devices import PRESSURES
from railloop.policies.hydraulic.signals import HYDRAULIC
from railloop.policies.policy import Policy
from railloop.runtime.core.controller import Controller
from railloop.runtime.core.loop import Order, State
from railloop.runtime.loops.hydraulic.io import HydraulicIO
from railloop.runtime.loops.hydraulic.logic import HydraulicLogic
from railloop.runtime.loops.hydraulic.settings import Safety
from railloop.sim_hal.faults import Fault
from railloop.sim_hal.hydraulic.settings import Simulation
from railloop.sim_hal.hydraulic.world import HydraulicWorld

SLOW_VALVES = Hydraulics(valve_open_s=0.02, valve_close_s=0.05)


def wish(mode):
    return [float(each == mode) for each in MODES]


class Asks(Policy):
    """Gives these answers in turn, and then the last one for good. Each is a mode, scores or an error."""

    name, engine, signals = "asks", "python", HYDRAULIC

    def __init__(self, *answers):
        self.answers, self.seen = answers, []

    def act(self, inputs):
        answer = self.answers[min(len(self.seen), len(self.answers) - 1)]
        self.seen.append(inputs.copy())
        if isinstance(answer, Exception):
            raise answer
        return np.array(wish(answer) if isinstance(answer, int) else answer)


class Bench:
    def __init__(
        self,
        policy=None,
        lift=Lift(load_kg=120),  # noqa: B008
        *,
        hydraulics=Hydraulics(),  # noqa: B008
        plant=None,
        faults=(),
        extra=(),
        scripted=True,
        noise=0.0,
        seed=0,
        start=True,
    ):
        names = [*PRESSURES, "position", *(name for name in extra if name != "spool_enable"), "spool"]
        names += [*(name for name in extra if name == "spool_enable"), *hydraulics.valves]
        simulation = Simulation(lifts=[lift], noise_share=noise)
        faults = [Fault(**fault) for fault in faults]
        self.world = HydraulicWorld(
            plant or hydraulics, simulation, faults, channels=names, scripted=scripted, seed=seed
        )
        self.rig = HydraulicIO({name: self.world.devices[name] for name in names})
        script_m = [lift.target_m] if scripted else []
        self.logic = HydraulicLogic(
            hydraulics, Safety().limits(hydraulics), names, script_m=script_m, tick_s=0.01
        )
        self.controller = Controller(self.logic, policy or Asks(2), Asks(2))
        self.plant, self.supervisor = self.world.plant, self.controller.supervisor
        self.orders = [Order("start")] if start else []
        self.ticks, self.modes, self.steps = 0, [], []

    def tick(self, *orders):
        now_s = self.ticks * 0.01
        self.world.advance_to(self.ticks, now_s)
        step = self.controller.step(self.rig.estimate(self.rig.read()), now_s, [*self.orders, *orders])
        self.rig.write(step.command)
        self.controller.advance_policies(step)
        self.orders, self.ticks = [], self.ticks + 1
        self.modes.append(self.logic.status()[0])
        self.steps.append(step)
        return step

    def run(self, seconds=30):
        """Go on for this long, or until it has stopped."""
        for _ in range(round(seconds * 100)):
            if self.tick().state == State.STOPPED:
                break
        return self

    @property
    def metrics(self):
        return self.world.metrics()

    @property
    def sequence(self):
        return [mode for mode, before in zip(self.modes, [None, *self.modes], strict=False) if mode != before]

    @property
    def overrides(self):
        return {rule for step in self.steps for rule in step.overrides}
