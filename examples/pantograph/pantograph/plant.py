"""Two masses: a frame that the actuator lifts, and on it a sprung head that touches the wire."""

from math import cos, pi

from pydantic import Field

from railloop.channels import Settings, Values


class Parameters(Settings):
    head_kg: float = Field(7.2, ge=1)
    head_spring_n_per_m: float = Field(4200.0, gt=0, le=1e5)
    head_damper_n_s_per_m: float = Field(50.0, ge=0, le=500)
    frame_kg: float = Field(15.0, ge=1)
    frame_damper_n_s_per_m: float = Field(120.0, ge=0, le=500)
    lowering_spring_n_per_m: float = Field(200.0, gt=0, le=1e4)
    wire_n_per_m: float = Field(3600.0, gt=0, le=1e5, description="mean; 40% stiffer at a mast")
    wire_height_m: float = Field(0.05, description="mean, above the lowered head")
    wire_sag_m: float = Field(0.04, description="from a mast to the middle of a span")
    span_m: float = Field(60.0, gt=0)
    speed_m_per_s: float = Field(40.0, ge=0, description="of the train")


class Plant:
    """Heights count from the lowered position, where springs balance the weight."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.travel_m = self.contact_n = 0.0
        self.head_m = self.head_m_per_s = self.frame_m = self.frame_m_per_s = 0.0

    def step(self, actuators: Values, step_s: float) -> None:
        p = self.parameters
        self.travel_m += p.speed_m_per_s * step_s
        near_mast = cos(2 * pi * self.travel_m / p.span_m)
        wire_m = p.wire_height_m + p.wire_sag_m / 2 * near_mast
        self.contact_n = max(0.0, p.wire_n_per_m * (1 + 0.4 * near_mast) * (self.head_m - wire_m))
        between_n = p.head_spring_n_per_m * (self.frame_m - self.head_m)
        between_n += p.head_damper_n_s_per_m * (self.frame_m_per_s - self.head_m_per_s)
        base_n = p.lowering_spring_n_per_m * self.frame_m + p.frame_damper_n_s_per_m * self.frame_m_per_s
        self.head_m_per_s += (between_n - self.contact_n) / p.head_kg * step_s
        self.frame_m_per_s += (actuators["lift_n"] - between_n - base_n) / p.frame_kg * step_s
        self.head_m += self.head_m_per_s * step_s
        self.frame_m += self.frame_m_per_s * step_s

    def read(self) -> Values:
        return {"contact_n": self.contact_n, "head_m": self.head_m}
