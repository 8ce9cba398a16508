"""The shipped classifiers' targets, and training another."""

import numpy as np
import pytest

from railloop.models.steering.adhesion import LEVEL_NAMES
from railloop.runtime.monitors.adhesion.network import Classifier
from railloop.training.adhesion.examples import simulate


def accuracy(classifier, examples):
    given = [verdict.level for verdict in classifier.classify(examples.windows)]
    return np.mean(given == np.array(LEVEL_NAMES)[examples.levels])


@pytest.mark.parametrize(
    ("plant", "equal_slope", "target"),
    [("vehicle", False, 0.98), ("vehicle", True, 0.80), ("axle", False, 0.95)],
)
def test_the_shipped_networks_reach_their_targets_on_fresh_runs(plant, equal_slope, target):
    examples = simulate(plant, 20, np.random.default_rng(11), equal_slope=equal_slope)
    assert accuracy(Classifier(plant), examples) >= target


@pytest.mark.system
@pytest.mark.parametrize("plant", ["vehicle", "axle"])
def test_evaluate_shows_twenty_points_over_torque_alone(railloop, plant):
    result = railloop("evaluate", "adhesion", "--plant", plant, "--seed", 3, "--json")
    assert 0.5 < result["torque_only_accuracy"] < result["accuracy"] - 0.2
    assert np.trace(result["confusion"]) / np.sum(result["confusion"]) == pytest.approx(result["accuracy"])


@pytest.mark.system
def test_training_writes_a_network_that_tells_the_levels(tmp_path):
    from railloop.training.adhesion.train import train

    train("vehicle", tmp_path / "mine.onnx", seed=1, replace=False, runs=12)
    examples = simulate("vehicle", 5, np.random.default_rng(11))
    assert accuracy(Classifier("vehicle", tmp_path / "mine.onnx"), examples) > 0.8
