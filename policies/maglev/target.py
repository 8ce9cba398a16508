"""The train, or the benchmark, that a maglev policy is for."""

from math import ceil
from typing import Any

from pydantic import Field

from railloop.hal.clock import DEFAULT_RATE_HZ
from railloop.hal.errors import InputError
from railloop.models.maglev.machines import Machine, Train
from railloop.models.settings import Settings
from railloop.policies.maglev.signals import MAGLEV
from railloop.policies.policy import Policy
from railloop.policies.target import PolicyTarget

_MAX_GAIN_PER_TICK = 1.5  # even a perfect model is unstable at 2


class Tuning(Settings):
    """Changes to the barrier laws' default gains."""

    k1_per_s: float | None = Field(
        None, gt=0, le=1e3, description="46 as printed; with the observer 35 on the benchmark, 3 on a train"
    )
    k2_per_s: float | None = Field(None, gt=0, le=1e3, description="likewise 46; 100 and 3")
    learning: float | None = Field(
        None,
        ge=0,
        le=1,
        description="the network's gamma, 0.1; or the observer's gain in 10 ms, 0.3 and 0.05",
    )


class MaglevTarget(PolicyTarget):
    """Builds the maglev laws for one machine."""

    signals = MAGLEV
    laws = ("barrier-observer", "barrier-rbf", "feedback")
    tolerance = 0.25  # a train's mass changes with its load
    remedy = "Use a policy made for this one, or `barrier-observer`, which is designed from the config."

    vehicle: Machine = Field(default_factory=Train, description="as the controller believes it")
    barrier_m: float = Field(0.1, gt=0, description="kb")
    tuning: Tuning = Field(default_factory=Tuning, description="of the two barrier laws")

    def law(self, name: str) -> Policy:
        from railloop.policies.maglev.laws import BarrierObserver, BarrierRbf, Feedback, Gains

        train = isinstance(self.vehicle, Train)
        design = name, self.law_signals, self.vehicle, self.barrier_m
        if name == "feedback":
            return Feedback(*design, Gains(3.0, 3.0, 0.0, 0.015) if train else Gains(8.0, 52.0, 0.0, 0.0))
        if name == "barrier-rbf":
            gains = Gains(46.0, 46.0, 1.0, 0.1)
        elif train:
            gains = Gains(3.0, 3.0, self.barrier_m**2, 0.05)
        else:
            # Near x = -1 the benchmark's own pole is at +43/s. A faster observer rings up there if disturbed.
            scale = min(self.rate_hz / DEFAULT_RATE_HZ, 1.0)
            gains = Gains(35.0 * scale, 100.0 * scale, 1.0, 0.3 * scale)
        gains = gains._replace(**self.tuning.model_dump(exclude_none=True))
        self._require_fast_enough(name, gains.k1_per_s + gains.k2_per_s)
        return (BarrierRbf if name == "barrier-rbf" else BarrierObserver)(*design, gains)

    def _require_fast_enough(self, name: str, gain_per_s: float) -> None:
        """From 100 Hz on any gains are taken, so that a tuning which fails can be studied."""
        min_hz = min(gain_per_s / _MAX_GAIN_PER_TICK, DEFAULT_RATE_HZ)
        if self.rate_hz < min_hz:
            raise InputError(
                f"rate_hz: {name} would oscillate at {self.rate_hz:g} Hz. Its k1 + k2 is {gain_per_s:g} per "
                f"second, or {gain_per_s * self.tick_s:.2f} per tick, against {_MAX_GAIN_PER_TICK:g}. "
                f"Raise rate_hz to {ceil(min_hz)}, or lower tuning.k1_per_s and tuning.k2_per_s."
            )

    def outline(self) -> dict[str, Any]:
        return {"kind": self.vehicle.kind, "mass_kg": self.vehicle.mass_kg}
