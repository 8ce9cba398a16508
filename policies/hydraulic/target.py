"""The cylinder and pump that a hydraulic policy is for."""

from typing import Any

from pydantic import Field

from railloop.models.hydraulic.cylinder import Hydraulics
from railloop.policies.hydraulic.signals import HYDRAULIC
from railloop.policies.policy import Policy
from railloop.policies.target import PolicyTarget

# What decides which mode is best. The boom does not: a policy sees the load in the pressures.
_OUTLINE = (
    *(f"area_{chamber}_m2" for chamber in "abcd"),
    "stroke_m",
    "pump_margin_pa",
    "pump_limit_pa",
    "tank_pressure_pa",
    "other_flow_m3_per_s",
    "spool_overlap_m",
    "spool_limit_m",
    "spool_gain_m2_per_s",
)


class HydraulicTarget(PolicyTarget):
    """Builds the hydraulic laws for one cylinder."""

    signals = HYDRAULIC
    laws = ("conventional", "greedy", "strongest")
    networks = ("hydraulic",)
    tolerance = 0.1  # a poor choice costs energy, and the rules keep it safe
    remedy = "Make one with `railloop train hydraulic CONFIG`, or use `greedy`, which follows the config."

    hydraulics: Hydraulics = Field(default_factory=Hydraulics, description="as the controller believes it")

    def law(self, name: str) -> Policy:
        from railloop.policies.hydraulic.laws import Greedy, Strongest

        return Greedy(self.hydraulics) if name == "greedy" else Strongest(name)

    def outline(self) -> dict[str, Any]:
        supplied = ["".join(sorted(mode.port_a)) for mode in self.hydraulics.modes]
        return {key: float(getattr(self.hydraulics, key)) for key in _OUTLINE} | {"port_a": supplied}
