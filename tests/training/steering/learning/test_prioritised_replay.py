import numpy as np
import pytest

from railloop.training.replay import Replay


def numbered(first, last):
    return np.arange(first, last, dtype=np.float32)[:, None]


def test_draws_and_weights_follow_equations_19_and_20():
    replay, errors = Replay(5, 0.8, 0.3, seed=0), np.float32([1, -2, 4, 8, 0.5])
    replay.add(numbered(0, 5), errors)
    places, rows, weights = replay.sample(20_000)
    chances = np.abs(errors) ** 0.8 / np.sum(np.abs(errors) ** 0.8)
    assert np.bincount(places) / 20_000 == pytest.approx(chances, abs=1e-3)
    assert np.array_equal(rows[:, 0], places)
    wanted = (1 / (5 * chances[places])) ** 0.3
    assert weights == pytest.approx(wanted / wanted.mean(), rel=1e-3)


def test_new_errors_replace_the_old_priorities():
    replay = Replay(100, 1.0, 0.0, seed=0)
    replay.add(numbered(0, 3), np.float32([9, 1, 1]))
    replay.reprioritise(np.array([0, 2]), np.float32([1, 2]))
    assert np.bincount(replay.sample(1000)[0]) == pytest.approx([250, 250, 500], abs=2)


def test_a_full_replay_forgets_its_oldest_rows():
    replay = Replay(6, 0.5, 0.5, seed=0)
    for first in (0, 4, 8):
        replay.add(numbered(first, first + 4), np.zeros(4, np.float32))
    assert len(replay) == 6
    assert set(replay.sample(60)[1][:, 0]) == set(range(6, 12))
