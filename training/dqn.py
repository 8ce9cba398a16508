"""Deep Q-learning for a Gymnasium environment with discrete actions.

Stable-Baselines3's DQN has neither action masks nor double Q-learning. Here an environment may put an
`action_mask` in its info, which binds the choice, the exploration and the target's maximum alike.
"""

from collections import deque
from collections.abc import Iterator
from typing import Annotated, Any

import gymnasium
import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field

from railloop.models.settings import Settings
from railloop.training.dense import Layers, forward, random_layers
from railloop.training.network import Network
from railloop.training.replay import Replay

Values = NDArray[np.float32]
Mask = NDArray[np.bool_]


class DqnSettings(Settings):
    """The hyperparameters of deep Q-learning."""

    widths: list[Annotated[int, Field(ge=1, le=1024)]] = Field(
        [32, 32], min_length=1, max_length=8, description="hidden layers"
    )
    steps: int = Field(100_000, ge=1, le=10**8, description="actions taken in all")
    discount: float = Field(0.99, ge=0, le=1, description="gamma")
    return_steps: int = Field(1, ge=1, le=50, description="rewards summed before the network's estimate")
    double: bool = Field(True, description="the learning network picks the action that the target values")
    masked: bool = Field(True, description="obey the environment's action masks")
    target_rate: float = Field(0.01, gt=0, le=1, description="how far the target moves; 1 copies")
    target_every: int = Field(1, ge=1, description="updates between the target's moves")
    rate: float = Field(1e-3, gt=0, le=1, description="Adam's learning rate")
    anneal: bool = Field(True, description="the learning rate falls to zero over the steps")
    batch: int = Field(128, ge=1, le=2**16, description="transitions in an update")
    replay_size: int = Field(100_000, ge=100, le=10**7, description="transitions kept")
    updates_per_step: float = Field(1.0, gt=0, le=100, description="0.125 is one update in eight steps")
    first_exploration: float = Field(1.0, gt=0, le=1, description="epsilon at the start")
    last_exploration: float = Field(0.02, gt=0, le=1, description="epsilon once it has fallen")
    exploration_share: float = Field(0.2, gt=0, description="of the steps, over which it falls geometrically")
    exploration_odds: list[Annotated[float, Field(gt=0)]] | None = Field(
        None, description="of each action in an exploring move; equal by default"
    )

    def exploration(self, step: int) -> float:
        fallen = min(step / (self.exploration_share * self.steps), 1.0)
        return float(self.first_exploration * (self.last_exploration / self.first_exploration) ** fallen)


def best_action(layers: Layers, observation: Values, mask: Mask | bool = True) -> int:
    return int(np.where(mask, forward(layers, observation), -np.inf).argmax())


def learn(
    env: gymnasium.Env[Values, Any], settings: DqnSettings, seed: int, every: int
) -> Iterator[tuple[int, Layers]]:
    """Learn from random weights. Yield the step count and the network every so many steps, and at the end."""
    torch.set_num_threads(1)  # faster for networks this small, and the result cannot depend on the cores
    assert isinstance(env.action_space, gymnasium.spaces.Discrete)
    actions, random = int(env.action_space.n), np.random.default_rng(seed)
    odds, unmasked = np.array(settings.exploration_odds or np.ones(actions)), np.ones(actions, bool)
    observation, info = env.reset(seed=int(random.integers(2**63)))
    learner = _Learner(settings, len(observation), actions, random)
    for step in range(1, settings.steps + 1):
        mask = info.get("action_mask", unmasked) if settings.masked else unmasked
        if random.random() < settings.exploration(step):
            action = int(random.choice(actions, p=odds * mask / (odds @ mask)))
        else:
            action = best_action(learner.live_layers, observation, mask)
        later, reward, terminated, truncated, info = env.step(action)
        learner.unfinished.append((observation, action, float(reward)))
        later_mask = info.get("action_mask", unmasked) if settings.masked and not terminated else unmasked
        learner.remember(later, later_mask, terminated=terminated, truncated=truncated)
        observation, info = env.reset() if terminated or truncated else (later, info)
        learner.catch_up(step)
        if step % every == 0 or step == settings.steps:
            yield step, learner.network.layers()


class _Learner:
    def __init__(self, settings: DqnSettings, inputs: int, actions: int, random: np.random.Generator) -> None:
        layers = random_layers([inputs, *settings.widths], [*settings.widths, actions], None, random)
        self.network, self._target = Network(layers), Network(layers)
        # These share the network's memory: numpy picks one action several times faster than torch.
        self.live_layers: Layers = [
            (weights.detach().numpy(), bias.detach().numpy(), layer[2])
            for weights, bias, layer in zip(self.network.weights, self.network.biases, layers, strict=True)
        ]
        self.unfinished: deque[tuple[Values, int, float]] = deque()  # their returns are still being summed
        self._own: list[torch.Tensor] = [*self.network.parameters()]
        self._targets: list[torch.Tensor] = [*self._target.parameters()]
        self._optimiser = torch.optim.Adam(self._own, settings.rate, fused=True)
        self._replay = Replay(settings.replay_size, 0.0, 0.0, int(random.integers(2**63)))  # no priorities
        self._settings, self._parts = settings, [inputs, 1, 1, 1, inputs, actions]
        self._updates, self._updates_due = 0, 0.0

    def remember(self, later: Values, mask: Mask, *, terminated: bool, truncated: bool) -> None:
        """Store each transition whose return is now known."""
        unfinished, discount = self.unfinished, self._settings.discount
        while len(unfinished) >= (1 if terminated or truncated else self._settings.return_steps):
            earned = sum(reward * discount**age for age, (_, _, reward) in enumerate(unfinished))
            later_weight = 0.0 if terminated else discount ** len(unfinished)
            observation, action, _ = unfinished.popleft()
            parts = (observation, (action, earned, later_weight), later, np.where(mask, 0, -np.inf))
            self._replay.add(np.concatenate(parts, dtype=np.float32)[None], np.ones(1, np.float32))

    def catch_up(self, step: int) -> None:
        settings = self._settings
        if len(self._replay) >= min(settings.batch, settings.replay_size):
            self._updates_due += settings.updates_per_step
        if settings.anneal:
            self._optimiser.param_groups[0]["lr"] = settings.rate * (1 - (step - 1) / settings.steps)
        while self._updates + 1 <= self._updates_due:
            self._update()

    def _update(self) -> None:
        settings = self._settings
        batch = torch.from_numpy(self._replay.sample(settings.batch)[1])
        observations, actions, earned, later_weights, later, barred = batch.split(self._parts, dim=1)  # type: ignore[no-untyped-call]
        with torch.no_grad():
            values = self._target(later)
            best = ((self.network(later) if settings.double else values) + barred).argmax(1, keepdim=True)
            wanted = earned + later_weights * values.gather(1, best)
        self._optimiser.zero_grad()
        # Squared, as Huber's loss would play down a rare, large penalty.
        torch.nn.functional.mse_loss(self.network(observations).gather(1, actions.long()), wanted).backward()  # type: ignore[no-untyped-call]
        self._optimiser.step()
        self._updates += 1
        if self._updates % settings.target_every == 0:
            with torch.no_grad():
                torch._foreach_lerp_(self._targets, self._own, settings.target_rate)
