"""The paper's comparisons, from Stable-Baselines3 with its own defaults, on the same task and score."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3 import DDPG, PPO, TD3
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from torch import nn

from railloop.loops.steering.config import SteeringConfig
from railloop.training.dense import Layers
from railloop.training.steering.learning.record import Record
from railloop.training.steering.learning.settings import Learning
from railloop.training.steering.learning.task import Task, evaluate

_EVALUATIONS = 20
_INSIDE_LIMIT = 1 - 1e-4  # rounding must not take a clipped action past it


def train_baseline(
    algorithm: str, configs: Sequence[SteeringConfig], learning: Learning, record: Record, seed: int
) -> None:
    shape = {"pi": learning.actor_widths, "vf" if algorithm == "ppo" else "qf": learning.critic_widths}
    network = {"net_arch": shape, "activation_fn": nn.ReLU}
    shared: dict[str, Any] = {"gamma": learning.discount, "seed": seed, "device": "cpu"}
    task = Task(configs, learning)
    model: Any
    if algorithm == "ppo":
        spread = {"log_std_init": float(np.log(learning.noise))}
        model = PPO("MlpPolicy", task, policy_kwargs=network | spread, **shared)
    else:
        kick = learning.noise * (1 - (1 - learning.noise_pull) ** 2) ** 0.5
        noise = OrnsteinUhlenbeckActionNoise(np.zeros(2), np.full(2, kick), learning.noise_pull, dt=1)
        kind = TD3 if algorithm == "td3" else DDPG
        model = kind("MlpPolicy", task, action_noise=noise, policy_kwargs=network, **shared)
    record.set_clock(0.0)
    model.learn(2**62, _Watcher(configs, learning, record))


def _layers(model: Any) -> Layers:
    policy = model.policy
    is_ppo = isinstance(model, PPO)
    modules = [*policy.mlp_extractor.policy_net, policy.action_net] if is_ppo else policy.actor.mu
    *hidden, last = (
        (module.weight.numpy(force=True).T.copy(), module.bias.numpy(force=True).copy(), "relu")
        for module in modules
        if isinstance(module, nn.Linear)
    )
    if not is_ppo:
        return [*hidden, (*last[:2], "tanh")]
    # PPO clips its action, and clip(x) = relu(x + 1) - relu(x - 1) - 1.
    shifted = np.tile(last[0], 2), np.concatenate([last[1] + 1, last[1] - 1]), "relu"
    unit = _INSIDE_LIMIT * np.eye(2, dtype=np.float32)
    return [*hidden, shifted, (np.vstack([unit, -unit]), -unit.sum(axis=0), None)]


class _Watcher(BaseCallback):
    def __init__(self, configs: Sequence[SteeringConfig], learning: Learning, record: Record) -> None:
        super().__init__()
        self._configs, self._learning, self._record = configs, learning, record

    def _on_step(self) -> bool:
        record, info = self._record, self.locals["infos"][0]
        record.counts["steps"], record.counts["updates"] = self.num_timesteps, self.model._n_updates
        record.counts["episodes"] += "stop" in info
        record.counts["completed_episodes"] += info.get("stop", "running") is None
        spent = record.budget_share >= 1
        if spent or record.budget_share * _EVALUATIONS >= len(record.curve):
            moment, policy = record.now(), _layers(self.model)
            record.add(moment, evaluate(self._configs, self._learning, policy), policy)
            record.set_clock(moment["time_s"])  # Ape-X evaluates beside its learner, so this is not charged
        if self.num_timesteps % 100 == 0:
            record.on_progress(record)
        return not spent
