"""Scores a classifier on fresh runs, beside the paper's baselines and one that sees only the torque."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from railloop.models.steering.adhesion import LEVEL_NAMES
from railloop.runtime.monitors.adhesion.network import UNKNOWN, Classifier
from railloop.training.adhesion.examples import Examples, simulate
from railloop.training.adhesion.train import WIDTHS
from railloop.training.supervised import Hyperparameters

BASELINE_RUNS, TEST_RUNS = 28, 60  # of each level


def score(classifier: Classifier, seed: int, *, equal_slope: bool = False) -> dict[str, Any]:
    """No run is shared with training, whatever the seed. "Unknown" counts as wrong."""
    plant, random = classifier.plant, np.random.default_rng([seed, 1])
    training, test = (
        simulate(plant, runs, random, equal_slope=equal_slope) for runs in (BASELINE_RUNS, TEST_RUNS)
    )
    answers = [*LEVEL_NAMES, UNKNOWN]
    given = [answers.index(prediction.level) for prediction in classifier.classify(test.windows)]
    torque_only = _torque_only(training, test, seed)
    return {
        "plant": plant,
        "network": str(classifier.path),
        "equal_slope": equal_slope,
        "seed": seed,
        "runs": TEST_RUNS * len(LEVEL_NAMES),
        "windows": len(given),
        "accuracy": float(np.mean(given == test.levels)),
        "torque_only_accuracy": max(torque_only.values()),
        "torque_only": torque_only,
        "baselines": _baselines(classifier, training, test, seed),
        "answers": answers,
        "confusion": confusion_matrix(test.levels, given, labels=range(len(answers)))[:-1].tolist(),
    }


def _baselines(classifier: Classifier, training: Examples, test: Examples, seed: int) -> dict[str, float]:
    learners = {
        "decision_tree": DecisionTreeClassifier(random_state=seed),
        "logistic_regression": LogisticRegression(max_iter=1000),
        "nearest_neighbours": KNeighborsClassifier(),
        "polynomial_svm": SVC(kernel="poly", coef0=1),
        "gaussian_svm": SVC(),
    }
    seen, unseen = (classifier.inputs.features(each.windows) for each in (training, test))
    return {
        name: make_pipeline(StandardScaler(), learner).fit(seen, training.levels).score(unseen, test.levels)
        for name, learner in learners.items()
    }


def _torque_only(training: Examples, test: Examples, seed: int) -> dict[str, float]:
    """Score classifiers that see only torque. Slip control makes that depend on the low levels."""
    settings = Hyperparameters(WIDTHS, epochs=60, batch=64, rate=1e-3)
    network = settings.classify(training.torques, training.levels, seed)
    values = (test.torques - network.input_offsets) / network.input_scales
    for weights, bias, activation in network.layers:
        values = np.maximum(values @ weights + bias, 0 if activation else -np.inf)
    forest = RandomForestClassifier(40, random_state=seed).fit(np.sort(training.torques), training.levels)
    return {
        "network": float(np.mean(values.argmax(axis=1) == test.levels)),
        "forest": forest.score(np.sort(test.torques), test.levels),
    }
