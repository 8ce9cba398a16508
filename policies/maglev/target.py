"""The train, or the benchmark, that a maglev policy is for."""

from typing import Any

from pydantic import Field

from railloop.models.maglev.machines import Machine, Train
from railloop.models.settings import Settings
from railloop.policies.maglev.signals import MAGLEV
from railloop.policies.policy import Policy
from railloop.policies.target import PolicyTarget


class Tuning(Settings):
    """Changes to the barrier laws' default gains."""

    k1_per_s: float | None = Field(
        None, gt=0, le=1e3, description="46 as printed; with the observer 35 on the benchmark, 3 on a train"
    )
    k2_per_s: float | None = Field(None, gt=0, le=1e3, description="likewise 46; 100 and 3")
    learning: float | None = Field(
        None, ge=0, le=1, description="the network's gamma, 0.1; or the observer's gain, 0.3 and 0.05"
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
        if name == "feedback":
            gains = Gains(3.0, 3.0, 0.0, 0.015) if train else Gains(8.0, 52.0, 0.0, 0.0)
            return Feedback(name, self.vehicle, self.barrier_m, gains)
        tuned = self.tuning.model_dump(exclude_none=True)
        if name == "barrier-rbf":
            return BarrierRbf(
                name, self.vehicle, self.barrier_m, Gains(46.0, 46.0, 1.0, 0.1)._replace(**tuned)
            )
        # Near x = -1 the benchmark's own pole is at +43/s. A faster observer rings up there if disturbed.
        gains = Gains(3.0, 3.0, self.barrier_m**2, 0.05) if train else Gains(35.0, 100.0, 1.0, 0.3)
        return BarrierObserver(name, self.vehicle, self.barrier_m, gains._replace(**tuned))

    def outline(self) -> dict[str, Any]:
        return {"kind": self.vehicle.kind, "mass_kg": self.vehicle.mass_kg}
