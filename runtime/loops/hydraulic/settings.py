"""The hydraulic loop's safety limits."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from railloop.models.hydraulic.cylinder import Hydraulics
from railloop.models.settings import Settings

EPSILON_S = 1e-6  # added to a limit on time, so that rounding cannot exceed it
_END_MARGIN_M = 0.02
# The default limits on the position are for this stroke. A longer sensor's noise is larger, and so are they.
_USUAL_STROKE_M = 0.5


@dataclass(frozen=True)
class Limits:
    """The keys of `Safety`, each with its value for one cylinder."""

    min_position_m: float
    max_position_m: float
    max_pressure_pa: float
    max_pressure_error_pa: float
    max_speed_error_m_per_s: float
    max_drop_m: float
    max_position_jump_m: float
    max_position_error_m: float
    max_frozen_travel_m: float
    max_sample_age_s: float
    max_dropout_s: float
    max_tick_gap_s: float
    stay_decisions: int
    overrun_m: float  # how far the piston may pass a stroke limit at full speed

    @property
    def travel_m(self) -> tuple[float, float]:
        return self.min_position_m, self.max_position_m


class Safety(Settings):
    """Limits with no value follow the cylinder."""

    min_position_m: float | None = Field(
        None, ge=0, description="lowering ends here; by default 20 mm, or more if a stop needs it"
    )
    max_position_m: float | None = Field(
        None, gt=0, description="lifting ends here; by default as far short of the stroke"
    )
    max_pressure_pa: float | None = Field(
        None, gt=0, description="at any sensor; by default 1.5 times the pump's limit"
    )
    max_pressure_error_pa: float = Field(
        12e5, gt=0, description="while lifting, between a sensor and what the others imply"
    )
    max_speed_error_m_per_s: float | None = Field(
        None, gt=0, description="from the commanded speed; by default two thirds of full speed"
    )
    max_drop_m: float | None = Field(
        None,
        gt=0,
        description="the load may sink this far unasked; by default 2% of the stroke, 10 mm at least",
    )
    max_position_jump_m: float | None = Field(
        None, gt=0, description="a sample further from the estimate is bad; by default 4%, 20 mm at least"
    )
    max_position_error_m: float | None = Field(
        None, gt=0, description="from what the flow and the load imply; by default 3%, 15 mm at least"
    )
    max_frozen_travel_m: float = Field(
        0.015, gt=0, description="over this much travel, the position and port A's pressures must change"
    )
    max_sample_age_s: float = Field(
        0.05, ge=0.01, le=0.5, description="an older sample is stale; a slower coupler raises the default"
    )
    max_dropout_s: float = Field(
        0.2, ge=0.02, le=2, description="mode 1 waits this long for good samples before a stop"
    )
    max_tick_gap_s: float = Field(0.1, ge=0.02, le=10, description="a longer pause between ticks is a stop")
    stay_decisions: int = Field(
        3,
        ge=0,
        le=100,
        description="this many may not undo a switch, so that two modes of like cost do not alternate",
    )

    def limits(self, hydraulics: Hydraulics) -> Limits:
        overrun_m = hydraulics.full_speed_m_per_s * (self.max_sample_age_s + hydraulics.valve_close_s)
        margin_m = max(_END_MARGIN_M, overrun_m)
        scale = max(hydraulics.stroke_m / _USUAL_STROKE_M, 1.0)
        defaults: dict[str, Any] = {
            "min_position_m": margin_m,
            "max_position_m": hydraulics.stroke_m - margin_m,
            "max_pressure_pa": 1.5 * hydraulics.pump_limit_pa,
            "max_speed_error_m_per_s": hydraulics.full_speed_m_per_s * 2 / 3,
            "max_drop_m": 0.01 * scale,
            "max_position_jump_m": 0.02 * scale,
            "max_position_error_m": 0.015 * scale,
        }
        return Limits(**defaults | self.model_dump(exclude_none=True), overrun_m=overrun_m)
