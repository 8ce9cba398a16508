"""The two plants of "Displacement-Constrained Neural Network Control of Maglev Trains Based on a
Multi-Mass-Point Model": the benchmark that it simulates, and the train that it only derives."""

from math import cos, inf, sin, sqrt
from typing import ClassVar, Literal

from pydantic import Field, model_validator

from railloop.models.settings import Settings
from railloop.models.vehicle import GRAVITY_M_PER_S2

CREEP_M_PER_S = 0.05  # resistance builds up over this speed, as tanh
MAGNETIC_RESISTANCE = 0.005  # of the weight
_MAX_RATE_PER_S = 1e4  # bounds the simulator's work


class Benchmark(Settings):
    """x'' = -drift x x' + gain u, which follows sin t. It has no brake, no noise and no limit on u."""

    kind: Literal["benchmark"] = Field("benchmark", description="train or benchmark")
    gain_per_kg: float = Field(172.0, ge=1e-3, le=1e4, description="b, in x'' = -drift x x' + b u")
    drift_per_m_s: float = Field(43.0, ge=-200, le=200, description="unknown to the controller")
    start_position_m: float = Field(0.0, ge=-10, le=10, description="x(0); the reference is sin t")
    start_speed_m_per_s: float = Field(0.0, ge=-10, le=10, description="x'(0)")
    delay_ticks: int = Field(1, ge=0, le=10, description="from a command to its effect, in units of 10 ms")

    force_limit_n: ClassVar[float] = inf
    force_rate_n_per_s: ClassVar[float] = inf
    motor_lag_s: ClassVar[float] = 0.0
    travel_m_per_rad: ClassVar[float] = 1.0
    position_noise_m: ClassVar[float] = 0.0
    speed_noise_m_per_s: ClassVar[float] = 0.0

    @property
    def mass_kg(self) -> float:
        return 1 / self.gain_per_kg


def benchmark_reference(time_s: float) -> tuple[float, float, float]:
    """Return position, speed and acceleration."""
    position_m = sin(time_s)
    return position_m, cos(time_s), -position_m


class Train(Settings):
    """The defaults are assumed: the paper gives the constants of its resistances, and nothing else."""

    kind: Literal["train"] = Field("train", description="train or benchmark")
    cars: int = Field(5, ge=1, le=500, description="alike, and sharing traction, brake and drag equally")
    car_mass_kg: float = Field(50e3, ge=0.1, le=1e6, description="each")
    car_length_m: float = Field(25.0, ge=0.01, le=200, description="each")
    coupler_n_per_m: float = Field(2e7, gt=0, le=1e10, description="stiffness")
    coupler_n_s_per_m: float = Field(5e5, ge=0, le=1e9, description="damping")
    drag_area_m2: float = Field(12.0, ge=0, le=1e3, description="the drag coefficient times the front's area")
    air_kg_per_m3: float = Field(1.2, ge=0, le=2, description="density")
    generator_drag_n: float = Field(3300.0, ge=0, le=1e6, description="each car's, up to 150 km/h")
    force_limit_n: float = Field(350e3, gt=0, le=1e9, description="of the whole motor, either way")
    force_rate_n_per_s: float = Field(500e3, gt=0, le=1e12, description="the fastest that its force changes")
    motor_lag_s: float = Field(0.05, ge=1e-3, le=2, description="first-order time constant")
    brake_n: float = Field(250e3, gt=0, le=1e9, description="the whole service brake")
    delay_ticks: int = Field(1, ge=0, le=10, description="from a command to its effect, in units of 10 ms")
    travel_m_per_rad: float = Field(
        0.5, ge=1e-4, le=10, description="the wheel radius that turns torque into force and angle into travel"
    )
    position_noise_m: float = Field(1e-3, ge=0, le=1, description="rms")
    speed_noise_m_per_s: float = Field(2e-3, ge=0, le=1, description="rms")

    @model_validator(mode="after")
    def _check(self) -> "Train":
        if self.fastest_rate_per_s > _MAX_RATE_PER_S:
            raise ValueError(
                f"cars of {self.car_mass_kg:g} kg are too light for their couplers or their drag. "
                "Lower coupler_n_per_m, coupler_n_s_per_m and generator_drag_n in step with car_mass_kg"
            )
        return self

    @property
    def mass_kg(self) -> float:
        return self.cars * self.car_mass_kg

    def air_drag_n(self, speed_m_per_s: float) -> float:
        return 0.5 * self.drag_area_m2 * self.air_kg_per_m3 * speed_m_per_s**2

    def drag_m_per_s2(self, load: float = 1.0) -> float:
        """Return the magnetic and generator drag below 150 km/h, at `load` times the mass."""
        return MAGNETIC_RESISTANCE * GRAVITY_M_PER_S2 + self.generator_drag_n / (load * self.car_mass_kg)

    @property
    def fastest_rate_per_s(self) -> float:
        """A bound on the size of the equations' eigenvalues."""
        mass_kg, coupled = self.car_mass_kg, self.cars > 1
        ringing = 2 * sqrt(self.coupler_n_per_m / mass_kg) * coupled
        damping = 4 * self.coupler_n_s_per_m / mass_kg * coupled
        drag = (self.generator_drag_n / CREEP_M_PER_S + 200 * self.drag_area_m2 / self.cars) / mass_kg
        return max(ringing, damping + drag, 1 / self.motor_lag_s)


Machine = Train | Benchmark
