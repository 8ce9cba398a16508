"""The least loss that any sequence of permitted modes can have.

Rule 3 gives the piston the same motion in every mode, so each decision's cost in each mode is known
beforehand, and dynamic programming is exact. Valves are taken to switch at once.
The motion is integrated in steps of 10 ms, at any rate of the loop.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from railloop.hal.errors import InputError
from railloop.models.hydraulic.cylinder import MODES, Hydraulics, Lift
from railloop.models.kernel import Floats
from railloop.policies.hydraulic.laws import steady_loss_w, steady_speed_m_per_s
from railloop.policies.hydraulic.signals import HYDRAULIC

_STEP_S = 0.01
TICKS_PER_DECISION = round(1 / (HYDRAULIC.rate_hz * _STEP_S))
_LONGEST_LIFT_S = 600


class Outcome(NamedTuple):
    """The loss of one lift, and its modes."""

    loss_j: float
    modes: Sequence[int]  # one for each decision

    @property
    def switches(self) -> int:
        return max(len(list(groupby(self.modes))) - 1, 0)

    @property
    def returns(self) -> int:
        """Switches back to the mode just left, which is what chatter is made of."""
        held = [mode for mode, _ in groupby(self.modes)]
        return sum(one == other for one, other in zip(held, held[2:], strict=False))


def optimum(hydraulics: Hydraulics, lift: Lift) -> Outcome:
    """Lowering has no decisions, and is not scored."""
    costs_j = decision_costs_j(hydraulics, lift)
    if not len(costs_j):
        return Outcome(0.0, [])
    switching_j = hydraulics.switch_loss_j * (1 - np.eye(len(MODES)))
    least_j, came_from = costs_j[0], []
    for row_j in costs_j[1:]:
        reached_j = least_j[:, None] + switching_j
        came_from.append(reached_j.argmin(axis=0))
        least_j = row_j + reached_j.min(axis=0)
    if np.isinf(least_j.min()):
        raise InputError(
            f"simulation.lifts: no mode may lift {lift.load_kg:g} kg to {lift.target_m:g} m, "
            "so there is no optimum. Lower its load_kg or target_m."
        )
    path = [least_j.argmin()]
    for before in reversed(came_from):
        path.append(before[path[-1]])
    return Outcome(float(least_j.min()), [MODES[index] for index in reversed(path)])


def decision_costs_j(hydraulics: Hydraulics, lift: Lift) -> Floats:
    """Return a row for each decision: the loss until the next in each mode, infinite where rule 2 bars it."""
    motion, rows, other_pa = _motion(hydraulics, lift), [], lift.other_load_pressure_pa
    while ticks := list(islice(motion, TICKS_PER_DECISION)):
        loads = [(hydraulics.load_n(lift.load_kg, position_m), speed) for position_m, speed in ticks]
        heaviest_n = max(hydraulics.load_ahead_n(loads[0][0], ticks[0][0]), loads[-1][0])
        row = np.full(len(MODES), np.inf)
        for mode in hydraulics.permitted_modes(heaviest_n):
            powers_w = (steady_loss_w(hydraulics, mode, *load, other_pa) for load in loads)
            row[MODES.index(mode)] = _STEP_S * sum(powers_w)
        rows.append(row)
    return np.array(rows)


def _motion(hydraulics: Hydraulics, lift: Lift) -> Iterator[tuple[float, float]]:
    """Yield the position at which each tick begins, and the speed during it."""
    position_m, speed_m_per_s, follow = lift.start_m, 0.0, min(_STEP_S / hydraulics.speed_lag_s, 1.0)
    for _ in range(round(_LONGEST_LIFT_S / _STEP_S)):
        if (to_go_m := lift.target_m - position_m) <= hydraulics.arrival_m:
            return
        steady_m_per_s = steady_speed_m_per_s(hydraulics, hydraulics.demand_m(to_go_m))
        speed_m_per_s += follow * (steady_m_per_s - speed_m_per_s)
        yield position_m, speed_m_per_s
        position_m += _STEP_S * speed_m_per_s
    raise InputError(
        f"simulation.lifts: the lift to {lift.target_m:g} m takes over {_LONGEST_LIFT_S} s. "
        "Shorten it, or check hydraulics.spool_gain_m2_per_s."
    )
