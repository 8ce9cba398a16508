"""A four-chamber cylinder that lifts a boom, and shares a load-sensing pump with another load.

After "Multi-Chamber Actuator Mode Selection through Reinforcement Learning-Simulations and Experiments".
The equations take floats, and those with no branch take arrays too.
"""

from itertools import pairwise
from math import copysign, fsum, sqrt
from typing import Any

from pydantic import Field, model_validator

from railloop.models.settings import Settings
from railloop.models.vehicle import GRAVITY_M_PER_S2

BAR_PA = 1e5
CHAMBERS = "ABCD"  # A and C extend the piston, B and D retract it
PORTS = ("port_a", "port_b", "port_r")
CLOSED = 1  # the mode with every valve shut
MODES = (2, 3, 4, 5, 6)  # those that a policy chooses from
LOOK_AHEAD_M = 0.03  # a decision must suit the load this much higher up
_ARRIVAL_SPOOL_M = 0.5e-3  # the operator lets go this far outside the overlap, which is never reached


class Mode(Settings):
    """Which port each chamber is on, in one mode."""

    port_a: str = Field(description="chambers on the spool's port A, which has the supply when lifting")
    port_b: str = Field("", description="chambers on its port B, which goes to the tank when lifting")
    port_r: str = Field("", description="chambers on the return line")

    @model_validator(mode="after")
    def _check(self) -> "Mode":
        if sorted(self.port_a + self.port_b + self.port_r) != list(CHAMBERS):
            raise ValueError("put each of the chambers A, B, C and D on exactly one port")
        if "D" in self.port_a:
            raise ValueError("chamber D has no pressure sensor, so put it on port_b or port_r")
        return self

    @property
    def valves(self) -> tuple[str, ...]:
        return tuple(valve_name(chamber, port) for port in PORTS for chamber in getattr(self, port))


def valve_name(chamber: str, port: str) -> str:
    return f"valve_{chamber.lower()}_{port}"


_PAPERS_MODES = (("AC", "BD", ""), ("ABC", "D", ""), ("A", "BD", "C"), ("AB", "D", "C"), ("C", "BD", "A"))


def _positive(default: float, description: str) -> Any:
    return Field(default, ge=default * 1e-3, le=default * 1e3, description=description)


