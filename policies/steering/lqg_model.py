"""The steering laws' model of the vehicle: linear, in discrete time, and measured from the rail.

Seen from the rail, an alignment error is only curvature. The curvature under the vehicle, from
the first profiler to the last, is a Legendre series that slides with the vehicle. So the
lead profiler's view of a curve reaches each axle when the curve does.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike
from scipy.linalg import expm

from railloop.models.kernel import Floats
from railloop.models.steering import dynamics as d
from railloop.models.vehicle import Vehicle, whole_ticks

TUNED_TICK_S = 0.01  # what is stated for one tick is for a tick of this length, and is scaled to others
MEASURED = 6  # y, yaw and spin of the front wheelset, then of the rear
SHARP_CURVATURE = 1 / 75  # per half wheelbase: R 15 m at 1:5
_MAX_SIDEWAYS_M_PER_S2 = 1.0

# After the vehicle's own states come a pair of each of these, front then rear: delivered
# torque, mean spin over the last tick, and torque that nobody commanded.
MOTOR, MEAN_SPIN, DRAG = d.STATES, d.STATES + 2, d.STATES + 4
CANT = DRAG + 2
CURVATURE_AHEAD = CANT + 1  # at the first profiler
SERIES = CURVATURE_AHEAD + 1
# The delayed commands come last, in pairs, with the newest at the end.

AXLE_Y = [d.Y, d.AXLE_STATES + d.Y]
AXLE_YAW = [d.YAW, d.AXLE_STATES + d.YAW]


@dataclass(frozen=True)
class TickModel:
    """A model for each speed: the next state is `transition[speed] @ state + command[speed] @ torques`."""

    transition: Floats
    command: Floats
    measurement: Floats
    tick_s: float
    # From a time within a tick, to the matrix from the state and the torques to the continuous states then.
    within: Callable[[float], Floats]


def top_speed_for(vehicle: Vehicle) -> float:
    """Return the speed in m/s up to which a law must steer, unless told to go faster."""
    return 3.0 if vehicle.size == "scale" else 120 / 3.6


def curvature_at(vehicle: Vehicle, speed_m_per_s: float) -> float:
    """Return the curvature in 1/m that a law is designed to meet. A faster vehicle meets gentler curves."""
    return min(SHARP_CURVATURE / vehicle.half_wheelbase_m, _MAX_SIDEWAYS_M_PER_S2 / speed_m_per_s**2)


def measurement_noise(vehicle: Vehicle, tick_s: float) -> Floats:
    """Return the rms noise of each measurement, with a floor that keeps the filter's gain moderate."""
    profiler_m = max(vehicle.profiler_noise_m, 1e-4 * vehicle.half_wheelbase_m)
    count_rad = 2 * np.pi / min(vehicle.encoder_counts_per_turn, 2**17)
    yaw_rad = profiler_m * 2**0.5 / vehicle.profiler_spacing_m
    return np.tile([profiler_m / 2**0.5, yaw_rad, count_rad / 12**0.5 / tick_s], 2)


def white_noise(vehicle: Vehicle, tick_s: float) -> Floats:
    """Return the noise that a filter assumes.

    A count gained in one tick is lost in the next, so a shorter tick adds no slow error to a wheel's speed.
    """
    shares: Floats = np.tile([1, 1, (tick_s / TUNED_TICK_S) ** 0.5], 2)
    return measurement_noise(vehicle, tick_s) * shares


def extra_torque(vehicle: Vehicle, size: int) -> Floats:
    """Return the row that gives, from the state, the front torque beyond what the curve needs."""
    state = np.eye(size)
    return np.asarray(state[MOTOR] + state[DRAG] - vehicle.curve_torque_nm(1.0) * state[CURVATURE_AHEAD])


def command_states(vehicle: Vehicle, tick_s: float) -> int:
    """Return how many states hold commands: those on their way, and at least the last."""
    ticks, rest_s = whole_ticks(vehicle.timing.delay_s, tick_s)
    return 2 * max(ticks + bool(rest_s), 1)


def tick_model(vehicle: Vehicle, speeds_m_per_s: Floats, tick_s: float, series_terms: int) -> TickModel:
    moving = SERIES + series_terms
    size = moving + command_states(vehicle, tick_s)
    inputs, measurement, series_slide = track_terms(vehicle, series_terms, size)
    slide = np.zeros((moving, moving))
    slide[SERIES:, CURVATURE_AHEAD:] = series_slide
    return discretised_model(vehicle, speeds_m_per_s, tick_s, inputs, measurement, slide)


