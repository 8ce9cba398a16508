"""What each loop plots against time. A curve is a column of the tick, or one that `View.derive` adds."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from railloop.models.steering.devices import AXLES, PROFILERS

if TYPE_CHECKING:
    from railloop.config.model import Config
    from railloop.loops.hydraulic.config import HydraulicConfig
    from railloop.loops.maglev.config import MaglevConfig
    from railloop.loops.steering.config import SteeringConfig

Columns = Mapping[str, NDArray[np.float64]]


@dataclass(frozen=True)
class Panel:
    group: str  # the heading under which it stands
    title: str
    unit: str
    curves: Mapping[str, str]  # each label's column; the first matters most
    factor: float = 1.0  # from the columns' SI to `unit`
    limits: Mapping[str, Sequence[float]] = field(default_factory=dict)  # each label's levels, in `unit`
    framed: bool = False  # the limits stay in view, however far off they are
    steps: bool = False  # its values are whole numbers


@dataclass(frozen=True)
class View:
    panels: Sequence[Panel]
    derive: Callable[[Columns], Columns] = lambda ticks: {}
    distance: str | None = None  # the column that can stand in for time


def view_of(config: "Config", columns: Collection[str]) -> View:
    """Leave out the curves that these columns lack, such as those of a shadow policy where none ran."""
    views: Mapping[str, Callable[[Any], View]] = {
        "steering": _steering,
        "hydraulic": _hydraulic,
        "maglev": _maglev,
    }
    view = views[config.loop](config)
    known = {*columns, *view.derive(dict.fromkeys(columns, np.zeros(1)))}
    panels = (
        replace(panel, curves={label: name for label, name in panel.curves.items() if name in known})
        for panel in view.panels
    )
    return replace(view, panels=[panel for panel in panels if panel.curves])


def _either_side(level: float) -> tuple[float, float]:
    return -level, level


def _steering(config: "SteeringConfig") -> View:
    limits = config.limits
    flange = {"flange": _either_side(config.vehicle.flange_clearance_m * 1e3)}
    torque = {"limit": _either_side(limits.torque_nm)}
    panels = []
    for axle, group in zip(AXLES, ("Front wheelset (the paper's Fig. 15)", "Rear wheelset"), strict=True):
        torques = {role: f"{role}_{axle}_torque_nm" for role in ("applied", "requested", "shadow")}
        panels += [
            Panel(group, "Lateral displacement", "mm", {axle: f"{axle}_y_m"}, 1e3, flange),
            Panel(group, "Yaw angle", "mrad", {axle: f"{axle}_yaw_rad"}, 1e3),
            Panel(group, "Steering torque", "N·m", torques, limits=torque),
        ]
    offsets = {name.replace("_", " "): f"measured_{name}_rail_offset_m" for name in PROFILERS}
    speeds = {"measured": "input_speed_m_per_s", "true": "true_speed_m_per_s"}
    panels += [
        Panel("Sensors", "Rail offsets", "mm", offsets, 1e3),
        Panel("Sensors", "Speed", "m/s", speeds, limits={"limit": [limits.speed_m_per_s]}),
        Panel("Slip guard", "Wheel slip", "1 = slipping", {"flag": "status_slip"}, steps=True),
        Panel("Slip guard", "Torque allowed", "N·m", {"allowed": "status_torque_limit_nm"}),
    ]
    return View(panels, _measured_poses(config) if config.real_devices else _true_poses, "status_position_m")


def _true_poses(ticks: Columns) -> Columns:
    return {f"{axle}_{name}": ticks[f"true_{axle}_{name}"] for axle in AXLES for name in ("y_m", "yaw_rad")}


def _measured_poses(config: "SteeringConfig") -> Callable[[Columns], Columns]:
    """As in the metrics, what a centred wheelset would read in a curve is taken off."""
    from railloop.loops.steering.chord import chord_table

    track, (places_m, *centred) = config.track, chord_table(config)

    def derive(ticks: Columns) -> Columns:
        front_m = ticks["status_position_m"] % track.lap_m if track.closed else ticks["status_position_m"]
        return {
            f"{axle}_{name}": ticks[f"input_{axle}_{name}"]
            - np.nan_to_num(np.interp(at_m, places_m, reading))
            for axle, at_m in zip(
                AXLES, (front_m, front_m - 2 * config.vehicle.half_wheelbase_m), strict=True
            )
            for name, reading in zip(("y_m", "yaw_rad"), centred, strict=True)
        }

    return derive


def _hydraulic(config: "HydraulicConfig") -> View:
    hydraulics, safety = config.hydraulics, config.safety
    positions = {"position": "status_position_m", "target": "status_target_m"}
    chambers = {name: f"measured_pressure_{name.lower()}_pa" for name in "ABC"}
    pump = {"supply": "measured_supply_pressure_pa", "other load": "measured_other_load_pressure_pa"}
    spool = {"commanded": "command_spool_m", "confirmed": "measured_spool_m"}
    highest = {"limit": [safety.highest_pa(hydraulics) / 1e5]}
    return View(
        [
            Panel("Motion", "Position", "m", positions, limits={"travel": safety.travel_m(hydraulics)}),
            Panel("Motion", "Mode", "", {"mode": "status_mode"}, steps=True),
            Panel("Motion", "Speed", "mm/s", {"speed": "status_speed_m_per_s"}, 1e3),
            Panel(
                "Motion", "Spool", "mm", spool, 1e3, {"limit": _either_side(hydraulics.spool_limit_m * 1e3)}
            ),
            Panel("Pressures and load", "Chambers", "bar", chambers, 1e-5, highest),
            Panel("Pressures and load", "Pump", "bar", pump, 1e-5, highest),
            Panel("Pressures and load", "Load", "kN", {"estimated": "status_load_n"}, 1e-3),
        ]
    )


def _maglev(config: "MaglevConfig") -> View:
    limits = config.limits
    barrier = {"barrier": _either_side(limits.barrier_m * 1e3)}
    if limits.hand_over_m < limits.barrier_m:
        barrier["hand-over"] = _either_side(limits.hand_over_m * 1e3)
    errors = {"true": "true_error_m", "measured": "input_error_m"}
    positions = {"position": "status_position_m", "reference": "status_reference_m"}
    speeds = {"measured": "fresh_speed_m_per_s", "reference": "input_reference_m_per_s"}
    forces = {role: f"{role}_force_n" for role in ("applied", "requested", "shadow")}
    force = (
        Panel("Motion", "Force", "N", forces)
        if config.benchmark
        else Panel("Motion", "Force", "kN", forces, 1e-3, {"limit": _either_side(limits.force_n / 1e3)})
    )
    panels = [
        Panel("Tracking", "Error against the barrier", "mm", errors, 1e3, barrier, framed=True),
        Panel("Tracking", "Error, close up", "mm", errors, 1e3),
        Panel("Motion", "Speed", "m/s", speeds),
        force,
        Panel("Motion", "Position", "m", positions),
    ]
    return View(
        panels, partial(_maglev_columns, limits.age_s), None if config.benchmark else "status_position_m"
    )


def _maglev_columns(age_s: float, ticks: Columns) -> Columns:
    fresh = ticks["measured_speed_at_s"] >= ticks["clock_s"] - age_s
    speed = {"fresh_speed_m_per_s": np.where(fresh, ticks["measured_speed_m_per_s"], np.nan)}
    if "true_position_m" not in ticks:
        return speed
    return speed | {"true_error_m": ticks["true_position_m"] - ticks["status_reference_m"]}
