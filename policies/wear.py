"""Advisors, which say when to reprofile a wheel, and the paper's wear predictor.

Only the networks import onnxruntime, so that the other advisors start at once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from railloop.hal.errors import InputError
from railloop.models.wear import DIMENSIONS, STAGE_M, Floats, Margin

ADVISORS = ("margin", "dqn", "routine")
DEFAULT_ADVISOR = "margin"
INSPECTION_M = 50 * STAGE_M


@dataclass(frozen=True)
class Outlook:
    """What is known of a wheel before a stage. The arrays may hold many wheels, ahead of their last axis."""

    worn_m: Floats  # the loss so far, as last gauged plus what was expected since
    squares_m2: Floats  # for its variance: the sum of the squared increments expected since
    coming_m: Floats  # the expected increment of the coming stage
    inspected: bool = False  # `worn_m` has just been gauged


Advisor = Callable[[Outlook], NDArray[np.bool_]]  # true to reprofile before the coming stage


def make_advisor(name: str, room_m: Floats, margin: Margin, models: Path | None = None) -> Advisor:
    """`models` is a folder from `railloop train wear`. The DQN takes only the margin's rate tolerance."""
    if name == "margin":
        return lambda it: margin.is_due(room_m, it.worn_m + it.coming_m, it.squares_m2 + it.coming_m**2)
    if name == "routine":
        return lambda it: np.asarray(it.inspected & (it.worn_m > room_m).any(axis=-1))
    if name == "dqn":
        return _dqn(DQN.load(models), room_m / (1 + margin.rate_tolerance))
    raise InputError(f"There is no advisor {name!r}. Use one of: {', '.join(ADVISORS)}.")


@dataclass(frozen=True)
class WearNetwork:
    """Describes one of the wear networks' files, and loads it."""

    task: str
    file_name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def load(self, models: Path | None = None) -> Callable[[ArrayLike], Floats]:
        from railloop.policies.monitor_network import MonitorNetwork
        from railloop.policies.naming import SHIPPED_MONITORS

        path = (models or SHIPPED_MONITORS / "wear") / self.file_name
        return MonitorNetwork(path, self.task, self.inputs, self.outputs)


PREDICTOR = WearNetwork(
    "wear predictor",
    "predictor.onnx",
    ("curved", "curvature_per_m", "mass_kg", "distance_m", "haulage_kg_m"),
    tuple(f"{dimension}_loss_m" for dimension in DIMENSIONS),
)
DQN = WearNetwork(
    "reprofiling advisor",
    "advisor.onnx",
    tuple(f"{rank}_share_{when}" for when in ("now", "after") for rank in ("least", "middle", "most")),
    ("keep_value", "reprofile_value"),
)


def predictor_inputs(mass_kg: ArrayLike, curvature_per_m: ArrayLike, distance_m: ArrayLike) -> Floats:
    """For a wheel that has run `distance_m` from new on this one duty."""
    curvature = np.abs(curvature_per_m)
    haulage_kg_m = np.multiply(mass_kg, distance_m, dtype=np.float64)
    parts = (curvature > 0, curvature, mass_kg, distance_m, haulage_kg_m)
    return np.stack(np.broadcast_arrays(*parts), axis=-1)


def dqn_inputs(worn_m: Floats, coming_m: Floats, room_m: Floats) -> Floats:
    """Return the used shares of the wear allowance, sorted so that the order of dimensions is irrelevant."""
    return np.concatenate([np.sort(worn_m / room_m), np.sort((worn_m + coming_m) / room_m)], axis=-1)


def _dqn(network: Callable[[ArrayLike], Floats], room_m: Floats) -> Advisor:
    def is_due(outlook: Outlook) -> NDArray[np.bool_]:
        shares = dqn_inputs(outlook.worn_m, outlook.coming_m, room_m)
        # The network has little training beyond the limits, so there reprofiling is always due.
        return np.asarray((network(shares).argmax(axis=-1) == 1) | (shares[..., -1] > 1))

    return is_due
