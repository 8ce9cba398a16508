"""What the report and the live page show of the hydraulic loop. view.js draws the machine."""

from collections.abc import Mapping
from typing import Any

from railloop.loops.hydraulic.config import HydraulicConfig
from railloop.models.hydraulic.devices import HYDRAULIC_INPUTS
from railloop.plugin.view import (
    STOP_PRESSED,
    DeviceColumns,
    EpisodeMetric,
    LoopView,
    Panel,
    Plots,
    either_side,
)
from railloop.runtime.loops.hydraulic.io import column


class HydraulicView(LoopView[HydraulicConfig]):
    """The piston's motion, the pressures and the valves."""

    episode_metric = EpisodeMetric("lift", "Loss of each lift, kJ")

    def plots(self) -> Plots:
        config = self.config
        hydraulics, limits = config.hydraulics, config.limits
        positions = {"position": "status_position_m", "target": "status_target_m"}
        chambers = {name: f"measured_pressure_{name.lower()}_pa" for name in "ABC"}
        pump = {"supply": "measured_supply_pressure_pa", "other load": "measured_other_load_pressure_pa"}
        spool = {"commanded": "command_spool_m", "confirmed": "measured_spool_m"}
        highest = {"limit": [limits.max_pressure_pa / 1e5]}
        return Plots(
            [
                Panel("Motion", "Position", "m", positions, limits={"travel": limits.travel_m}),
                Panel("Motion", "Mode", "", {"mode": "status_mode"}, steps=True),
                Panel("Motion", "Speed", "mm/s", {"speed": "status_speed_m_per_s"}, 1e3),
                Panel(
                    "Motion",
                    "Spool",
                    "mm",
                    spool,
                    1e3,
                    {"limit": either_side(hydraulics.spool_limit_m * 1e3)},
                ),
                Panel("Pressures and load", "Chambers", "bar", chambers, 1e-5, highest),
                Panel("Pressures and load", "Pump", "bar", pump, 1e-5, highest),
                Panel("Pressures and load", "Load", "kN", {"estimated": "status_load_n"}, 1e-3),
            ]
        )

    def drawing(self, header: Mapping[str, Any]) -> dict[str, Any]:
        config = self.config
        hydraulics = config.hydraulics
        return {"stroke_m": hydraulics.stroke_m, "valves": hydraulics.valves}

    def devices(self) -> Mapping[str, DeviceColumns]:
        return {
            name: DeviceColumns(
                f"{name}_at_s",
                column(name)
                if name in HYDRAULIC_INPUTS
                else None,  # an output reads NaN until a start arms it
                flags=[(name, STOP_PRESSED)] if name == "emergency_stop" else (),
            )
            for name in self.config.roles
        }
