"""Designs the controller, checks that it is robust, and writes it."""

import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from railloop.hal.errors import InputError
from railloop.loops.steering.config import SteeringConfig
from railloop.models.kernel import Floats
from railloop.policies.graph import OPSET
from railloop.policies.steering.lqg import SPEED_HEADROOM, max_change
from railloop.policies.steering.lqg_model import top_speed_for
from railloop.policies.writer import IR_VERSION, write_policy
from railloop.sim_hal.steering.randomising import randomised
from railloop.training.steering.hinf.synthesis import Schedule, is_stable, synthesise

_MEASURED_INPUTS = [0, 1, 2, 6, 7, 8]
_INPUT_SCALES = np.array([*(1e-3, 1e-3, 0.1, 1.0, 1.0, 1.0) * 2, 1.0])
_CHECKS = 200


def design_hinf(config: SteeringConfig, out: Path, *, replace: bool = False) -> dict[str, object]:
    """Write a policy for the config's vehicle, course and speed limit. Return how it was made."""
    vehicle, started_s = config.vehicle, time.monotonic()
    top_m_per_s = max(config.limits.max_speed_m_per_s, top_speed_for(vehicle))
    try:
        with np.errstate(all="ignore"):
            schedule = synthesise(vehicle, SPEED_HEADROOM * top_m_per_s, config.tick_s, config.course)
        speeds = np.linspace(top_m_per_s / 20, top_m_per_s, _CHECKS)
        if not all(is_stable(schedule, vehicle, speed) for speed in speeds):
            raise ArithmeticError("a blend is unstable")
    except (ArithmeticError, np.linalg.LinAlgError) as error:
        raise InputError(
            f"vehicle: no stable hinf law exists for these values up to {top_m_per_s:.3g} m/s. "
            "Check their units, which are SI, and the speed limit."
        ) from error
    random = np.random.default_rng(0)
    stable = sum(is_stable(schedule, randomised(vehicle, random), speed) for speed in speeds)
    made_by: dict[str, object] = {
        "method": "hinf",
        "course": config.course,
        "top_speed_m_per_s": top_m_per_s,
        "largest_gain": round(max(schedule.gains), 2),
        "randomised_vehicles": _CHECKS,
        "stable_on": stable,
        "seconds": round(time.monotonic() - started_s, 1),
        **{name: version(name) for name in ("control", "slycot")},
    }
    write_policy(
        out,
        _network(schedule, vehicle.torque_limit_nm),
        input_scales=_INPUT_SCALES,
        output_scales=vehicle.torque_limit_nm,
        subject=config.subject,
        made_by=made_by,
        state_size=schedule.matrices.shape[1],
        replace=replace,
    )
    return made_by


def _network(schedule: Schedule, limit_nm: float) -> onnx.ModelProto:
    """The state is the last torques, then the controller's own. Torques are shares of the limit."""
    count, size, _ = schedule.matrices.shape
    signals = len(_INPUT_SCALES)
    given = np.diag([*_INPUT_SCALES, limit_nm, limit_nm, *np.ones(size - 2)])
    fed = [*range(signals + 2, signals + size), *_MEASURED_INPUTS, signals, signals + 1]
    matrices = schedule.matrices @ given[fed]
    matrices[:, :2] /= limit_nm
    knots = schedule.speeds_m_per_s
    # Each speed's share is a tent, which is the lower of a rising and a falling line.
    rising, falling = np.append(0.0, 1 / np.diff(knots)), np.append(-1 / np.diff(knots), 0.0)
    constants: dict[str, Floats | float] = {
        "laws": matrices.reshape(count * size, -1).T,
        "rising": np.outer(given[signals - 1], rising),
        "rising_from": 1 - rising * knots,
        "falling": np.outer(given[signals - 1], falling),
        "falling_from": 1 - falling * knots,
        "step": max_change(schedule.tick_s),
        "back_step": -max_change(schedule.tick_s),
        "limit": 1.0,
        "back_limit": -1.0,
    }
    indices = {
        "first_axis": [0],
        "by_speed": [count, size],
        "column": [count, 1],
        "last_at": [signals, signals + 1],
        "change_at": [0, 1],
        "state_at": list(range(2, size)),
    }
    node = helper.make_node
    nodes = [
        node("Gemm", ["inputs", "rising", "rising_from"], ["up"]),
        node("Gemm", ["inputs", "falling", "falling_from"], ["down"]),
        node("Min", ["up", "down"], ["tents"]),
        node("Relu", ["tents"], ["share_row"]),
        node("Reshape", ["share_row", "column"], ["shares"]),
        node("MatMul", ["inputs", "laws"], ["answer_row"]),
        node("Reshape", ["answer_row", "by_speed"], ["answers"]),
        node("Mul", ["answers", "shares"], ["weighted"]),
        node("ReduceSum", ["weighted", "first_axis"], ["blend"]),
        node("Gather", ["blend", "change_at"], ["wanted_change"], axis=1),
        node("Gather", ["blend", "state_at"], ["state"], axis=1),
        node("Gather", ["inputs", "last_at"], ["last"], axis=1),
        node("Clip", ["wanted_change", "back_step", "step"], ["change"]),
        node("Add", ["last", "change"], ["wanted"]),
        node("Clip", ["wanted", "back_limit", "limit"], ["torques"]),
        node("Concat", ["torques", "torques", "state"], ["outputs"], axis=1),
    ]
    tensors = [
        numpy_helper.from_array(np.array(value, np.float32), name) for name, value in constants.items()
    ]
    tensors += [numpy_helper.from_array(np.array(value, np.int64), name) for name, value in indices.items()]
    first = helper.make_tensor_value_info("inputs", onnx.TensorProto.FLOAT, [1, signals + size])
    last = helper.make_tensor_value_info("outputs", onnx.TensorProto.FLOAT, [1, 2 + size])
    return helper.make_model(
        helper.make_graph(nodes, "hinf", [first], [last], tensors),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="railloop",
    )
