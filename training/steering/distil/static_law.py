"""The network's teacher: a gain on the inputs of Eq. 24, optimised at each speed of a grid."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from railloop.models.kernel import Floats
from railloop.models.steering.score import UNSCORED_S
from railloop.models.vehicle import Vehicle
from railloop.policies.policy import Policy
from railloop.policies.signals import STEERING
from railloop.policies.steering.lqg_model import SHARP_CURVATURE, TUNED_TICK_S, curvature_at, top_speed_for
from railloop.training.steering.distil.linear_loop import LinearLoop, Stimuli

# Speeds are shares of the top speed, lengths are half wheelbases and torques are torque limits.
_SPEEDS = np.array([0.1, 0.4, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5]) / 3
_CRUISE = 4  # which of them is the usual one
START_OFFSET = 5e-3  # 1 mm at 1:5
_LARGEST_OFFSET = 1.1  # in starting offsets
_NOISE_PEAK = 3.0  # in rms
_NORM = 12  # of the p-norm over the ratios: the higher, the nearer to their maximum
_PEAK_NORM = 64  # of the p-norm over time
_SMOOTHING = 0.001
_ITERATIONS = 150
# Entering a curve fast takes much of the grip sideways, and more torque would only make the wheels slide.
_TORQUE_CAPS = np.interp(_SPEEDS, [2 / 3, 1], [0.9, 0.7])

# Upper bounds on front and rear y, delivered torque, change of command in 10 ms and use of grip.
_CURVE_BOUNDS = np.array([7.5e-4, 2.5e-3, 0.5, 0.6, 0.22, 0.22, 1.05, 1.05])
_START_BOUNDS = np.array([1e-2, 1e-2, 0.85, 0.85, 0.22, 0.22, 1.0, 1.0])
_SETTLED_BOUNDS = np.array([2.5e-4, 1.5e-3, 0.2, 0.2, 0.15, 0.15, 1.0, 1.0])
# How much more each is allowed on the configured vehicle, one a little different and one very different.
_SLACK = np.array([[1.0] * 4, [2, 1.23, 1.2, 1.2], [5, 1.7, 1.5, 1.5]]).repeat(2, axis=1)


class StaticLaw(Policy):
    """A speed-scheduled gain. `gains[speed, torque, input]` maps `input_units` to torque limits."""

    name = "static"
    engine = "builtin"

    def __init__(self, vehicle: Vehicle, gains: Floats, rate_hz: float = STEERING.rate_hz) -> None:
        self.signals = replace(STEERING, rate_hz=rate_hz)
        self.gains, self.input_units = gains, _input_units(vehicle)
        self._limit_nm = vehicle.torque_limit_nm

    def act(self, inputs: Floats) -> Floats:
        shares = self.torques(torch.tensor(inputs / self.input_units)[None])[0]
        return np.asarray(self._limit_nm * shares.numpy())

    def torques(self, inputs: Tensor) -> Tensor:
        """Answer a batch, in the gains' units."""
        gains, speeds, caps = map(inputs.new_tensor, (self.gains, _SPEEDS, _TORQUE_CAPS))
        speed = inputs[:, -1].clamp(speeds[0], speeds[-1])
        above = torch.bucketize(speed, speeds).clamp(1, len(speeds) - 1)
        share = ((speed - speeds[above - 1]) / (speeds[above] - speeds[above - 1]))[:, None]
        gain = torch.lerp(gains[above - 1], gains[above], share[..., None])
        cap = torch.lerp(caps[above - 1, None], caps[above, None], share)
        # Far off centre the law steers as if nearer, so it returns at an angle that it can undo.
        seen = inputs[:, :-1].clone()
        middle = seen[:, ::6].mean(dim=1, keepdim=True)
        seen[:, ::6] -= middle - middle.clamp(-_LARGEST_OFFSET, _LARGEST_OFFSET)
        return (gain @ seen[..., None])[..., 0].clamp(-cap, cap)


def _input_units(vehicle: Vehicle) -> Floats:
    """Return a size for each input that is large for a healthy run."""
    top_speed, y_m = top_speed_for(vehicle), START_OFFSET * vehicle.half_wheelbase_m
    yaw_rad = SHARP_CURVATURE / 3
    spin = yaw_rad / (4 * TUNED_TICK_S) * 2 * vehicle.half_gauge_m / vehicle.wheel_radius_m
    wheelset = [
        y_m,
        yaw_rad,
        spin,
        y_m / (8 * TUNED_TICK_S),
        yaw_rad / (3 * TUNED_TICK_S),
        spin / (4 * TUNED_TICK_S),
    ]
    return np.array([*wheelset, *wheelset, top_speed])


def optimise_static_law(vehicle: Vehicle, rate_hz: float, on_progress: Callable[[float], None]) -> StaticLaw:
    """Work outwards from the usual speed, each gain starting from its neighbour and held near it."""
    gains = np.zeros((len(_SPEEDS), 2, 12))
    gains[_CRUISE] = np.kron(np.eye(2), [0.2, 0.1, 0, 0, 0, 0])
    order = [*range(_CRUISE, len(_SPEEDS)), *range(_CRUISE - 1, -1, -1)]
    for done, index in enumerate(order):
        on_progress(done / len(order))
        neighbour = gains[index + np.sign(_CRUISE - index)]
        gains[index] = _optimise(
            _Cost(vehicle, _SPEEDS[index], 1 / rate_hz), neighbour, first=index == _CRUISE
        )
    return StaticLaw(vehicle, gains, rate_hz)