def discretised_model(
    vehicle: Vehicle,
    speeds_m_per_s: Floats,
    tick_s: float,
    inputs: Floats,
    measurement: Floats,
    slide: Floats,
) -> TickModel:
    """Join the vehicle to a track whose states change by `slide` per metre, with a zero-order hold."""
    moving, size = len(slide), inputs.shape[1]
    rates = np.zeros((len(speeds_m_per_s), moving + 2, moving + 2))
    for rate, speed, both in zip(rates, speeds_m_per_s, d.linearised(vehicle, speeds_m_per_s), strict=True):
        rate[: d.STATES, :moving] = both[:, d.STATES :] @ inputs[:, :moving]
        rate[: d.STATES, : d.STATES] = both[:, : d.STATES]
        rate[CANT:moving, :moving] = speed * slide[CANT:]
    for axle in range(2):
        rates[:, MOTOR + axle, MOTOR + axle] = -1 / vehicle.motor_lag_s
        rates[:, MOTOR + axle, moving + axle] = 1 / vehicle.motor_lag_s
        rates[:, MEAN_SPIN + axle, axle * d.AXLE_STATES + d.SPIN] = 1 / tick_s
    delay_ticks, switch_s = whole_ticks(vehicle.timing.delay_s, tick_s)
    due = size - 2 * delay_ticks  # the two columns beyond the state stand for the new command

    def within(time_s: float) -> Floats:
        """Until `switch_s` into the tick, the command before the one that is due still acts."""
        early_s, step = min(time_s, switch_s), np.zeros((len(rates), moving, size + 2))
        held = expm(rates * (time_s - early_s))[:, :moving]
        step[..., due : due + 2] = held[..., moving:]
        if early_s:
            held = held[..., :moving] @ expm(rates * early_s)[:, :moving]
            step[..., due - 2 : due] = held[..., moving:]
        step[..., :moving] = held[..., :moving]
        step[..., MEAN_SPIN : MEAN_SPIN + 2] = 0.0
        return step

    step = np.zeros((len(rates), size, size + 2))
    step[:, :moving], step[:, moving:, moving + 2 :] = within(tick_s), np.eye(size - moving)
    return TickModel(step[..., :size], step[..., size:], measurement, tick_s, within)


def with_ages(model: TickModel, vehicle: Vehicle) -> tuple[TickModel, Floats, Floats]:
    """Put the samples that are on their way into the state, before the commands.

    Also return two matrices from the old state to the new: with those at zero, and with them as at rest.
    """
    _, profiler_s, encoder_s = vehicle.timing
    ages = [whole_ticks(age_s, model.tick_s) for age_s in (profiler_s, profiler_s, encoder_s) * 2]
    size = model.measurement.shape[1]
    first = size - command_states(vehicle, model.tick_s)
    channels = np.repeat(range(MEASURED), [ticks + bool(rest_s) for ticks, rest_s in ages])
    padded = np.insert(np.eye(size), [first] * len(channels), 0.0, axis=0)
    transition, command = padded @ model.transition @ padded.T, padded @ model.command
    observed = model.measurement @ padded.T
    at_rest = padded.copy()
    for state, channel in enumerate(channels, first):
        transition[:, state], at_rest[state] = observed[channel], model.measurement[channel]
        observed[channel] = np.arange(len(padded)) == state

    # A sample that is no whole number of ticks old is taken within a tick.
    taken = {rest_s: model.within(model.tick_s - rest_s) for rest_s in {age[1] for age in ages} if rest_s}
    for channel, (_, rest_s) in enumerate(ages):
        if rest_s:
            state = first + channels.tolist().index(channel)
            sample = model.measurement[channel, :first] @ taken[rest_s]
            transition[:, state], command[:, state] = sample[:, :size] @ padded.T, sample[:, size:]
            if channel % 3 == 2:  # the spin after this sample is kept, and counts towards the next one
                kept = MEAN_SPIN + channel // 3
                transition[:, kept] -= transition[:, state]
                command[:, kept] -= command[:, state]
                transition[:, state, kept] = 1.0
    return replace(model, transition=transition, command=command, measurement=observed), padded, at_rest


def track_terms(vehicle: Vehicle, terms: int, size: int) -> tuple[Floats, Floats, Floats]:
    """Return the dynamics' inputs and the measurements from the state, and the series' change per metre."""
    arm_m, reach_m = vehicle.half_wheelbase_m, vehicle.profiler_spacing_m / 2
    half_window_m = arm_m + reach_m
    curvature = np.eye(terms, size, SERIES)
    heading = legendre.legint(curvature, scl=-half_window_m)
    offset = legendre.legint(heading, scl=-half_window_m)

    def at(series: ArrayLike, ahead_m: float) -> Floats:
        return np.asarray(legendre.legval(-ahead_m / half_window_m, np.asarray(series)))

    inputs, measurement, state = np.zeros((d.INPUTS, size)), np.zeros((MEASURED, size)), np.eye(size)
    inputs[d.BODY_CURVATURE] = (at(heading, arm_m) - at(heading, -arm_m)) / (2 * arm_m)
    mean_heading = (at(offset, arm_m) - at(offset, -arm_m)) / (2 * arm_m)
    for axle, axle_m in enumerate((arm_m, -arm_m)):
        given, own = axle * d.AXLE_INPUTS, axle * d.AXLE_STATES
        inputs[given + d.TORQUE] = state[MOTOR + axle] + state[DRAG + axle]
        inputs[given + d.CANT] = state[CANT]
        inputs[given + d.CURVATURE] = at(curvature, axle_m)
        inputs[given + d.RADIAL_YAW] = at(heading, axle_m) - mean_heading
        lead, trail = at(offset, axle_m + reach_m), at(offset, axle_m - reach_m)
        measurement[3 * axle] = state[own + d.Y] + (lead + trail) / 2 - at(offset, axle_m)
        measurement[3 * axle + 1] = state[own + d.YAW] + (lead - trail) / (2 * reach_m) - at(heading, axle_m)
        measurement[3 * axle + 2] = state[MEAN_SPIN + axle]

    return inputs, measurement, delay_line(terms, 2 * half_window_m)


def delay_line(terms: int, length_m: float) -> Floats:
    """Return [B A] of the Padé approximant of a delay, in the Legendre basis."""
    row, column = np.indices((terms, terms))
    slide = np.column_stack([(-1.0) ** row[:, 0], -np.where(row < column, 1.0, (-1.0) ** (row + column))])
    return np.asarray(slide * (2 * row[:, :1] + 1) / length_m)
