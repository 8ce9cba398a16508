"""What the report and the live page show of the maglev loop. view.js draws the machine."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from railloop.loops.maglev.config import MaglevConfig
from railloop.plugin.view import (
    Columns,
    DeviceColumns,
    LoopView,
    Panel,
    Plots,
    drive_columns,
    either_side,
)


class MaglevView(LoopView[MaglevConfig]):
    """The tracking error against the barrier, and the train on its route."""

    def plots(self) -> Plots:
        config = self.config
        limits = config.limits
        barrier = {"barrier": either_side(limits.barrier_m * 1e3)}
        if limits.hand_over_m < limits.barrier_m:
            barrier["hand-over"] = either_side(limits.hand_over_m * 1e3)
        errors = {"true": "true_error_m", "measured": "input_error_m"}
        positions = {"position": "status_position_m", "reference": "status_reference_m"}
        speeds = {"measured": "fresh_speed_m_per_s", "reference": "input_reference_m_per_s"}
        forces = {role: f"{role}_force_n" for role in ("applied", "requested", "shadow")}
        force = (
            Panel("Motion", "Force", "N", forces)
            if config.benchmark
            else Panel(
                "Motion", "Force", "kN", forces, 1e-3, {"limit": either_side(limits.force_limit_n / 1e3)}
            )
        )
        panels = [
            Panel("Tracking", "Error against the barrier", "mm", errors, 1e3, barrier, framed=True),
            Panel("Tracking", "Error, close up", "mm", errors, 1e3),
            Panel("Motion", "Speed", "m/s", speeds),
            force,
            Panel("Motion", "Position", "m", positions),
        ]
        derive = partial(_derived_columns, limits.max_age_s)
        return Plots(panels, derive, None if config.benchmark else "status_position_m")

    def drawing(self, header: Mapping[str, Any]) -> dict[str, Any]:
        config = self.config
        limits = config.limits
        return {
            "route": None if config.benchmark else config.route.model_dump(),
            "barrier_m": limits.barrier_m,
            "hand_over_m": min(limits.hand_over_m, limits.barrier_m),  # the benchmark's is infinite
        }

    def devices(self) -> Mapping[str, DeviceColumns]:
        devices = {
            "drive": drive_columns("", "force_n"),
            "position": DeviceColumns("travel_at_s", "travel_m"),
        }
        speed = DeviceColumns("speed_at_s", "speed_m_per_s")  # of its own sensor, or of the drive's encoder
        return {name: devices.get(name, speed) for name in self.config.roles}


def _derived_columns(max_age_s: float, ticks: Columns) -> Columns:
    fresh = ticks["measured_speed_at_s"] >= ticks["clock_s"] - max_age_s
    speed = {"fresh_speed_m_per_s": np.where(fresh, ticks["measured_speed_m_per_s"], np.nan)}
    if "true_position_m" not in ticks:
        return speed
    return speed | {"true_error_m": ticks["true_position_m"] - ticks["status_reference_m"]}