def _optimise(cost: "_Cost", start: Floats, *, first: bool) -> Floats:
    def value_and_slope(step: Floats) -> tuple[float, Floats]:
        change = torch.tensor(step.reshape(start.shape) / 10, requires_grad=True)
        value = cost(torch.tensor(start) + change) + _SMOOTHING * (1 if first else 10) * change.square().sum()
        return value.item(), torch.autograd.grad(value, change)[0].numpy().ravel() / 10

    step = np.zeros(start.size)
    for first_step in (1e-2, 1e-3, 1e-4):  # a line search gives up where it meets instability
        options = {"maxiter": _ITERATIONS, "hess_inv0": first_step * np.eye(start.size)}
        step = minimize(value_and_slope, step, jac=True, method="BFGS", options=options).x
    return np.asarray(start + step.reshape(start.shape) / 10)


def _variants(vehicle: Vehicle) -> list[tuple[Vehicle, int]]:
    """Return the vehicles that one law must steer, each with its row of `_SLACK`."""

    def scaled(factor: float, *keys: str) -> Vehicle:
        return vehicle.replace(**{key: factor * getattr(vehicle, key) for key in keys})

    return [
        (vehicle, 0),
        (vehicle.delayed(), 1),
        (scaled(0.5, "f11_n", "f22_n"), 1),
        (scaled(1.5, "kx_n_per_m"), 2),
        (scaled(0.6, "kx_n_per_m"), 2),
        (scaled(0.5, "cx_n_s_per_m"), 2),
    ]


class _Cost:
    """The logarithm of a smooth maximum, over all cases, of each peak against its bound."""

    def __init__(self, vehicle: Vehicle, speed_share: float, tick_s: float) -> None:
        speed, length_m = speed_share * top_speed_for(vehicle), vehicle.half_wheelbase_m
        self._settled_at = round(UNSCORED_S / tick_s)
        ticks = max(self._settled_at + round(0.5 / tick_s), round(7 * length_m / (speed * tick_s)))
        self._to_si = torch.tensor(vehicle.torque_limit_nm / _input_units(vehicle)[:-1])
        limit_nm = vehicle.torque_limit_nm
        self._units = torch.tensor(
            [length_m, limit_nm, limit_nm * (tick_s / TUNED_TICK_S), 1.0]
        ).repeat_interleave(2)
        curvature = curvature_at(vehicle, speed)
        # At high speed there is less time to react to a curve. At low speed the offset decays more slowly.
        speed_ratio = speed_share / _SPEEDS[_CRUISE]
        fast, slow = max(speed_ratio, 1.0), max(1 / speed_ratio, 1.0) ** 0.7
        curve_bounds = _CURVE_BOUNDS * fast ** np.array([2.4, 1.2, 1.3, 0.5, 0.5, 0.5, 0.2, 0.2])
        settled_bounds = _SETTLED_BOUNDS * [slow * fast**2, slow**0.5, slow**0.5, slow**0.5, 1, 1, 1, 1]
        self._bounds = np.stack([curve_bounds, _START_BOUNDS, settled_bounds])
        self._noise_slack = torch.tensor(_SLACK[1] ** fast**1.5)
        self._cases = []
        for variant, slack in _variants(vehicle):
            loop = LinearLoop(variant, speed, tick_s, ticks)
            both = loop.curve_entry(curvature), loop.start_off_centre(START_OFFSET * length_m)
            on_state, on_inputs = [each.on_state for each in both], [each.on_inputs for each in both]
            stimuli = Stimuli(np.concatenate(on_state), np.concatenate(on_inputs))
            self._cases.append((loop, stimuli, torch.tensor(self._bounds * _SLACK[slack] ** fast**1.5)))
        self._noisy = LinearLoop(vehicle, speed, tick_s, self._settled_at // 2)
        self._impulses = self._noisy.noise_impulses()

    def ratios(self, gain: Tensor) -> Tensor:
        gain = gain * self._to_si
        noise = _NOISE_PEAK * self._noisy.respond(gain, self._impulses).square().sum((0, 1)).sqrt()
        # A brief peak seldom meets the worst of the noise; a long straight always does.
        noise = noise * noise.new_tensor([[0.7], [0.7], [1.2]])
        ratios: list[Tensor] = []
        for loop, stimuli, bounds in self._cases:
            curve, start = loop.respond(gain, stimuli).abs()
            parts = (curve, start, start[self._settled_at :])
            peaks = torch.stack([smooth_max(part, _PEAK_NORM) for part in parts])
            if not ratios:  # the configured vehicle, again with triple noise
                ratios.append((peaks + 3 * noise) / (bounds * self._noise_slack))
            ratios.append((peaks + noise) / bounds)
        return torch.stack(ratios) / self._units

    def __call__(self, gain: Tensor) -> Tensor:
        return smooth_max(self.ratios(gain).flatten(), _NORM).log()


def smooth_max(sizes: Tensor, norm: int) -> Tensor:
    largest = sizes.detach().amax(0) + 1e-30
    return largest * ((sizes / largest).clamp(min=1e-3) ** norm).sum(0) ** (1 / norm)
