"""Mode selectors that need no training."""

import numpy as np

from railloop.models.hydraulic.cylinder import MODES, Hydraulics
from railloop.models.kernel import Floats
from railloop.policies.hydraulic.signals import HYDRAULIC
from railloop.policies.policy import Policy

_TOO_WEAK_W = 1e9  # times its number, a mode's score below any loss


class Strongest(Policy):
    """Mode 2 throughout. It is the fallback, and it is how a conventional cylinder of that size works."""

    engine = "builtin"
    signals = HYDRAULIC

    def __init__(self, name: str) -> None:
        self.name, self._scores = name, -np.array(MODES, np.float64)

    def act(self, inputs: Floats) -> Floats:
        return self._scores


class Greedy(Policy):
    """The permitted mode that would lose least power at this moment. It ignores what a switch costs."""

    name = "greedy"
    engine = "builtin"
    signals = HYDRAULIC

    def __init__(self, hydraulics: Hydraulics) -> None:
        self._hydraulics, self._scores = hydraulics, np.zeros(len(MODES))

    def act(self, inputs: Floats) -> Floats:
        hydraulics = self._hydraulics
        _, demand_m, a_pa, b_pa, c_pa, _, other_pa, _, position_m = inputs.tolist()
        load_n = hydraulics.sensed_load_n(a_pa, b_pa, c_pa)
        permitted = hydraulics.permitted_modes(hydraulics.load_ahead_n(load_n, position_m))
        speed_m_per_s = steady_speed_m_per_s(hydraulics, demand_m)
        self._scores[:] = [
            -steady_loss_w(hydraulics, mode, load_n, speed_m_per_s, other_pa)
            if mode in permitted
            else -mode * _TOO_WEAK_W
            for mode in MODES
        ]
        return self._scores


def steady_speed_m_per_s(hydraulics: Hydraulics, demand_m: float) -> float:
    """Rule 3 makes it the same in every permitted mode."""
    return hydraulics.flow_m3_per_s(demand_m, hydraulics.pump_margin_pa) / hydraulics.supply_area_m2(MODES[0])


def steady_loss_w(
    hydraulics: Hydraulics, mode: int, load_n: float, speed_m_per_s: float, other_load_pa: float
) -> float:
    load_pa = hydraulics.load_pressure_pa(mode, load_n)
    supply_pa = hydraulics.supply_pressure_pa(load_pa, other_load_pa)
    flow_m3_per_s = hydraulics.supply_area_m2(mode) * speed_m_per_s
    return hydraulics.loss_w(flow_m3_per_s, supply_pa, load_pa, other_load_pa)
