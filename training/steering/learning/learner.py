"""Algorithm 2: DDPG updates from the prioritised replay, on a GPU if torch finds one."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from railloop.runtime.loops.steering.observer import SPEED
from railloop.training.dense import Layers, random_layers
from railloop.training.replay import Replay
from railloop.training.steering.learning.actor import Rollout
from railloop.training.steering.learning.network import MirroredNetwork
from railloop.training.steering.learning.settings import Learning

_LAST_RATE_SHARE = 0.05
_SATURATION_FROM, _SATURATION_COST = 1.5, 0.01  # a saturated tanh passes no gradient back


class Learner:
    """The policy and the critic, with their targets and the replay buffer."""

    def __init__(self, learning: Learning, policy: Layers, view_size: int, seed: int) -> None:
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.replay = Replay(learning.replay_size, learning.priority_exponent, learning.weight_exponent, seed)
        self.updates = 0
        inputs, split = [view_size, *learning.critic_widths], learning.action_layer
        inputs[split] += 2
        critic = random_layers(inputs, [*learning.critic_widths, 1], None, np.random.default_rng(seed))
        policies = [MirroredNetwork(policy).to(self.device) for _ in range(3)]
        self.policy, self._target_policy, self._start = policies
        self.critic, self._target_critic = (MirroredNetwork(critic, split).to(self.device) for _ in range(2))
        self._own: list[Tensor] = [*self.policy.parameters(), *self.critic.parameters()]
        self._targets: list[Tensor] = [*self._target_policy.parameters(), *self._target_critic.parameters()]
        self._policy_steps = torch.optim.Adam(self.policy.parameters(), fused=True)
        self._critic_steps = torch.optim.Adam(self.critic.parameters(), fused=True)
        self._learning, self._features = learning, len(policy[0][0])
        self._parts = [view_size, 2, 1, 1, view_size]
        # Half of each batch is shown to the critic as its mirror image.
        signs = np.concatenate([np.full(size, -1 if size > 1 else 1) for size in self._parts])
        signs[[SPEED, SPEED - view_size]] = 1
        flipped = (np.arange(learning.batch)[:, None] % 2 == 1) & learning.mirror
        self._signs = np.where(flipped, signs, 1).astype(np.float32)

    def remember(self, harvest: Rollout) -> None:
        self.replay.add(np.column_stack(harvest.transitions), harvest.errors)

    def update(self, budget_share: float) -> None:
        learning = self._learning
        places, rows, importance = self.replay.sample(learning.batch)
        batch = torch.from_numpy(rows * self._signs).to(self.device)
        weights = torch.from_numpy(importance[:, None]).to(self.device)
        views, actions, returns, discounts, later = batch.split(self._parts, dim=1)  # type: ignore[no-untyped-call]
        rate_share = max(1 - budget_share, _LAST_RATE_SHARE) if learning.anneal else 1.0
        with torch.no_grad():
            later_actions = self._target_policy(later[:, : self._features]).tanh()
            wanted = returns + discounts * self._target_critic(later, later_actions)
        errors = wanted - self.critic(views, actions)  # Eq. 18
        self._critic_steps.zero_grad()
        (weights * errors.square()).mean().backward()  # Eq. 21
        _step(self._critic_steps, rate_share * learning.critic_rate)
        if self.updates >= learning.critic_lead:
            self._improve_policy(views, weights)
            _step(self._policy_steps, rate_share * learning.actor_rate)
        with torch.no_grad():
            torch._foreach_lerp_(self._targets, self._own, learning.target_rate)  # Eq. 15
        self.replay.reprioritise(places, errors.numpy(force=True)[:, 0])
        self.updates += 1

    def _improve_policy(self, views: Tensor, weights: Tensor) -> None:
        features = views[:, : self._features]
        sums = self.policy(features)
        actions = sums.tanh()
        loss = (
            _SATURATION_COST * (sums.abs() - _SATURATION_FROM).relu().square()
            - self.critic(views, actions) / 2
        )
        if self._learning.anchor:
            with torch.no_grad():
                first = self._start(features).tanh()
            loss = loss + self._learning.anchor * (actions - first).square()
        self._policy_steps.zero_grad()
        (weights * loss).sum(dim=1).mean().backward(inputs=list(self.policy.parameters()))  # Eq. 22
        if self._learning.mirror:
            self.policy.mirror(gradients=True)

    def snapshot(self) -> dict[str, Any]:
        """Everything but the replay, which the actors refill in seconds."""
        return {"updates": self.updates, "parts": [part.state_dict() for part in self._stateful()]}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.updates = snapshot["updates"]
        for part, state in zip(self._stateful(), snapshot["parts"], strict=True):
            part.load_state_dict(state)

    def _stateful(self) -> list[Any]:
        networks = [self.policy, self._target_policy, self._start, self.critic, self._target_critic]
        return [*networks, self._policy_steps, self._critic_steps]


def _step(optimiser: torch.optim.Optimizer, rate: float) -> None:
    optimiser.param_groups[0]["lr"] = rate
    optimiser.step()
