"""The cylinder, moved by its valves and spool. It follows even a harmful command."""

from collections.abc import Sequence

from railloop.models.hydraulic.circuit import Circuit, Circuits
from railloop.models.hydraulic.cylinder import MODES, Hydraulics, Lift
from railloop.models.hydraulic.score import HydraulicSample

_FALL_M_PER_S = 0.1  # assumed: with nothing but the return line's resistance to bear the load


class HydraulicPlant:
    """The cylinder and its pump. It starts in mode 1, with mode 2's pressures. `load_kg` may change."""

    def __init__(self, hydraulics: Hydraulics, lift: Lift, step_s: float) -> None:
        self._hydraulics, self._step_s, self._circuits = hydraulics, step_s, Circuits(hydraulics)
        self._areas_m2 = hydraulics.areas_m2
        self._lag_share = min(step_s / hydraulics.speed_lag_s, 1.0)
        self._opening_step = step_s / max(hydraulics.valve_open_s, step_s)
        self._closing_step = step_s / max(hydraulics.valve_close_s, step_s)
        self.load_kg, self.other_load_pa = lift.load_kg, lift.other_load_pressure_pa
        self.position_m, self.speed_m_per_s = lift.start_m, 0.0
        self.pressures_pa = [hydraulics.tank_pressure_pa] * 4
        self._balance(self._circuits[hydraulics.pattern(MODES[0])])
        self._openings = (0.0,) * len(hydraulics.valves)
        self.circuit = self._circuits[self._openings]
        self.supply_pa = self._supply_pa(0.0, 0.0)

    def step(self, valves: tuple[float, ...], spool_m: float) -> HydraulicSample:
        """`valves` has 1 for each of `Hydraulics.valves` that is told to open, and 0 for the others."""
        hydraulics = self._hydraulics
        if valves != self._openings:
            self._move_valves(valves)
        circuit = self.circuit
        spool_m = min(max(spool_m, -hydraulics.spool_limit_m), hydraulics.spool_limit_m)
        load_pa = self._balance(circuit)
        supply_pa = self._supply_pa(load_pa, spool_m)
        if self._is_trapped(circuit):
            self.speed_m_per_s = 0.0
        else:
            steady = self._steady_m_per_s(circuit, hydraulics.flow_m3_per_s(spool_m, supply_pa - load_pa))
            self.speed_m_per_s += self._lag_share * (steady - self.speed_m_per_s)
            self.position_m += self._step_s * self.speed_m_per_s
            if not 0 <= self.position_m <= hydraulics.stroke_m:
                self.position_m, self.speed_m_per_s = min(max(self.position_m, 0.0), hydraulics.stroke_m), 0.0
        self.supply_pa = self._supply_pa(self._balance(circuit), spool_m)  # what the sensors see next
        return HydraulicSample(
            circuit, spool_m, self.position_m, self.speed_m_per_s, load_pa, supply_pa, self.other_load_pa
        )

    def _move_valves(self, valves: Sequence[float]) -> None:
        self._openings = tuple(
            round(min(now + self._opening_step, 1.0) if told else max(now - self._closing_step, 0.0), 9)
            for now, told in zip(self._openings, valves, strict=True)
        )
        self.circuit = self._circuits[self._openings]

    def _is_trapped(self, circuit: Circuit) -> bool:
        return any(self._areas_m2[chamber] > 0 for chamber in circuit.blocked)

    def _steady_m_per_s(self, circuit: Circuit, flow_m3_per_s: float) -> float:
        if circuit.vented or circuit.supply_area_m2 <= 0:
            return -_FALL_M_PER_S
        speed_m_per_s = flow_m3_per_s / circuit.supply_area_m2
        return min(speed_m_per_s, 0.0) if circuit.blocked else speed_m_per_s  # B or D stops it extending

    def _balance(self, circuit: Circuit) -> float:
        """Set the pressures so that they bear the load, if any can. Return that of port A."""
        pressures_pa, areas_m2, tank_pa = self.pressures_pa, self._areas_m2, self._hydraulics.tank_pressure_pa
        trapped = [chamber for chamber in circuit.blocked if areas_m2[chamber] > 0]
        kept = circuit.blocked + circuit.supplied if trapped and not circuit.vented else circuit.blocked
        for chamber in range(4):
            if chamber not in kept:
                pressures_pa[chamber] = tank_pa
        bearing = trapped or (() if circuit.vented else circuit.supplied)
        if (area_m2 := sum(areas_m2[chamber] for chamber in bearing)) > 0:
            borne_n = sum(map(float.__mul__, pressures_pa, areas_m2))
            rise_pa = (self._hydraulics.load_n(self.load_kg, self.position_m) - borne_n) / area_m2
            for chamber in bearing:
                pressures_pa[chamber] += rise_pa
        return pressures_pa[circuit.supplied[0]] if circuit.supplied else 0.0

    def _supply_pa(self, load_pa: float, spool_m: float) -> float:
        hydraulics = self._hydraulics
        if spool_m < -hydraulics.spool_overlap_m:
            return hydraulics.pump_limit_pa
        sensed_pa = load_pa if spool_m > hydraulics.spool_overlap_m else 0.0
        return hydraulics.supply_pressure_pa(sensed_pa, self.other_load_pa)
