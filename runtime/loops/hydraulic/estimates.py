"""Position, speed and load, from noisy sensors. Where the model is exact, the filters add no lag."""

from dataclasses import dataclass
from math import inf, sqrt

from railloop.models.hydraulic.cylinder import Hydraulics
from railloop.runtime.core.snapshot import Stateful, state_field

CREEP_M_PER_S = 1e-3  # a load that sinks more slowly is leaking
_POSITION_FILTER_S = 0.2  # time constants
_LOAD_FILTER_S = 0.1


@dataclass
class Motion(Stateful):
    """The commanded speed through the cylinder's lag, with an alpha-beta filter on the rest."""

    hydraulics: Hydraulics
    tick_s: float
    position_m: float = state_field("position_m", 0.0)
    expected_m_per_s: float = state_field("expected_m_per_s", 0.0)
    error_m_per_s: float = state_field("error_m_per_s", 0.0)
    samples: int = state_field("samples", 0)
    flow_m: float = state_field("flow_m", 0.0)  # the travel that the commanded flow alone gives
    sampled_at_s: float = state_field("sampled_at_s", -inf)

    def __post_init__(self) -> None:
        self._filter_samples = round(_POSITION_FILTER_S / self.tick_s)
        self._speed_gain = 1 / (2 * self._filter_samples) ** 2  # critically damped
        self._lag_share = min(self.tick_s / self.hydraulics.speed_lag_s, 1.0)

    @property
    def settled(self) -> bool:
        return self.samples >= self._filter_samples

    def predict(self, commanded_m_per_s: float, ticks: int) -> None:
        if commanded_m_per_s:
            while ticks:  # nearly always one, for which `range` costs more than the rest
                ticks -= 1
                self.expected_m_per_s += self._lag_share * (commanded_m_per_s - self.expected_m_per_s)
                self.position_m += self.tick_s * (self.expected_m_per_s + self.error_m_per_s)
                self.flow_m += self.tick_s * self.expected_m_per_s
        elif self.expected_m_per_s:  # closed valves stop it at once
            self.expected_m_per_s = 0.0
            self.error_m_per_s = 0.0
        else:
            self.position_m += self.tick_s * self.error_m_per_s

    def stop_extrapolating(self) -> None:
        """Forget the speed's error, as no sample would correct it."""
        self.error_m_per_s = 0.0

    def correct(self, residual_m: float, sampled_at_s: float) -> None:
        self.sampled_at_s = sampled_at_s
        if self.samples < self._filter_samples:
            self.samples += 1
        else:
            self.error_m_per_s += self._speed_gain * residual_m / self.tick_s
        self.position_m += residual_m / self.samples


@dataclass
class Load(Stateful):
    """Filters the load as if retracted, which the boom's motion does not change."""

    hydraulics: Hydraulics
    tick_s: float
    mean_n: float = state_field("mean_n", 0.0)
    variance_n2: float = state_field("variance_n2", 0.0)
    samples: int = state_field("samples", 0)

    def __post_init__(self) -> None:
        self._filter_samples = round(_LOAD_FILTER_S / self.tick_s)
        self._doubling_m = self.hydraulics.lever_doubling_m

    def update(self, sensed_n: float, position_m: float) -> float:
        """Return the load with its scatter added, so that noise or a sudden change errs on the heavy side."""
        lever = 1 + position_m / self._doubling_m
        if self.samples < self._filter_samples:
            self.samples += 1
        gain = 1 / self.samples
        residual_n = sensed_n / lever - self.mean_n
        self.mean_n += gain * residual_n
        self.variance_n2 = (1 - gain) * (self.variance_n2 + gain * residual_n * residual_n)
        return (self.mean_n + sqrt(self.variance_n2)) * lever
