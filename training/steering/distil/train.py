"""Makes a steering network: optimise a static law, imitate it, and prove the result in closed loop."""

import platform
import tempfile
import time
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from railloop.hal.errors import InputError
from railloop.models.kernel import Floats
from railloop.models.steering.track import Section, Track
from railloop.models.vehicle import Vehicle
from railloop.policies.loading import load_policy
from railloop.policies.policy import Policy
from railloop.policies.signals import STEERING
from railloop.policies.steering.lqg_model import curvature_at, top_speed_for
from railloop.policies.writer import dense_model, write_policy
from railloop.training.steering.distil.mirror_network import MirrorNetwork
from railloop.training.steering.distil.static_law import START_OFFSET, StaticLaw, optimise_static_law
from railloop.training.steering.trials import Trial, drive

DEFAULT_STEPS = 30_000
_BATCH = 256
_LEARNING_RATE = 2e-3
_SPARSITY = 0.01  # the native engine skips neurons that are off
_TEACHER_RUNS = 100
_CHECK_SPEEDS = (0.1, 1 / 3, 2 / 3, 1.0)  # of the top speed
_CHECK_OFFSET = 0.2  # of the flange clearance
_LIMITING_RULES = {"torque_limit", "torque_rate", "slip_guard"}  # these neither stop nor hand over


def distil_steering(
    vehicle: Vehicle,
    out: Path,
    *,
    seed: int,
    rate_hz: float = STEERING.rate_hz,
    steps: int = DEFAULT_STEPS,
    replace: bool = False,
    on_progress: Callable[[str, float], None] = lambda stage, share: None,
) -> dict[str, Any]:
    """Write a policy file and return its `made_by`. `on_progress` gets a stage and its share done.

    Raises InputError, and writes nothing, if the law or the network does not steer the vehicle.
    """
    _require_usable(out, seed, steps, replace)
    started_s, device = time.monotonic(), torch.device("cuda" if torch.cuda.is_available() else "cpu")
    law = optimise_static_law(vehicle, rate_hz, lambda share: on_progress("optimising the static law", share))
    _check(law, vehicle, "vehicle: no static law was found for it", "Check its values, or use lqg.")
    random = np.random.default_rng(seed)
    visited = [drive(law, _random_trial(vehicle, random), seed + run).inputs for run in range(_TEACHER_RUNS)]
    seen = np.concatenate(visited)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        states = torch.tensor(
            seen[np.isfinite(seen).all(axis=1)] / law.input_units, dtype=torch.float32, device=device
        )
        network = _imitate(law, states, steps, lambda share: on_progress("fitting the network", share))

    on_progress("checking in closed loop", 0.0)
    made_by = {
        "method": "distilled from a speed-scheduled static law, in simulation; no reinforcement learning",
        "command": f"railloop train distil --seed {seed}",
        "seed": seed,
        "steps": steps,
        "vehicle_changes": {
            key: value for key, value in vehicle if value != getattr(Vehicle(size=vehicle.size), key)
        },
        "made_at": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "training_time_s": round(time.monotonic() - started_s),
        "hardware": _hardware(device),
        "torch": str(torch.__version__),
    }

    def write(path: Path) -> None:
        write_policy(
            path,
            dense_model(network.layers()),
            signals=law.signals,
            input_scales=law.input_units,
            output_scales=vehicle.torque_limit_nm,
            vehicle=vehicle,
            made_by=made_by,
            replace=replace,
        )

    with tempfile.TemporaryDirectory() as folder:
        write(draft := Path(folder, "draft.onnx"))
        made_by["checked_max_y_mm"] = _check(
            load_policy(draft), vehicle, f"{out} was not written", f"Train for more than {steps} steps."
        )
    write(out)
    on_progress("checking in closed loop", 1.0)
    return made_by


def _require_usable(out: Path, seed: int, steps: int, replace: bool) -> None:
    """Refuse now what would otherwise fail after minutes of work."""
    if steps < 1 or not 0 <= seed < 2**63:
        raise InputError(
            f"steps is {steps} and seed is {seed}. Give 1 step or more, and a seed in 0..2^63-1."
        )
    if out.is_dir() or (out.exists() and not replace):
        raise InputError(f"{out} exists. Choose another name, or remove it first.")
    try:
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Choose another folder.") from error


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} CPU, threads: {torch.get_num_threads()}"


