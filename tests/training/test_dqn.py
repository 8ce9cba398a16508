import numpy as np
import pytest

pytestmark = pytest.mark.system

DISCOUNT = 0.8
CELLS = 4


def corridor(time_limit=50):
    """Action 0 walks on, and leaving the last cell earns 1. Action 1 quits for 0.58.
    Action 2 would earn 5, and is permitted only in the first cell, which no move leads to."""
    import gymnasium

    class Corridor(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 1, (CELLS + 1,))
        action_space = gymnasium.spaces.Discrete(3)

        def __init__(self):
            self.taken = []

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.cell = int(self.np_random.integers(CELLS))
            return self.observe()

        def observe(self):
            mask = np.array([True, True, self.cell == 0])
            return np.eye(CELLS + 1, dtype=np.float32)[self.cell], {"action_mask": mask}

        def step(self, action):
            assert action < 2 or self.cell == 0
            self.taken.append(action)
            self.cell += 1
            observation, info = self.observe()
            reward = [float(self.cell == CELLS), 0.58, 5.0][action]
            return observation, reward, action > 0 or self.cell == CELLS, False, info

    return gymnasium.wrappers.TimeLimit(Corridor(), time_limit)


def learned(env, seed=0, **changes):
    from railloop.training.dense import forward
    from railloop.training.dqn import DqnSettings, learn

    usual = {
        "steps": 600,
        "discount": DISCOUNT,
        "rate": 0.02,
        "target_rate": 0.1,
        "batch": 32,
        "widths": [32],
    }
    *_, (_, layers) = learn(env, DqnSettings(**usual | changes), seed, every=100)
    return forward(layers, np.eye(CELLS + 1, dtype=np.float32)[:CELLS])


@pytest.mark.parametrize(
    ("time_limit", "changes"),
    [
        (50, {}),
        (50, {"double": False, "target_rate": 1.0, "target_every": 20, "updates_per_step": 0.5}),
        (1, {}),  # an episode that is cut short is still worth what would have followed
    ],
)
def test_it_learns_the_exact_values_of_the_permitted_actions(time_limit, changes):
    values = learned(corridor(time_limit), last_exploration=0.5, **changes)
    assert values[:, 0] == pytest.approx(DISCOUNT ** np.arange(CELLS)[::-1], abs=0.01)
    assert values[:, 1] == pytest.approx(0.58, abs=0.01)
    assert values[0, 2] == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize("return_steps", [2, 4])
def test_a_reward_reaches_back_as_many_steps_as_the_return_has(return_steps):
    walking = {"last_exploration": 1.0, "exploration_odds": [1.0, 1e-9, 1e-9]}
    values = learned(corridor(), return_steps=return_steps, target_every=10**6, **walking)
    reached = np.arange(CELLS)[::-1] < return_steps
    assert values[:, 0] == pytest.approx(reached * DISCOUNT ** np.arange(CELLS)[::-1], abs=0.05)


def test_exploring_moves_follow_the_odds():
    env = corridor()
    learned(env, last_exploration=1.0, exploration_odds=[0.9, 0.1, 1e-9], steps=2000, updates_per_step=1e-3)
    assert np.mean(env.unwrapped.taken) == pytest.approx(0.1, abs=0.02)


def test_one_seed_gives_one_network():
    first, again, other = (learned(corridor(), seed, steps=80) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)
