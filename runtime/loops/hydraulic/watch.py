"""Checks that the machine does what it is told, and that its sensors tell one story."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from railloop.hal.names import HYDRAULIC_INPUTS, PRESSURES
from railloop.models.hydraulic import BAR_PA, CHAMBERS, MODES, Hydraulics
from railloop.runtime.core.loop import Trip
from railloop.runtime.core.memory import Stateful, remembered
from railloop.runtime.loops.hydraulic.estimates import Motion
from railloop.runtime.loops.hydraulic.screen import POSITION
from railloop.runtime.loops.hydraulic.settings import Safety

RULES = ("load_drops", "speed_error", "sensor_frozen", "pressures_disagree")
_CREEP_M_PER_S = 1e-3  # slower than this is leakage
_LOW_SAMPLES = 6  # in a row, which noise does not give
_SURVEY_TICKS = 10
_DISAGREEMENTS = 4  # surveys in a row, which outlast the ringing after a change of mode


@dataclass
class Watch(Stateful):
    hydraulics: Hydraulics
    safety: Safety
    tick_s: float
    highest_m: float = remembered("highest_m", -inf)
    read_m: float = remembered("read_m", inf)
    low_samples: int = remembered("low_samples", 0)
    ticks: int = remembered("ticks", 0)
    seen: Sequence[float] = remembered("seen", (0.0,) * (POSITION + 1))
    unchanged_m: Sequence[float] = remembered("unchanged_m", (0.0,) * (POSITION + 1))
    disagreements: int = remembered("disagreements", 0)

    def __post_init__(self) -> None:
        hydraulics = self.hydraulics
        self._error_m_per_s = self.safety.max_speed_error_m_per_s or hydraulics.full_speed_m_per_s * 2 / 3
        self._most_drop_m, self._oldest_s = self.safety.max_drop_m, self.safety.max_sample_age_s
        self._supplied = {mode: sorted(map(CHAMBERS.index, hydraulics.mode(mode).port_a)) for mode in MODES}

    def check(self, motion: Motion, values: Sequence[float], mode: int, told_m_per_s: float) -> Trip | None:
        if trip := self._drop(motion, values[POSITION], told_m_per_s):
            return trip
        if abs(motion.error_m_per_s) > self._error_m_per_s:
            speeds = f"{(motion.expected_m_per_s + motion.error_m_per_s) * 1e3:.0f} mm/s"
            return Trip("speed_error", f"it moves at {speeds}, not {motion.expected_m_per_s * 1e3:.0f}")
        if told_m_per_s:
            self.ticks += 1
            if self.ticks % _SURVEY_TICKS == 0:
                travel_m = abs(told_m_per_s) * _SURVEY_TICKS * self.tick_s
                return self._frozen(values, mode, travel_m) or self._disagreement(values, mode, told_m_per_s)
        return None

    def _drop(self, motion: Motion, read_m: float, told_m_per_s: float) -> Trip | None:
        """The filter finds a slow fall through any noise. It lags a fast one, which the samples show."""
        most_m, position_m = self._most_drop_m, motion.position_m
        highest_m = self.highest_m - _CREEP_M_PER_S * self.tick_s
        if position_m > highest_m or told_m_per_s < 0 or not motion.settled:
            highest_m = position_m
        self.highest_m = highest_m
        if read_m != self.read_m:  # a slow coupler repeats its sample
            late_m = abs(motion.expected_m_per_s) * self._oldest_s
            low = highest_m - read_m - late_m > most_m
            self.read_m, self.low_samples = read_m, self.low_samples + 1 if low else 0
        if self.low_samples < _LOW_SAMPLES and highest_m - position_m <= most_m:
            return None
        return Trip("load_drops", f"it has sunk {(highest_m - min(read_m, position_m)) * 1e3:.0f} mm unasked")

    def _frozen(self, values: Sequence[float], mode: int, travel_m: float) -> Trip | None:
        """The load grows as the boom rises, so port A's pressure must change with the position."""
        changing = (POSITION, *self._supplied[mode])
        self.unchanged_m = [
            unchanged_m + travel_m * (index in changing) if values[index] == self.seen[index] else 0.0
            for index, unchanged_m in enumerate(self.unchanged_m)
        ]
        self.seen = values[: POSITION + 1]
        for index in changing:
            if self.unchanged_m[index] > self.safety.max_frozen_travel_m:
                return Trip("sensor_frozen", f"{HYDRAULIC_INPUTS[index]} stays the same with the spool open")
        return None

    def _disagreement(self, values: Sequence[float], mode: int, told_m_per_s: float) -> Trip | None:
        hydraulics, supplied = self.hydraulics, self._supplied[mode]
        load_pa = values[supplied[0]]
        implied_pa = [load_pa if chamber in supplied else hydraulics.tank_pressure_pa for chamber in range(3)]
        implied_pa.append(
            hydraulics.supply_pressure_pa(load_pa, values[PRESSURES.index("other_load_pressure")])
        )
        error_pa, index = max((abs(values[index] - each), index) for index, each in enumerate(implied_pa))
        agree = told_m_per_s < 0 or error_pa <= self.safety.max_pressure_error_pa
        self.disagreements = 0 if agree else self.disagreements + 1
        if self.disagreements < _DISAGREEMENTS:
            return None
        reads = f"{PRESSURES[index]} reads {values[index] / BAR_PA:.0f} bar"
        return Trip(
            "pressures_disagree", f"{reads}; in mode {mode} the rest imply {implied_pa[index] / BAR_PA:.0f}"
        )