def _trial(vehicle: Vehicle, speed_share: float, curves: Floats, offset_m: float) -> Trial:
    """A straight, then a curve for each of `curves`, which multiply the design curvature."""
    speed = speed_share * top_speed_for(vehicle)
    length_m = 3 * vehicle.half_wheelbase_m + speed
    ramp_m = length_m / 2 if speed_share > 2 / 3 or vehicle.size == "full" else 0.0
    sections = [Section(length_m=2 * length_m)] + [
        Section(
            length_m=length_m,
            radius_m=max(1 / abs(curve * curvature_at(vehicle, speed)), 1.0),
            turn="right" if curve > 0 else "left",
            transition_m=ramp_m * (place > 0),
        )
        for place, curve in enumerate(curves)
    ]
    return Trial(vehicle, speed, Track(sections=sections), start_offset_m=offset_m)


def _random_trial(vehicle: Vehicle, random: np.random.Generator) -> Trial:
    curves = random.uniform(0.1, 1.4, 2) * random.choice([-1, 1], 2)
    offset_m = random.normal(0.0, 2 * START_OFFSET * vehicle.half_wheelbase_m)
    return _trial(vehicle, random.uniform(0.05, 1.1), curves, offset_m)


def _check(policy: Policy, vehicle: Vehicle, subject: str, remedy: str) -> float:
    """Return the largest scored offset of either wheelset in mm, through an S-curve at each speed."""
    worst_mm = 0.0
    for share in _CHECK_SPEEDS:
        trial = _trial(vehicle, share, np.array([0.8, -0.8]), 1e-3)
        outcome = drive(policy, trial, seed=0)
        score = outcome.metrics
        y_mm = max(score["max_y_mm"] or np.inf, score["rear_max_y_mm"] or np.inf)
        if score["flange_contacts"] or y_mm > 1e3 * _CHECK_OFFSET * vehicle.flange_clearance_m:
            raise InputError(
                f"{subject}: at {trial.speed_m_per_s:.3g} m/s a wheelset strays by over "
                f"{_CHECK_OFFSET:.0%} of the flange clearance. {remedy}"
            )
        if rules := outcome.overrides - _LIMITING_RULES:
            raise InputError(
                f"{subject}: at {trial.speed_m_per_s:.3g} m/s it trips the rule {min(rules)}. {remedy}"
            )
        worst_mm = max(worst_mm, y_mm)
    return round(worst_mm, 3)


def _samples(visited: Tensor) -> tuple[Tensor, Tensor]:
    """Return inputs on, near and far from the teacher's runs, and how much an error matters at each."""

    def uniform(low: float, high: float) -> Tensor:
        return visited.new_empty(_BATCH, 1).uniform_(low, high)

    inputs = visited[torch.randint(len(visited), (_BATCH,), device=visited.device)]
    spread = 10 ** (-1.7 + 3.2 * uniform(0, 1) ** 2)
    # Some inputs stray while others stay, as when one offset is large and all else is calm.
    lateral = inputs[:, :-1]
    lateral = lateral + spread * torch.randn_like(lateral) * torch.rand_like(lateral) ** 2
    lateral[:, ::6] += uniform(-12, 12) * (uniform(0, 1) < 0.1)
    speed = torch.where(uniform(0, 1) < 0.3, uniform(-0.15, 1.4), inputs[:, -1:])
    return torch.hstack([lateral, speed]), 1 / (0.3 + lateral.norm(dim=1) / 3)


def _imitate(law: StaticLaw, visited: Tensor, steps: int, report: Callable[[float], None]) -> MirrorNetwork:
    network = MirrorNetwork(len(STEERING.inputs) - 1, len(STEERING.outputs)).to(visited.device)
    optimiser = torch.optim.Adam(network.parameters(), _LEARNING_RATE, fused=True)
    for step in range(steps):
        if step % 100 == 0:
            report(step / steps)
        warm_up = min((step + 1) / 100, 1.0)
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * warm_up * (1 - step / steps) ** 1.5
        inputs, weight = _samples(visited)
        outputs, activation = network(inputs)
        error = torch.nn.functional.smooth_l1_loss(outputs, law.torques(inputs), reduction="none", beta=0.01)
        optimiser.zero_grad()
        (weight * (error.sum(dim=1) + _SPARSITY * activation)).mean().backward()
        optimiser.step()
    return network
