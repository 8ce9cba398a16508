"""What the page must know to draw each loop's machine, and what a tick tells of each device."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from railloop.config.model import Config
from railloop.hal.samples import Points
from railloop.models.hydraulic.devices import HYDRAULIC_INPUTS
from railloop.models.steering.devices import PROFILERS, WHEELS
from railloop.runtime.core.control.json_socket import Message
from railloop.tools.watch.health import DeviceColumns

if TYPE_CHECKING:
    from railloop.loops.hydraulic.config import HydraulicConfig
    from railloop.loops.maglev.config import MaglevConfig
    from railloop.loops.steering.config import SteeringConfig

_OUTLINE_STRIDE = 7  # of its 512 cells, this keeps the first and the last
_PRESSED = "the emergency stop is pressed"


class Machine(NamedTuple):
    drawing: Message
    devices: Mapping[str, DeviceColumns]


def machine_of(config: Config, header: Message) -> Machine:
    makers: Mapping[str, Callable[[Any, Message], Machine]] = {
        "steering": _steering,
        "hydraulic": _hydraulic,
        "maglev": _maglev,
    }
    return makers[config.loop](config, header)


def _steering(config: "SteeringConfig", header: Message) -> Machine:
    from railloop.calibration.record import Calibration
    from railloop.loops.steering.devices import baselines

    calibration = Calibration.model_validate(header["calibration"]) if header["calibration"] else None
    heads = (_head(*baseline) for baseline in baselines(config, calibration))
    drawing = {
        "clearance_m": config.vehicle.flange_clearance_m,
        "measured": bool(config.real_devices),
        "scanners": [{"name": name, **head} for name, head in zip(PROFILERS, heads, strict=True)],
    }
    devices = {
        **{
            name: DeviceColumns(f"{name}_scan_at_s", f"{name}_rail_offset_m", "no rail") for name in PROFILERS
        },
        **{name: _drive(f"{name}_", "torque_nm") for name in WHEELS},
        **{f"{name}_encoder": DeviceColumns(f"{name}_angle_at_s", f"{name}_angle_rad") for name in WHEELS},
    }
    return Machine(drawing, devices)


def _drive(prefix: str, reading: str) -> DeviceColumns:
    flags = ((f"{prefix}emergency_stop", _PRESSED), (f"{prefix}drive_faulted", "the drive has faulted"))
    return DeviceColumns(f"{prefix}drive_at_s", prefix + reading, flags=flags)


def _head(x_m: Points, z_m: Points) -> Message:
    """The outline that the fit lays on each scan, about the top of its middle. A point sensor has none."""
    from railloop.calibration.rail_fit.head import cell_centres, find_head

    if not (head := find_head(x_m, z_m)):
        return {"centre_m": float(x_m[0]), "top_m": float(z_m[0]), "across_m": [], "up_m": []}
    return {
        "centre_m": head.centre_m,
        "top_m": head.top_m,
        "across_m": (cell_centres() * head.width_m)[::_OUTLINE_STRIDE].tolist(),
        "up_m": head.outline[0, ::_OUTLINE_STRIDE].tolist(),
    }


def _hydraulic(config: "HydraulicConfig", _: Message) -> Machine:
    from railloop.runtime.loops.hydraulic.io import column

    hydraulics = config.hydraulics
    drawing = {"stroke_m": hydraulics.stroke_m, "valves": hydraulics.valves}
    devices = {
        name: DeviceColumns(
            f"{name}_at_s",
            column(name) if name in HYDRAULIC_INPUTS else None,  # an output reads NaN until a start arms it
            flags=[(name, _PRESSED)] if name == "emergency_stop" else (),
        )
        for name in config.roles
    }
    return Machine(drawing, devices)


def _maglev(config: "MaglevConfig", _: Message) -> Machine:
    limits = config.limits
    drawing = {
        "route": None if config.benchmark else config.route.model_dump(),
        "barrier_m": limits.barrier_m,
        "hand_over_m": min(limits.hand_over_m, limits.barrier_m),  # the benchmark's is infinite
    }
    devices = {"drive": _drive("", "force_n"), "position": DeviceColumns("travel_at_s", "travel_m")}
    speed = DeviceColumns("speed_at_s", "speed_m_per_s")  # of its own sensor, or of the drive's encoder
    return Machine(drawing, {name: devices.get(name, speed) for name in config.roles})
