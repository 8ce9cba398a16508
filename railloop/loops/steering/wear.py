"""What the wear monitor must know of a config."""

from pathlib import Path
from typing import Any

from railloop.calibration.steering.record import Calibration
from railloop.hal.paths import wear_dir
from railloop.loops.steering.chord import chord_table
from railloop.loops.steering.config import SteeringConfig
from railloop.models.wear import Wheel, archard_loss_m
from railloop.runtime.monitors.monitor import MonitorSpec

_EMULATED = "vendor 0x0 product 0x192 "  # in the identity of the emulator's drives


def wear_recipe(config: SteeringConfig, calibration: Calibration | None = None) -> MonitorSpec:
    """With no calibration, as for a log, it keeps no record."""
    vehicle, track = config.vehicle, config.track
    wheel = Wheel(
        radius_m=vehicle.wheel_radius_m,
        tread_band_m=Wheel().tread_band_m * vehicle.scale,
        wear_m3_per_j=config.monitors.wear.wear_m3_per_j,
    )
    settings = {
        "wheel_radius_m": vehicle.wheel_radius_m,
        "wheelbase_m": 2 * vehicle.half_wheelbase_m,
        "contact_n": (vehicle.f11_n, vehicle.f22_n, vehicle.friction * vehicle.wheel_load_n),
        "tread_m_per_j": float(archard_loss_m(wheel, 1.0)[0]),
        "lap_m": track.lap_m if track.closed else None,
        "chord_yaw": chord_table(config)[::2],
        "record": calibration and _record(config, calibration),
    }
    return MonitorSpec("wear", "railloop.runtime.monitors.wear.monitor:WearMonitor", settings)


def _record(config: SteeringConfig, calibration: Calibration) -> dict[str, Any] | None:
    """Only a wholly real vehicle has one. Its drives are the calibrated ones, or it cannot run."""
    drives = [each.drive_identity for each in calibration.wheels.values()]
    if (
        config.emulator
        or {*config.roles} - {*config.real_devices}
        or any(_EMULATED in each for each in drives)
    ):
        return None
    wear = config.monitors.wear
    folder = Path(wear.folder).expanduser() if wear.folder else wear_dir()
    return {"folder": str(folder), "name": wear.vehicle, "drives": drives}
