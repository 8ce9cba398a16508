"""A real vehicle's metrics, from what its sensors tell."""

from collections.abc import Sequence
from functools import partial
from math import isfinite
from operator import itemgetter

from railloop.calibration.steering.wheelset import wheelset_pose
from railloop.models.kernel import Floats
from railloop.models.steering.contact import wear_number_n
from railloop.models.steering.geometry import bend_m, track_pieces
from railloop.models.steering.score import add_sample, metrics_of, new_score
from railloop.models.steering.track import Track
from railloop.models.vehicle import Vehicle
from railloop.runtime.core.listeners import BatchListener, Summary
from railloop.runtime.core.loop import State

_COLUMNS = (
    "state",
    "status_position_m",
    "input_front_y_m",
    "input_rear_y_m",
    "input_front_yaw_rad",
    "measured_front_left_torque_nm",
    "measured_front_right_torque_nm",
)


class MeasuredScore(BatchListener):
    """It takes off what a centred wheelset would read there, by the track's description."""

    def __init__(self, columns: Sequence[str], vehicle: Vehicle, track: Track, speed_m_per_s: float) -> None:
        self._pick = itemgetter(*map(columns.index, _COLUMNS))
        self._vehicle = vehicle
        self._pieces = track_pieces(track, vehicle)
        self._centred = partial(centred_pose, self._pieces, vehicle.profiler_spacing_m)
        self._grip_n = vehicle.friction * vehicle.wheel_load_n
        self._lap_m = track.lap_m if track.closed else None
        self._blank = new_score(vehicle, track, speed_m_per_s)
        self.begin("")
        self._add(-1.0, 0.0, 0.0, 0.0, 0.0)  # compiles it now; this place is never scored

    def begin(self, label: str) -> None:
        self._score = self._blank.copy()
        self._started = False

    def tick(self, row: Sequence[float]) -> None:
        state, position_m, front_m, rear_m, yaw_rad, left_nm, right_nm = self._pick(row)
        if state == State.RUNNING and not self._started and isfinite(position_m):
            self._score["from_m"] += position_m
            self._started = True
        if State.STANDBY < state < State.STOPPED and isfinite(front_m + rear_m + left_nm + right_nm):
            self._add(position_m, front_m, rear_m, yaw_rad, (left_nm - right_nm) / 2)

    def end(self, summary: Summary) -> None:
        summary["metrics"] = metrics_of(self._score)

    def _add(
        self, position_m: float, front_m: float, rear_m: float, yaw_rad: float, torque_nm: float
    ) -> None:
        vehicle = self._vehicle
        if not isfinite(position_m):  # only flange contacts count then
            add_sample(self._score, self._pieces, -1.0, (front_m, rear_m), 0.0, 0.0, 0.0)
            return
        at_m = position_m % self._lap_m if self._lap_m else position_m
        front_chord_m, chord_yaw_rad = self._centred(at_m)
        y_m = front_m - front_chord_m, rear_m - self._centred(at_m - 2 * vehicle.half_wheelbase_m)[0]
        yaw_rad -= chord_yaw_rad
        force_n = torque_nm / vehicle.wheel_radius_m
        wear_n = 2 * wear_number_n(force_n, yaw_rad, vehicle.f11_n, vehicle.f22_n, self._grip_n)
        add_sample(self._score, self._pieces, position_m, y_m, yaw_rad, torque_nm, wear_n)


def centred_pose(pieces: Floats, spacing_m: float, axle_m: float) -> tuple[float, float]:
    """Return the offset and yaw that a centred, radial wheelset's profilers read there."""
    lead_m = bend_m(pieces, axle_m, spacing_m / 2)
    trail_m = bend_m(pieces, axle_m, -spacing_m / 2)
    return wheelset_pose(lead_m, trail_m, spacing_m)
