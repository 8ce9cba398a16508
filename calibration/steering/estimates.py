"""The estimates from each move of a calibration. Every function refuses an implausible result."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from railloop.calibration.rail_fit.fit import RailFitSettings, RailFitter
from railloop.calibration.record import CalibrationError
from railloop.calibration.statistics import trimmed_mean
from railloop.calibration.steering.record import ProfilerCalibration
from railloop.hal.errors import InputError
from railloop.hal.samples import Scan
from railloop.models.kernel import Floats
from railloop.models.steering.devices import PROFILERS, WHEELS
from railloop.models.vehicle import Vehicle

_DECIMALS = 7  # 0.1 µm
_MAX_SCALE = 4 / 3
_MIN_RAIL_SHARE = 0.8  # of the scans
_MIN_PULSE_TRAVEL_M = 1e-3
_MIN_RESPONSE_RATIO = 2.0  # how many times larger one response must be than another


def baseline(
    name: str, identity: str, scans: Sequence[Scan], settings: RailFitSettings
) -> ProfilerCalibration:
    """Return the record of a centred profiler, with a scale of 1 for now."""

    def record(x_m: Floats, z_m: Floats) -> ProfilerCalibration:
        x, z = np.round([x_m, z_m], _DECIMALS).tolist()
        return ProfilerCalibration(identity=identity, scale=1.0, baseline_x_m=x, baseline_z_m=z)

    x_m, z_m = _median_scan(scans)
    try:
        if x_m.size == 0 or (x_m.size == 1 and len(scans[0].x_m) > 1):
            raise InputError("Almost no light comes back. Check that its laser is on and aimed at the rail.")
        fit = record(x_m, z_m).fitter(settings)
    except InputError as error:
        raise CalibrationError(f"{name} sees no rail. {error}") from error
    # The median shape is robust, and the mean of the scans' own offsets is the finer zero.
    return record(x_m + trimmed_mean(offsets_m(name, fit, scans)), z_m)


def _median_scan(scans: Sequence[Scan]) -> tuple[Floats, Floats]:
    size = Counter(len(scan.x_m) for scan in scans).most_common(1)[0][0]
    x_m = np.median([scan.x_m.astype(np.float64) for scan in scans if len(scan.x_m) == size], axis=0)
    # A triangulating scanner's x moves with its z, so the scans share no grid.
    heights_m = np.array([np.interp(x_m, scan.x_m, scan.z_m) for scan in scans])
    seen = np.isfinite(heights_m).mean(axis=0) > 1 / 3
    return x_m[seen], np.nanmedian(heights_m[:, seen], axis=0)


def offsets_m(name: str, fit: RailFitter, scans: Sequence[Scan]) -> Floats:
    found = [each.offset_m for scan in scans if (each := fit(scan.x_m, scan.z_m))]
    if len(found) < _MIN_RAIL_SHARE * len(scans):
        raise CalibrationError(
            f"{name} finds the rail in only {len(found)} of {len(scans)} scans. "
            "Keep the whole head in view, on clean rail away from a joint."
        )
    return np.array(found)


def scale(name: str, true_m: float, reported_m: float, remedy: str) -> float:
    """Return the factor from what a device reported to the truth."""
    if abs(reported_m) < 0.05 * abs(true_m):
        cause = "Move the vehicle as asked, and check that this device is on it."
    elif not 1 / _MAX_SCALE <= abs(true_m / reported_m) <= _MAX_SCALE:
        cause = f"Check the distance, and {remedy}."
    else:
        return round(true_m / reported_m, 5)
    raise CalibrationError(
        f"{name} saw {abs(reported_m) * 1e3:.2f} mm of a {abs(true_m) * 1e3:g} mm move. {cause}"
    )


def check_profiler_order(left_m: Floats, front_m: float, vehicle: Vehicle) -> None:
    """`left_m` is how far left each profiler went when only the front wheelset moved by `front_m`."""
    ahead = vehicle.profiler_spacing_m / (4 * vehicle.half_wheelbase_m)  # in wheelbases
    expected_m = front_m * np.array([1 + ahead, 1 - ahead, ahead, -ahead])
    if (np.diff(np.sort(left_m)) < 0.3 * np.diff(np.sort(expected_m))).any():
        raise CalibrationError(
            f"The vehicle did not turn enough to tell the profilers apart: they moved {_milli(left_m)} mm, "
            f"not about {_milli(expected_m)}. Move only the front, with the wheelsets square to the body."
        )
    ranked = zip(np.argsort(left_m), np.argsort(expected_m), strict=True)
    places = dict(sorted((int(named), int(place)) for named, place in ranked))
    if list(places.values()) == [3, 2, 1, 0]:
        raise CalibrationError(
            "All four profilers answer in reverse order. Check which end is the front and which side is the "
            "left. If both were right, exchange front_lead with rear_trail and front_trail with rear_lead."
        )
    check_places({PROFILERS[named]: PROFILERS[place] for named, place in places.items()})


def torque_sign(name: str, travel_m: float) -> int:
    if abs(travel_m) < _MIN_PULSE_TRAVEL_M:
        raise CalibrationError(
            f"{name} rolled only {abs(travel_m) * 1e3:.2f} mm under its pulse. "
            "Release any brake and check the motor's power, or raise --pulse-share."
        )
    return 1 if travel_m > 0 else -1


def driven_wheel(name: str, yaws_rad: Floats, vehicle: Vehicle) -> str:
    """Which wheel was driven forward, from each wheelset's yaw to the left."""
    axle = int(np.abs(yaws_rad).argmax())
    noise_rad = max(vehicle.profiler_noise_m, 1e-5) / vehicle.profiler_spacing_m
    if abs(yaws_rad[axle]) < _MIN_RESPONSE_RATIO * max(abs(yaws_rad[1 - axle]), 2 * noise_rad):
        raise CalibrationError(
            f"{name}'s pulse turned the wheelsets by {_milli(yaws_rad)} mrad, so its place is unclear. "
            "Stand the vehicle on the rails, clear of its flanges, or raise --pulse-share."
        )
    return WHEELS[2 * axle + int(yaws_rad[axle] > 0)]  # the left wheel turns its wheelset to the right


def encoder_on_driven_wheel(name: str, travels_m: Floats) -> str:
    """Return the wheel whose encoder moved furthest. `travels_m` is in the direction of the pulse."""
    leads_m = np.sort(travels_m) - np.median(travels_m)
    if not leads_m[-1] > _MIN_RESPONSE_RATIO * leads_m[-2]:
        raise CalibrationError(
            f"Under {name}'s pulse no encoder clearly led: they rolled {_milli(travels_m)} mm. "
            "Check their couplings, or raise --pulse-share."
        )
    return WHEELS[int(travels_m.argmax())]


def check_places(places: Mapping[str, str], hint: str = "") -> None:
    """`places` says where each of the config's devices really is."""
    wrong = {name: place for name, place in places.items() if name != place}
    sentences = [
        f"{name} and {place} are swapped."
        if wrong.get(place) == name
        else f"The device named {name} is at {place}."
        for name, place in wrong.items()
        if wrong.get(place) != name or name < place
    ]
    if sentences:
        raise CalibrationError(
            f"{' '.join(sentences)} Exchange their names under `devices` in the config, or their cables, "
            f"and calibrate again.{hint}"
        )


def _milli(values: Floats) -> str:
    return ", ".join(f"{value * 1e3:.2f}" for value in values)
