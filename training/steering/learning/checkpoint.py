"""What Ape-X needs to go on after a kill."""

import pickle
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from railloop.formats.files import atomic_file
from railloop.hal.errors import InputError
from railloop.training.dense import Layers
from railloop.training.steering.learning.record import Row


@dataclass(frozen=True)
class Checkpoint:
    """All that a job needs to resume."""

    fingerprint: str
    warm_start: Any
    learner: dict[str, Any]
    time_s: float
    counts: dict[str, int]
    curve: list[Row]
    best: Layers

    def save(self, path: Path) -> None:
        with atomic_file(path, replace=True) as file:
            torch.save(vars(self._with_best_as(torch.tensor)), file)

    @classmethod
    def load(cls, path: Path, fingerprint: str) -> "Checkpoint":
        try:
            # Plain data and tensors only, so that a file cannot run code.
            saved = cls(**torch.load(path, map_location="cpu", weights_only=True))
        except (OSError, EOFError, RuntimeError, LookupError, TypeError, pickle.UnpicklingError) as error:
            raise InputError(f"{path} is damaged. Start afresh with --force and no --resume.") from error
        if saved.fingerprint != fingerprint:
            raise InputError(
                f"{path} is from other configs, settings or another seed. "
                "Repeat the first command with --resume, or name another --out."
            )
        return saved._with_best_as(torch.Tensor.numpy)

    def _with_best_as(self, convert: Any) -> "Checkpoint":
        return replace(
            self, best=[(convert(weights), convert(bias), kind) for weights, bias, kind in self.best]
        )
