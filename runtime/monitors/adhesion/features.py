"""What the adhesion classifier sees of a window. Training, the monitor and the offline command share it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from railloop.models.kernel import Floats
from railloop.models.steering.adhesion import PROBE_TICKS

RADIUS_M = 0.086  # of the vehicle that is trained on
WHEEL_LOAD_N = 257.0
MIN_SPEED_M_PER_S = 0.8
MIN_PUSH = 0.01  # of the wheel load; the probe's smallest amplitude is 1.5 times this
_FAINT_PUSH = 0.03
_FAINT_CREEP = 7e-4  # with less of both, the encoders' errors can look like another level
_MIN_TWIST_RAD = 5e-5
_CREEP_UNIT = 1e-3
_HARMONICS = np.array([2, 3, 4, 5, 7])
_RANKS = (0, 4, 9, 15, 22, 40, 47, 53, 58, 62)
_BAND_EDGES = (1, 2, 3, 4, 6, 8, 11, 15, 20, 26, 31, 35, 38, 41, 45)
_VEHICLE_NAMES = (
    "log_speed",
    "log_compliance",
    "log_push",
    "lag",
    *(
        f"{signal}_{part}_{order}"
        for signal in ("creep", "asinh_creep", "push")
        for part in ("cos", "sin")
        for order in _HARMONICS
    ),
    *(f"{signal}_rank_{rank}" for signal in ("asinh_creep", "push") for rank in _RANKS),
)
_AXLE_NAMES = (
    *(f"twist_{name}_mrad" for name in ("mean", "least", "lower_quartile", "upper_quartile", "most")),
    *(f"log_deviation_of_difference_{order}" for order in range(3)),
    *(f"log_power_from_bin_{edge}" for edge in _BAND_EDGES),
)


def _vehicle_features(windows: Floats) -> Floats:
    """No feature depends on the probe's phase at the window's start, so a file need not give it."""
    front, rear, push = windows.transpose(2, 0, 1)
    speed = (front + rear).mean(axis=1, keepdims=True) / 2
    creep = (front - rear) / (2 * speed)
    # The median removes unequal radii, and the drives' unequal drag.
    creep = creep - np.median(creep, axis=1, keepdims=True)
    push = push - np.median(push, axis=1, keepdims=True)
    asinh_creep = np.arcsinh(creep / _CREEP_UNIT)
    creep_waves, asinh_waves, push_waves = np.fft.rfft([creep, asinh_creep, push]) * 2 / PROBE_TICKS
    compliance = creep_waves[:, 1:2] / push_waves[:, 1:2]
    shapes = [_shape(waves) for waves in (creep_waves, asinh_waves, push_waves)]
    lag = np.angle(compliance)
    sizes = np.log(np.hstack([speed, abs(compliance), abs(push_waves[:, 1:2])]))
    return np.hstack([sizes, lag, *shapes, np.sort(asinh_creep)[:, _RANKS], np.sort(push)[:, _RANKS]])


def _shape(waves: Floats) -> Floats:
    """Each harmonic's size and phase against the fundamental's."""
    first = waves[:, 1:2]
    relative = waves[:, _HARMONICS] / abs(first) * np.exp(-1j * _HARMONICS * np.angle(first))
    return np.hstack([relative.real, relative.imag])


def _axle_features(windows: Floats) -> Floats:
    twist_mrad = 1e3 * windows[..., 0]
    mean = twist_mrad.mean(axis=1, keepdims=True)
    power = abs(np.fft.rfft((twist_mrad - mean) * np.hanning(twist_mrad.shape[1]))) ** 2
    steps = [np.diff(twist_mrad, order).std(axis=1, keepdims=True) for order in range(3)]
    spreads = np.hstack([*steps, np.add.reduceat(power, _BAND_EDGES, axis=1)])
    return np.hstack([mean, np.quantile(twist_mrad, (0, 0.25, 0.75, 1), axis=1).T, np.log(spreads)])


class FeatureSet(NamedTuple):
    """The window and the features of one plant's classifier."""

    task: str
    names: tuple[str, ...]  # a network's file states them, so a feature that changes needs a new name
    samples: int
    sample_s: float
    features: Callable[[Floats], Floats]  # of [window, sample, channel]


# The vehicle's channels are the front and rear wheels' rim speeds, and the push: the probe's force over the
# wheel load. The axle's one channel is its twist in rad.
INPUTS = {
    "vehicle": FeatureSet(
        "adhesion classifier for the vehicle", _VEHICLE_NAMES, PROBE_TICKS, 0.01, _vehicle_features
    ),
    "axle": FeatureSet("adhesion classifier for the axle", _AXLE_NAMES, 100, 0.0063, _axle_features),
}


def unusable_reasons(plant: str, windows: Floats) -> list[str]:
    """Return for each window why it cannot show the level, or an empty string if it can."""
    checks = {"samples are missing": ~np.isfinite(windows).all(axis=(1, 2))}
    if plant == "axle":
        checks["too little excitation"] = abs(windows.mean(axis=(1, 2))) < _MIN_TWIST_RAD
    else:
        front, rear, push = np.fft.rfft(windows, axis=1)[:, 1].T * 2 / PROBE_TICKS
        speed = windows[..., :2].mean(axis=(1, 2))
        faint = (abs(push) < _FAINT_PUSH) & (abs(front - rear) / 2 < _FAINT_CREEP * speed)
        checks["too little speed"] = speed < MIN_SPEED_M_PER_S
        checks["too little excitation"] = faint | (abs(push) < MIN_PUSH)
    return list(map(str, np.select(list(checks.values()), list(checks), "")))


def probe_channels(speeds_rad_per_s: Floats, torques_nm: Floats, radius_m: float, load_n: float) -> Floats:
    """From `[sample, wheel]`, front wheels first, one or two to an axle. Their mean cancels the steering."""
    by_axle = (len(torques_nm), 2, torques_nm.shape[1] // 2)
    spins = speeds_rad_per_s.reshape(by_axle).mean(axis=2)
    torques = torques_nm.reshape(by_axle).mean(axis=2)
    return np.column_stack([radius_m * spins, (torques[:, 0] - torques[:, 1]) / (2 * radius_m * load_n)])


def cut_windows(samples: Floats, length: int) -> Floats:
    return samples[: len(samples) // length * length].reshape(-1, length, samples.shape[1])
