"""What a depot says of its wheels, beside their gauge readings."""

import numpy as np
from pydantic import Field

from railloop.models.settings import Settings
from railloop.models.wear import Floats, Margin, Wheel, physical_increment_m


class Duty(Settings):
    """The service that a wheel sees. The defaults are the mean of the paper's wagon."""

    weight_t: float = Field(49.5, ge=0.01, le=500, description="of the vehicle, on eight wheels")
    curve_share: float = Field(0.5, ge=0, le=1, description="how much of the distance is in curves")
    curve_radius_m: float = Field(750.0, ge=1, le=1e5, description="their typical radius")
    km_per_day: float = Field(500.0, ge=1e-3, le=1e4, description="where the readings do not tell it")

    @property
    def is_stated(self) -> bool:
        return bool(self.model_fields_set - {"km_per_day"})

    def rates(self, wheel: Wheel) -> Floats:
        """Loss per distance. Even on a straight, a flange wears a little."""
        rates = physical_increment_m(wheel, self.weight_t * 1e3, self.curve_share / self.curve_radius_m, 1.0)
        return np.asarray(np.maximum(rates, rates[0] / 20))


class Depot(Settings):
    """A depot's wheel limits and duty, and the settings of its forecast."""

    wheel: Wheel = Field(default_factory=Wheel, description="its limits and new dimensions")
    duty: Duty = Field(default_factory=Duty, description="gives the rates that readings then correct")
    gauge_noise_mm: float = Field(0.1, ge=1e-4, le=2, description="standard deviation of a reading")
    tread_scatter: float = Field(
        0.45, ge=0, le=5, description="of the wear in 1000 km, as a share of its mean"
    )
    flange_scatter: float = Field(1.4, ge=0, le=5, description="the same for flange thickness")
    confidence: float = Field(0.9, ge=0.5, le=0.99, description="how often the interval holds the truth")
    next_gauging_km: float | None = Field(
        None, ge=0, le=1e7, description="how far the advice looks; by default the wheel's usual gap"
    )
    margin_deviations: float = Field(
        Margin.model_fields["deviations"].default, ge=0, le=10, description="of the margin advisor"
    )
