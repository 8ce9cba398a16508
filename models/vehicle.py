"""The two-axle vehicle with driven, independently rotating wheels."""

from typing import Any, Literal

from pydantic import Field, model_validator

from railloop.models.settings import Settings
from railloop.models.steering.contact import contact_ellipse_m, creep_stiffness_n

GRAVITY_M_PER_S2 = 9.81
ROLLING_RESISTANCE = 0.002  # of the weight
MAX_AGE_TICKS = 3  # the supervisor rejects an older sample
_CROWN_RADIUS_M = 0.3  # UIC60 at full size
_CONTACT_KEYS = {"wheelset_mass_kg", "body_mass_kg", "wheel_radius_m"}

_FULL_SIZE: dict[str, Any] = {
    "wheelset_mass_kg": 1250.0,
    "wheelset_yaw_inertia_kg_m2": 600.0,
    "wheel_spin_inertia_kg_m2": 30.0,
    "body_mass_kg": 10600.0,
    "body_yaw_inertia_kg_m2": 81300.0,
    "half_wheelbase_m": 1.0,
    "half_spring_spacing_m": 0.54,
    "half_gauge_m": 0.75,
    "wheel_radius_m": 0.43,
    "kx_n_per_m": 200e3,  # the paper's 600e3 needs more than the torque limit on R 70 m
    "ky_n_per_m": 8e6,
    "cx_n_s_per_m": 100e3,
    "cy_n_s_per_m": 500e3,
    "f11_n": 6.4e6,
    "f22_n": 5.9e6,
    "flange_stiffness_n_per_m": 2e7,
    "drag_nm": -5.0,
    "torque_limit_nm": 1200.0,
    "motor_lag_s": 0.01,
    "encoder_counts_per_turn": 131072,
    "profiler_spacing_m": 1.25,
    "profiler_noise_m": 1e-4,
}


def _positive(default: float, description: str) -> Any:
    """Return a field whose bounds admit any real vehicle, and keep the equations from overflowing."""
    return Field(default, ge=default * 1e-4, le=default * 1e7, description=description)


class Vehicle(Settings):
    """The vehicle's parameters. The defaults are assumed for the 1:5 vehicle, as the paper gives none."""

    size: Literal["scale", "full"] = Field("scale", description="which defaults apply: 1:5 or full size")
    wheelset_mass_kg: float = _positive(10.0, "one wheelset with its drives")
    wheelset_yaw_inertia_kg_m2: float = _positive(0.192, "one wheelset about the vertical")
    wheel_spin_inertia_kg_m2: float = _positive(0.012, "one wheel with its rotor")
    body_mass_kg: float = _positive(84.8, "bogie and carbody together")
    body_yaw_inertia_kg_m2: float = _positive(26.0, "bogie and carbody together")
    half_wheelbase_m: float = Field(0.2, ge=0.02, le=10, description="lx")
    half_spring_spacing_m: float = Field(0.108, ge=0.01, le=2, description="ly, across the vehicle")
    half_gauge_m: float = Field(0.15, ge=0.01, le=2, description="ls, centre to contact point")
    wheel_radius_m: float = Field(0.086, ge=0.01, le=2, description="r0")
    kx_n_per_m: float = _positive(24e3, "longitudinal primary stiffness, per axle box")
    ky_n_per_m: float = _positive(320e3, "lateral primary stiffness, per axle box")
    cx_n_s_per_m: float = _positive(1790.0, "longitudinal primary damping, per axle box")
    cy_n_s_per_m: float = _positive(8940.0, "lateral primary damping, per axle box")
    f11_n: float = _positive(87.5e3, "longitudinal creep stiffness per wheel; follows load and radius")
    f22_n: float = _positive(80.7e3, "lateral creep stiffness per wheel; follows load and radius")
    conicity: float = Field(0.15, ge=0, le=1, description="slope of the tread")
    friction: float = Field(0.3, ge=0.01, le=1, description="between wheel and rail")
    flange_clearance_m: float = Field(9.2e-3, ge=1e-3, le=0.05, description="centre to flange contact")
    flange_stiffness_n_per_m: float = _positive(8e5, "beyond the clearance")
    drag_nm: float = Field(-0.007, ge=-1e4, le=1e4, description="left-right drag imbalance, front axle")
    torque_limit_nm: float = _positive(6.0, "at each wheel")
    motor_lag_s: float = Field(0.005, ge=1e-5, le=1, description="first-order time constant")
    delay_ticks: int = Field(1, ge=0, le=10, description="from a command to the start of its effect")
    profiler_age_ticks: int = Field(0, ge=0, le=MAX_AGE_TICKS, description="of a scan, when a tick reads it")
    encoder_age_ticks: int = Field(
        0, ge=0, le=MAX_AGE_TICKS, description="of a wheel's angle, then; by default 1 over CAN"
    )
    encoder_counts_per_turn: int = Field(50000, ge=16, le=2**32, description="of the wheel")
    profiler_spacing_m: float = Field(0.25, ge=0.01, le=5, description="Ls, between an axle's profilers")
    profiler_noise_m: float = Field(2e-5, ge=0, le=0.01, description="rms of each profiler's offset")

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        base = _FULL_SIZE if given.get("size") == "full" else {}
        if _CONTACT_KEYS.isdisjoint(given) or {"f11_n", "f22_n"} <= given.keys():
            return base | given
        stock = cls(size="full" if base else "scale")
        own = cls.model_validate(base | {"f11_n": stock.f11_n, "f22_n": stock.f22_n} | given)
        (own_f11, own_f22), (stock_f11, stock_f22) = own.hertz_kalker_n(), stock.hertz_kalker_n()
        creep = {"f11_n": stock.f11_n * own_f11 / stock_f11, "f22_n": stock.f22_n * own_f22 / stock_f22}
        return base | creep | given

    def replace(self, **changes: Any) -> "Vehicle":
        """Return a checked copy in which nothing else changes."""
        return Vehicle.model_validate(self.model_dump() | changes)

    def hertz_kalker_n(self) -> tuple[float, float]:
        """Return f11 and f22 as contact theory gives them for this load and wheel."""
        crown_radius_m = _CROWN_RADIUS_M * self.scale
        return creep_stiffness_n(*contact_ellipse_m(self.wheel_load_n, self.wheel_radius_m, crown_radius_m))

    def curve_torque_nm(self, curvature_per_m: float) -> float:
        """Return the steering torque that holds a wheelset radial against its springs."""
        yaw_moment_nm = self.half_spring_spacing_m**2 * self.kx_n_per_m * self.half_wheelbase_m
        return yaw_moment_nm * curvature_per_m * self.wheel_radius_m / self.half_gauge_m

    @property
    def scale(self) -> float:
        """The size of the rail and its irregularity, against full size."""
        return 1.0 if self.size == "full" else 0.2

    @property
    def mass_kg(self) -> float:
        return self.body_mass_kg + 2 * self.wheelset_mass_kg

    @property
    def rolling_mass_kg(self) -> float:
        """The mass that traction accelerates, with the spinning wheels."""
        return self.mass_kg + 4 * self.wheel_spin_inertia_kg_m2 / self.wheel_radius_m**2

    @property
    def wheel_load_n(self) -> float:
        return self.mass_kg * GRAVITY_M_PER_S2 / 4