class Hydraulics(Settings):
    """The paper gives the modes, the overlap, the tank's pressure and the other flow. The rest is assumed."""

    area_a_m2: float = _positive(56.7e-4, "of chamber A, which extends")
    area_b_m2: float = _positive(6.3e-4, "of chamber B, which retracts")
    area_c_m2: float = _positive(18.9e-4, "of chamber C, which extends")
    area_d_m2: float = _positive(2.1e-4, "of chamber D, which retracts")
    stroke_m: float = Field(0.5, ge=0.1, le=20, description="of the piston")
    speed_lag_s: float = Field(0.05, ge=1e-3, le=2, description="first-order time constant of its speed")
    boom_mass_kg: float = _positive(100.0, "as if at the load")
    lever_ratio: float = _positive(14.0, "piston force over weight, when retracted")
    lever_doubling_m: float = _positive(1.0, "the travel over which that ratio doubles")
    pump_margin_pa: float = _positive(15e5, "of the supply over the highest load")
    pump_limit_pa: float = _positive(140e5, "the highest supply pressure")
    tank_pressure_pa: float = Field(15e5, ge=0, le=1e7, description="on port B and the return line")
    other_flow_m3_per_s: float = Field(10e-3 / 60, ge=0, le=1, description="to the other load")
    spool_overlap_m: float = Field(2e-3, ge=0, le=0.05, description="no oil flows within it")
    spool_limit_m: float = _positive(6e-3, "the spool's full travel, each way")
    spool_gain_m2_per_s: float = _positive(0.0567, "flow for each metre beyond the overlap")
    operator_gain: float = _positive(0.5, "spool demand for each metre still to go")
    valve_open_s: float = Field(0.0, ge=0, le=1, description="the longest an on/off valve takes to open")
    valve_close_s: float = Field(0.0, ge=0, le=1, description="the longest one takes to close")
    switch_loss_j: float = Field(50.0, ge=0, le=1e6, description="of a change between two of modes 2 to 6")
    modes: list[Mode] = Field(
        default_factory=lambda: [Mode(port_a=a, port_b=b, port_r=r) for a, b, r in _PAPERS_MODES],
        min_length=len(MODES),
        max_length=len(MODES),
        description="modes 2 to 6, strongest first; repeat one to do with fewer",
    )
    lowering_mode: int = Field(4, ge=MODES[0], le=MODES[-1], description="the mode of rule 4")

    @model_validator(mode="after")
    def _check(self) -> "Hydraulics":
        if self.spool_limit_m < self.spool_overlap_m + 2 * _ARRIVAL_SPOOL_M:
            raise ValueError("spool_limit_m must be at least 1 mm more than spool_overlap_m")
        if self.pump_limit_pa <= self.pump_margin_pa + self.tank_pressure_pa:
            raise ValueError("pump_limit_pa must be more than pump_margin_pa and tank_pressure_pa together")
        if weak := [mode for mode in MODES if self.supply_area_m2(mode) <= 0]:
            raise ValueError(f"mode {weak[0]} cannot lift: its port_a needs more area that extends")
        if any(self.capacity_n(one) < self.capacity_n(other) for one, other in pairwise(MODES)):
            raise ValueError("with these areas, a mode is stronger than the one before it: reorder `modes`")
        return self

    def replace(self, **changes: Any) -> "Hydraulics":
        """Return a checked copy in which nothing else changes."""
        return Hydraulics.model_validate(self.model_dump() | changes)

    def mode(self, number: int) -> Mode:
        return self.modes[number - MODES[0]]

    @property
    def valves(self) -> tuple[str, ...]:
        """The on/off valves that the modes use, as channel names."""
        return tuple(sorted({valve for mode in self.modes for valve in mode.valves}))

    def pattern(self, mode: int) -> tuple[float, ...]:
        """Return 1 for each of `valves` that a mode opens, and 0 for the others."""
        opened = () if mode == CLOSED else self.mode(mode).valves
        return tuple(float(valve in opened) for valve in self.valves)

    @property
    def areas_m2(self) -> tuple[float, float, float, float]:
        """Of A to D, negative for those that retract."""
        return self.area_a_m2, -self.area_b_m2, self.area_c_m2, -self.area_d_m2

    def supply_area_m2(self, mode: int) -> float:
        # `sum` rounds differently from Python 3.12 on, and a log must replay under any.
        return fsum(self.areas_m2[CHAMBERS.index(chamber)] for chamber in self.mode(mode).port_a)

    def tank_area_m2(self, mode: int) -> float:
        return fsum(self.areas_m2) - self.supply_area_m2(mode)

    @property
    def full_speed_m_per_s(self) -> float:
        travel_m = self.spool_limit_m - self.spool_overlap_m
        return self.spool_gain_m2_per_s * travel_m / self.supply_area_m2(MODES[0])

    @property
    def arrival_m(self) -> float:
        """A move ends this near its target."""
        return (self.spool_overlap_m + _ARRIVAL_SPOOL_M) / self.operator_gain

    def load_n(self, load_kg: float, position_m: float) -> float:
        weight_n = (load_kg + self.boom_mass_kg) * GRAVITY_M_PER_S2
        return weight_n * self.lever_ratio * (1 + position_m / self.lever_doubling_m)

    def load_ahead_n(self, load_n: float, position_m: float) -> float:
        """Return the load that rule 2 weighs at a decision."""
        return load_n * (1 + LOOK_AHEAD_M / (self.lever_doubling_m + position_m))

    def sensed_load_n(self, a_pa: float, b_pa: float, c_pa: float) -> float:
        lifting_n = a_pa * self.area_a_m2 + c_pa * self.area_c_m2
        return lifting_n - b_pa * self.area_b_m2 - self.tank_pressure_pa * self.area_d_m2

    def force_n(self, mode: int, port_a_pa: float) -> float:
        return port_a_pa * self.supply_area_m2(mode) + self.tank_pressure_pa * self.tank_area_m2(mode)

    def load_pressure_pa(self, mode: int, load_n: float) -> float:
        return (load_n - self.tank_pressure_pa * self.tank_area_m2(mode)) / self.supply_area_m2(mode)

    def supply_pressure_pa(self, load_pa: float, other_load_pa: float) -> float:
        return min(max(load_pa, other_load_pa) + self.pump_margin_pa, self.pump_limit_pa)

    def flow_m3_per_s(self, spool_m: float, drop_pa: float) -> float:
        """Return the flow into port A. It turns back where the load's pressure exceeds the supply's."""
        flow = self.spool_gain_m2_per_s * max(abs(spool_m) - self.spool_overlap_m, 0.0)
        if spool_m < 0:
            return -flow
        return copysign(flow * sqrt(min(abs(drop_pa) / self.pump_margin_pa, 1.0)), drop_pa)

    def loss_w(self, flow_m3_per_s: float, supply_pa: float, load_pa: float, other_load_pa: float) -> float:
        """The paper's Eq. 6: what the two pressure compensators throttle away."""
        other_w = abs(self.other_flow_m3_per_s * (supply_pa - other_load_pa))
        return other_w + abs(flow_m3_per_s * (supply_pa - load_pa))

    def demand_m(self, to_go_m: float) -> float:
        """Return the spool demand of an operator who is this far from the target."""
        demand_m, limit_m = self.operator_gain * to_go_m, self.spool_limit_m
        return demand_m if abs(demand_m) < limit_m else copysign(limit_m, demand_m)

    def capacity_n(self, mode: int) -> float:
        """Rule 2: return the most that a mode may lift, with the pump's margin to spare."""
        return self.force_n(mode, self.pump_limit_pa - self.pump_margin_pa)

    def permitted_modes(self, load_n: float) -> tuple[int, ...]:
        return tuple(mode for mode in MODES if load_n <= self.capacity_n(mode))

    def area_ratio(self, mode: int) -> float:
        return self.supply_area_m2(mode) / self.supply_area_m2(MODES[0])


def compensated_m(demand_m: float, overlap_m: float, area_ratio: float) -> float:
    """Rule 3: return the spool position that gives a mode the speed of mode 2."""
    return copysign(overlap_m + (abs(demand_m) - overlap_m) * area_ratio, demand_m)


class Lift(Settings):
    """One simulated move of a load."""

    load_kg: float = Field(ge=0, le=1e6, description="on the boom")
    other_load_pressure_pa: float = Field(60e5, ge=0, le=1e8, description="what the other load needs")
    start_m: float = Field(0.1, ge=0, description="of the piston")
    target_m: float = Field(0.4, ge=0, description="below the start, the load is lowered")


def papers_lifts() -> list[Lift]:
    return [
        Lift(load_kg=load_kg, other_load_pressure_pa=bar * BAR_PA)
        for bar in (60, 100)
        for load_kg in range(40, 241, 40)
    ]
