"""A network that imitates the linear law, for Ape-X to start from."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from railloop.hal.errors import InputError
from railloop.loops.steering.config import SteeringConfig
from railloop.models.kernel import Floats
from railloop.policies.steering.lqg_model import top_speed_for
from railloop.runtime.loops.steering.observer import SPEED
from railloop.training.dense import Layers
from railloop.training.steering.learning.linear_law import optimise_linear_law
from railloop.training.steering.learning.network import MirroredNetwork, random_policy
from railloop.training.steering.learning.settings import Learning
from railloop.training.steering.learning.task import Task

_TEACHER_RUNS, _RUN_S, _NOISE = 100, 8.0, 0.03
_STEPS, _BATCH, _RATE = 30_000, 256, 3e-3
_MAX_TORQUE = 0.95  # a tanh never reaches the limit itself
_SPEED_MIDDLE, _SPEED_SPREAD = 0.6, 3.0


class _Law:
    def __init__(self, gains: dict[float, Floats], top_speed_m_per_s: float) -> None:
        self._speeds, self._gains = np.array(list(gains)) / top_speed_m_per_s, np.array(list(gains.values()))

    def __call__(self, features: Floats) -> Floats:
        shares = [np.interp(features[:, SPEED], self._speeds, one) for one in np.eye(len(self._speeds))]
        torques = (np.array(shares)[:, None] * (self._gains @ features.T)).sum(axis=0).T
        return np.asarray(np.clip(torques, -_MAX_TORQUE, _MAX_TORQUE))


def imitate_linear_law(
    configs: Sequence[SteeringConfig], learning: Learning, seed: int
) -> tuple[Layers, dict[str, Any]]:
    """Return the network, and what its policy file says of it."""
    if any(config.vehicle.size != "full" or config.simulation.datum != "centreline" for config in configs):
        raise InputError(
            "--from linear is for a full-size vehicle on the centreline datum. "
            "At 1:5, start from steering-scale or from a file made by `railloop train distil`."
        )
    started_s, random = time.monotonic(), np.random.default_rng(seed)
    law = _Law(optimise_linear_law(configs, seed), top_speed_for(configs[0].vehicle))
    visited = _visit(law, Task(configs, learning.model_copy(update={"memory": True})), random)
    start = random_policy(visited.shape[1], learning.actor_widths, True, random)
    layers = _fit(law, visited, MirroredNetwork(start), random)
    method = "imitation of a linear law, optimised on the simulated plant at each config's speed"
    return layers, {"method": method, "training_time_s": round(time.monotonic() - started_s)}


def _visit(law: _Law, task: Task, random: np.random.Generator) -> Floats:
    visited, ticks = [], round(_RUN_S / task.steering.configs[0].tick_s)
    for _ in range(_TEACHER_RUNS):
        features, _ = task.reset(seed=int(random.integers(2**32)))
        for noise in random.normal(0, _NOISE * random.random(), (ticks, 2)):
            visited.append(features)
            features, _, stopped, ended, _ = task.step(
                np.clip(law(features[None].astype(float))[0] + noise, -1, 1)
            )
            if stopped or ended:
                break
    return np.array(visited, float)


def _whitening(visited: Floats) -> tuple[Floats, Floats]:
    """The law's terms nearly cancel, and gradient descent resolves that only on uncorrelated inputs."""
    lateral = np.ix_(*[np.delete(np.arange(visited.shape[1]), SPEED)] * 2)
    sizes, axes = np.linalg.eigh((visited.T @ visited / len(visited))[lateral])
    matrix, offset = _SPEED_SPREAD * np.eye(visited.shape[1]), np.zeros(visited.shape[1])
    matrix[lateral], offset[SPEED] = axes / np.sqrt(sizes + 1e-4) / 3, -_SPEED_MIDDLE * _SPEED_SPREAD
    return matrix, offset


def _fit(law: _Law, visited: Floats, network: MirroredNetwork, random: np.random.Generator) -> Layers:
    matrix, offset = _whitening(visited)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)

    def drawn() -> Floats:
        return visited[random.integers(len(visited), size=_BATCH)]

    def tensor(values: Floats) -> Tensor:
        return torch.from_numpy(values.astype(np.float32))

    for step in range(_STEPS):
        optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / 100, 1.0) * (1 - step / _STEPS) ** 1.5
        # On the law's own runs, around them, and at the speeds between.
        near = drawn()
        features = near + 3 * random.uniform(-1, 1, (_BATCH, 1)) ** 5 * drawn()
        features[:, SPEED] = np.where(
            random.random(_BATCH) < 0.2, random.uniform(0, 1.1, _BATCH), near[:, SPEED]
        )
        actions = network(tensor(features @ matrix + offset)).tanh()
        optimiser.zero_grad()
        torch.nn.functional.smooth_l1_loss(actions, tensor(law(features)), beta=0.01).backward()  # type: ignore[no-untyped-call]
        network.mirror(gradients=True)
        optimiser.step()
    network.mirror()
    (weights, bias, activation), *rest = network.layers()
    return [((matrix @ weights).astype("f4"), (bias + offset @ weights).astype("f4"), activation), *rest]
