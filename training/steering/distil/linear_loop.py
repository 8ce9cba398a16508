"""The linear vehicle in closed loop, as torch can differentiate it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from railloop.models.kernel import Floats, kernel
from railloop.models.steering import dynamics as d
from railloop.models.vehicle import Vehicle
from railloop.policies.steering import lqg_model as m
from railloop.runtime.loops.steering.steering_torque import START_FADE_S

_SERIES_TERMS = 32


def input_matrices(tick_s: float) -> tuple[Floats, Floats]:
    """Return what gives Eq. 24 less the speed, from this tick's measurements and from the last tick's."""
    same = np.eye(3)
    now, last = (
        np.kron(np.eye(2), np.vstack(part)) for part in ([same, same / tick_s], [0 * same, -same / tick_s])
    )
    return now, last


@dataclass(frozen=True)
class Stimuli:
    """What is added to the state and to the law's inputs. Each is `[run, tick, value]`."""

    on_state: Floats
    on_inputs: Floats


class LinearLoop:
    """The linear vehicle under a static gain, differentiable in the gain. The track is a stimulus."""

    def __init__(self, vehicle: Vehicle, speed_m_per_s: float, tick_s: float, ticks: int) -> None:
        model = m.tick_model(vehicle, np.array([speed_m_per_s]), tick_s, _SERIES_TERMS)
        self._from_now, self._from_last = input_matrices(tick_s)
        model, _, at_rest = m.with_ages(model, vehicle)
        off_centre = at_rest[:, [*m.AXLE_Y, d.BODY + d.Y]].sum(axis=1)
        self._vehicle, self._ticks, self._model = vehicle, ticks, model
        self._own = own = np.r_[: m.DRAG, m.SERIES + _SERIES_TERMS : model.measurement.shape[1]]
        # The last tick's measurements join the state.
        self._off_centre = np.concatenate([off_centre[own], model.measurement @ off_centre])
        moves = np.vstack([model.transition[0][np.ix_(own, own)], model.measurement[:, own]])
        self._transition = torch.tensor(np.pad(moves, ((0, 0), (0, m.MEASURED))))
        self._command = torch.tensor(np.pad(model.command[0][own], ((0, m.MEASURED), (0, 0))))
        self._inputs = torch.tensor(np.hstack([self._from_now @ model.measurement[:, own], self._from_last]))
        creep = np.array([vehicle.f11_n, vehicle.f22_n]) / (vehicle.friction * vehicle.wheel_load_n)
        record = d.parameters(vehicle)[0]
        slips = [
            [d.creepages(record, speed_m_per_s, unit, axle, 0.0) for axle in (0, 1)]
            for unit in np.eye(d.STATES)
        ]
        self._grip = torch.tensor(creep * slips).flatten(1)

    def curve_entry(self, curvature_per_m: float) -> Stimuli:
        transition = self._model.transition[0]
        track_only = np.zeros_like(transition)
        track = slice(m.CURVATURE_AHEAD, m.SERIES + _SERIES_TERMS)
        track_only[track, track] = transition[track, track]
        pushes = np.zeros((1, self._ticks, len(transition)))
        pushes[0, 0, m.CURVATURE_AHEAD] = curvature_per_m
        states = _propagate(track_only, pushes)
        on_state = np.pad(states[:, :-1] @ transition[self._own].T, ((0, 0), (1, 0), (0, m.MEASURED)))
        return Stimuli(on_state, self._as_inputs(states @ self._model.measurement.T))

    def start_off_centre(self, offset_m: float) -> Stimuli:
        """The law's fade-in is modelled as a fade-in of the offset that it measures."""
        on_state = np.zeros((1, self._ticks, len(self._transition)))
        on_state[0, 0] = offset_m * self._off_centre
        on_inputs = np.zeros((1, self._ticks, len(self._from_now)))
        hidden = np.maximum(1 - np.arange(1, self._ticks + 1) * self._model.tick_s / START_FADE_S, 0.0)
        on_inputs[0, :, :: m.MEASURED] = -offset_m * hidden[:, None]
        return Stimuli(on_state, on_inputs)

    def noise_impulses(self) -> Stimuli:
        """Return an impulse for each sensor. The responses' sum of squares is the variance under noise."""
        errors = np.zeros((m.MEASURED, self._ticks, m.MEASURED))
        errors[:, 0] = np.diag(m.measurement_noise(self._vehicle, self._model.tick_s))
        errors[:, 1, 2::3] = -errors[:, 0, 2::3] / 2**0.5  # a count gained now is lost next tick
        errors[:, 0, 2::3] /= 2**0.5
        return Stimuli(np.zeros((m.MEASURED, self._ticks, len(self._transition))), self._as_inputs(errors))

    def respond(self, gain: Tensor, stimuli: Stimuli) -> Tensor:
        """Return runs by ticks of front and rear y, delivered torque, change of command and use of grip."""
        on_state, on_inputs = torch.from_numpy(stimuli.on_state), torch.from_numpy(stimuli.on_inputs)
        feedback, direct_nm = gain @ self._inputs, on_inputs @ gain.T
        pushes = on_state + _delayed(direct_nm) @ self._command.T
        states = Recursion.apply(self._transition + self._command @ feedback, pushes)  # type: ignore[no-untyped-call]
        commands_nm = states @ feedback.T + direct_nm
        scored = states[..., [*m.AXLE_Y, m.MOTOR, m.MOTOR + 1]]
        grip = (states[..., : d.STATES] @ self._grip).unflatten(-1, (2, 2)).norm(dim=-1)
        grip = grip * (torch.arange(self._ticks) > 0)[:, None]  # the wheels start out of step with the rail
        return torch.cat([scored, commands_nm - _delayed(commands_nm), grip], dim=-1)

    def _as_inputs(self, measurements: Floats) -> Floats:
        last = np.pad(measurements[:, :-1], ((0, 0), (1, 0), (0, 0)))
        return np.asarray(measurements @ self._from_now.T + last @ self._from_last.T)


def _delayed(runs: Tensor) -> Tensor:
    return torch.nn.functional.pad(runs, (0, 0, 1, -1))


@kernel
def _propagate(transition: Floats, pushes: Floats) -> Floats:
    """Return the states of x[k] = transition x[k - 1] + pushes[k], for each run."""
    states = pushes.copy()
    runs, ticks, size = states.shape
    columns, totals = transition.T.copy(), np.empty(size)
    for run in range(runs):
        for tick in range(1, ticks):
            totals[:] = 0.0
            for column in range(size):
                value = states[run, tick - 1, column]
                for row in range(size):
                    totals[row] += columns[column, row] * value
            for row in range(size):
                # An unstable trial gain must score badly, not overflow.
                states[run, tick, row] += min(max(totals[row], -1e30), 1e30)
    return states


class Recursion(torch.autograd.Function):
    """A differentiable linear recursion. Its gradient is the same one, transposed and run backwards."""

    @staticmethod
    def forward(context: Any, transition: Tensor, pushes: Tensor) -> Tensor:
        states = torch.from_numpy(_propagate(transition.detach().numpy(), pushes.detach().numpy()))
        context.save_for_backward(transition, states)
        return states

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, Tensor]:
        transition, states = context.saved_tensors
        backwards = _propagate(transition.detach().T.contiguous().numpy(), slope.flip(1).contiguous().numpy())
        adjoint = torch.from_numpy(backwards).flip(1)
        return adjoint[:, 1:].flatten(0, 1).T @ states[:, :-1].flatten(0, 1), adjoint
