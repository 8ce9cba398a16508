"""The true vehicle on its track, and how well it was steered."""

from collections import deque
from collections.abc import Sequence
from functools import partial

import numpy as np

from railloop.models.kernel import Floats
from railloop.models.steering import dynamics
from railloop.models.steering.geometry import alignment_waves, track_pieces
from railloop.models.steering.score import metrics_of, new_score
from railloop.models.steering.track import Track
from railloop.models.vehicle import Vehicle
from railloop.sim_hal.steering.settings import Datum
from railloop.sim_hal.steering.stepping import NODE_SPACING_M, PLANT, STEP_S, advance

# numba knows a record type at once if it is the same object, and otherwise compares every field.
_PARAMETERS = dynamics.parameters(Vehicle()).dtype


class SteeringPlant:
    """Its arrays are live views. Wheels and profilers go front to rear, left or lead first."""

    def __init__(
        self,
        vehicle: Vehicle,
        track: Track,
        random: np.random.Generator,
        *,
        track_speed_m_per_s: float,
        start_speed_m_per_s: float,
        start_offset_m: float = 1e-3,
        datum: Datum = "rail",
        tick_s: float = 0.01,
        steps_per_tick: int = 1,
    ) -> None:
        self.vehicle, self._track = vehicle, track
        self._milliseconds = round(tick_s / steps_per_tick / STEP_S)
        self._waiting: deque[Sequence[float]] = deque([(0.0,) * 4] * vehicle.delay_ticks * steps_per_tick)
        # Only an emulator steps within a tick, and its samples grow old on the wire.
        ages = vehicle.profiler_age_ticks, vehicle.encoder_age_ticks
        self._ages, self._tick_s = ages if steps_per_tick == 1 else (0, 0), tick_s
        self.profiler_age_s, self.encoder_age_s = (age * tick_s for age in self._ages)
        self._sensed: deque[tuple[Floats, Floats]] = deque(maxlen=max(self._ages))  # the newest first
        records = np.zeros(1, PLANT)
        self._model = (
            records,
            dynamics.parameters(vehicle).view(_PARAMETERS),
            track_pieces(track, vehicle),
            alignment_waves(track, vehicle.scale, random),
            new_score(vehicle, track, track_speed_m_per_s).repeat(2),  # from the datum, and from the rail
        )
        self._record = record = records[0]
        record["speed_m_per_s"] = start_speed_m_per_s
        record["state"][[dynamics.Y, dynamics.AXLE_STATES + dynamics.Y, dynamics.BODY]] = start_offset_m
        record["lap_m"] = track.lap_m if track.closed else 0.0
        record["centreline"] = datum == "centreline"
        record["node_spacing_m"], record["nodes"][:, 0] = NODE_SPACING_M * vehicle.scale, 0.5
        self._flange_contacts = self._model[-1]["flange_contacts"]
        self._command_nm: Floats = record["command_nm"]
        self.state: Floats = record["state"]
        self.rate: Floats = record["rate"]
        self.torque_nm: Floats = record["torque_nm"]
        self.wheel_angle_rad: Floats = record["wheel_angle_rad"]
        self.rail_offset_m: Floats = record["rail_offset_m"]
        self.y_m: Floats = record["y_m"]
        self.rail_y_m: Floats = record["rail_y_m"]
        self.yaw_rad: Floats = record["yaw_rad"]
        self.slide_m_per_s: Floats = record["slide_m_per_s"]
        self.quick_stop_nm_s_per_m: Floats = record["quick_stop_nm_s_per_m"]  # acts where wheels can slide
        self.wheels_slide = False
        advance(*self._model, 0)
        if any(section.adhesion for section in track.sections):
            self.let_wheels_slide()

    def prepare_to_slide(self) -> None:
        """Compile the sliding step now, as a loop in real time cannot wait for it later."""
        from railloop.sim_hal.steering.sliding import grip_table, slide

        self._slide = partial(slide, *self._model, grip_table(self._track, self.vehicle))
        self._slide(0)

    def let_wheels_slide(self) -> None:
        """From now on, follow Polach's law at each wheel, and not the capped linear one at each axle."""
        if not self.wheels_slide:
            self.prepare_to_slide()
            self.wheels_slide = True

    @property
    def position_m(self) -> float:
        return float(self._record["position_m"])

    @property
    def speed_m_per_s(self) -> float:
        return float(self._record["speed_m_per_s"])

    @property
    def flange_contacts(self) -> int:
        """So far, and against the rail whatever the datum."""
        return int(self._flange_contacts.item(1))

    def tick(self, wheel_torques_nm: Sequence[float]) -> None:
        """Move on by one of a tick's `steps_per_tick`. The torques act after the vehicle's delay."""
        limit_nm = self.vehicle.torque_limit_nm
        if self._sensed.maxlen:
            self._remember()
            self._sensed.appendleft((self.rail_offset_m.copy(), self.wheel_angle_rad.copy()))
        self._waiting.append([max(-limit_nm, min(limit_nm, torque)) for torque in wheel_torques_nm])
        self._command_nm[:] = self._waiting.popleft()
        if self.wheels_slide:
            self._slide(self._milliseconds)
        advance(*self._model, 0 if self.wheels_slide else self._milliseconds)

    def sensed(self) -> tuple[Floats, Floats]:
        """Return the rail offsets and the wheel angles that reach a tick now, each as old as it is then."""
        now = self.rail_offset_m, self.wheel_angle_rad
        if not self._sensed.maxlen:
            return now
        self._remember()
        history = now, *self._sensed
        return history[self._ages[0]][0], history[self._ages[1]][1]

    def _remember(self) -> None:
        """Before the start, the vehicle rolled on as it does then."""
        while (age := len(self._sensed) + 1) <= max(self._ages):
            rolled_rad = self.speed_m_per_s * age * self._tick_s / self.vehicle.wheel_radius_m
            self._sensed.append((self.rail_offset_m.copy(), self.wheel_angle_rad - rolled_rad))

    def place(self, front_y_m: float, rear_y_m: float) -> None:
        """Put the standing vehicle down with its wheelsets square to the body."""
        yaw_rad = (front_y_m - rear_y_m) / (2 * self.vehicle.half_wheelbase_m)
        parts = np.array([0, dynamics.AXLE_STATES, dynamics.BODY])
        self.state[:] = 0.0
        self.state[parts + dynamics.Y] = front_y_m, rear_y_m, (front_y_m + rear_y_m) / 2
        self.state[parts + dynamics.YAW] = yaw_rad
        advance(*self._model, 0)

    def push(self, distance_m: float) -> None:
        """Roll the vehicle along by hand, which also guides it."""
        self._record["position_m"] += distance_m
        self.wheel_angle_rad += distance_m / self.vehicle.wheel_radius_m

    def metrics(self) -> dict[str, float | None]:
        return metrics_of(self._model[-1]) | {"flange_contacts": self.flange_contacts}
