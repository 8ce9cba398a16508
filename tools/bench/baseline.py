"""The controller that a user would write: four quartic peaks in numpy, then onnxruntime."""

import json
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnxruntime

from railloop.hal.samples import Points
from railloop.models.vehicle import Vehicle

Frame = tuple[Sequence[tuple[Points, Points]], Sequence[float]]  # four scans and four wheel angles

_HEAD_DEPTH_M = 3e-3


class PlainNetwork:
    def __init__(self, policy_file: bytes | None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the faster setting for a network this small
        self._session = onnxruntime.InferenceSession(policy_file, options, providers=["CPUExecutionProvider"])
        contract = json.loads(self._session.get_modelmeta().custom_metadata_map["railloop.contract"])
        self._input_name = self._session.get_inputs()[0].name
        self._input_scales, self._output_scales = (
            np.array([signal["scale"] for signal in contract[side]]) for side in ("inputs", "outputs")
        )

    def __call__(self, inputs: Any) -> Any:
        feed = {self._input_name: (inputs / self._input_scales).astype(np.float32)[None]}
        return self._session.run(None, feed)[0][0] * self._output_scales


class PlainController:
    def __init__(self, policy_file: bytes | None, vehicle: Vehicle, tick_s: float) -> None:
        self._network, self._vehicle, self._tick_s = PlainNetwork(policy_file), vehicle, tick_s
        self._angles, self._pose = np.zeros(4), np.zeros((2, 3))

    def step(self, frame: Frame) -> Any:
        vehicle, (scans, angles_rad) = self._vehicle, frame
        lead, trail = np.array([_peak_m(*scan) for scan in scans]).reshape(2, 2).T
        angles = np.array(angles_rad)
        speeds = (angles - self._angles) / self._tick_s
        spin = (speeds[::2] - speeds[1::2]) / 2
        pose = np.array([-(lead + trail) / 2, -(lead - trail) / vehicle.profiler_spacing_m, spin]).T
        inputs = np.append(
            np.hstack([pose, (pose - self._pose) / self._tick_s]), speeds.mean() * vehicle.wheel_radius_m
        )
        self._angles, self._pose = angles, pose
        return np.clip(self._network(inputs), -vehicle.torque_limit_nm, vehicle.torque_limit_nm)


def _peak_m(x_m: Points, z_m: Points) -> float:
    on_head = z_m > -_HEAD_DEPTH_M
    x_mm = x_m[on_head] * np.float64(1e3)
    quartic = np.polyfit(x_mm, z_m[on_head], 4)
    turns_mm = np.roots(np.polyder(quartic)).real
    return float(turns_mm[np.argmax(np.polyval(quartic, turns_mm))]) / 1e3


def freshly_written(frame: Frame) -> Frame:
    """The copy is in the cache, as the simulator's scans are."""
    return [(x_m, z_m.copy()) for x_m, z_m in frame[0]], frame[1]


def paced_us(
    step: Callable[[Any], Any], frames: Sequence[Any], tick_s: float, sense: Callable[[Any], Any] = list
) -> tuple[list[float], list[float]]:
    """Return each tick's latency and wake error, with a plain sleep to absolute deadlines."""
    latencies_us, wake_errors_us = [], []
    deadline_s = time.monotonic()
    for recorded in frames:
        deadline_s += tick_s
        while deadline_s < time.monotonic():  # a missed tick is skipped, as railloop skips it
            deadline_s += tick_s
        time.sleep(max(0.0, deadline_s - time.monotonic()))
        wake_errors_us.append((time.monotonic() - deadline_s) * 1e6)
        frame = sense(recorded)
        sensed_s = time.monotonic()
        step(frame)
        latencies_us.append((time.monotonic() - sensed_s) * 1e6)
    return latencies_us, wake_errors_us


def hot_us(controller: PlainController, frames: Sequence[Frame]) -> float:
    started_s = time.monotonic()
    for frame in frames:
        controller.step(frame)
    return (time.monotonic() - started_s) / len(frames) * 1e6
