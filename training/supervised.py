"""Fits a small ReLU network to examples, with scikit-learn's Adam."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler

from railloop.models.kernel import Floats


@dataclass(frozen=True)
class Fitted:
    """A fitted network. Its layers see `(inputs - input_offsets) / input_scales`. A target is an output
    times its scale, plus its offset. A classifier's outputs are logits, in the order of sorted labels."""

    layers: list[tuple[Floats, Floats, str | None]]  # as `dense_model` takes them
    input_offsets: Floats
    input_scales: Floats
    output_offsets: Floats
    output_scales: Floats
    loss: float  # on the examples, in the last epoch


@dataclass(frozen=True)
class Hyperparameters:
    """A network's hidden layers, and how it is trained."""

    widths: tuple[int, ...]
    epochs: int
    batch: int = 256
    rate: float = 3e-3
    weight_decay: float = 1e-4

    def regress(self, inputs: Floats, targets: Floats, seed: int) -> Fitted:
        scaler = StandardScaler().fit(targets)
        return self._fit(MLPRegressor, inputs, scaler.transform(targets), seed, scaler.mean_, scaler.scale_)

    def classify(self, inputs: Floats, labels: NDArray[Any], seed: int) -> Fitted:
        """For three classes or more."""
        count = len(np.unique(labels))
        return self._fit(MLPClassifier, inputs, labels, seed, np.zeros(count), np.ones(count))

    def _fit(
        self, kind: Any, inputs: Floats, wanted: Any, seed: int, offsets: Floats, scales: Floats
    ) -> Fitted:
        scaler = StandardScaler().fit(inputs)
        network = kind(
            hidden_layer_sizes=self.widths,
            alpha=self.weight_decay,
            batch_size=min(self.batch, len(inputs)),
            learning_rate_init=self.rate,
            max_iter=self.epochs,
            n_iter_no_change=self.epochs,
            random_state=seed,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # it always runs to the last epoch
            network.fit(scaler.transform(inputs), wanted)
        if network.n_iter_ < self.epochs:  # scikit-learn swallows Ctrl-C, and returns a half-fitted network
            raise KeyboardInterrupt
        activations = [*["relu"] * len(self.widths), None]
        layers = list(zip(network.coefs_, network.intercepts_, activations, strict=True))
        return Fitted(layers, scaler.mean_, scaler.scale_, offsets, scales, float(network.loss_))
