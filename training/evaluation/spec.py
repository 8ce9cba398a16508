"""What an evaluation asks of a loop, beyond its kit."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, ClassVar, Generic

import numpy as np

from railloop.config.model import Config
from railloop.plugin.factory import Figure, LoopConfig
from railloop.plugin.registry import factory_of
from railloop.runtime.core.listeners import Summary

Metrics = dict[str, Any]


class EvaluationSpec(Generic[LoopConfig]):
    computed: ClassVar[tuple[str, ...]] = ()  # names that `compute` answers, with no run
    varied: ClassVar[str]  # what --randomise draws
    drawn: ClassVar[str]  # what the traces show
    caveat: ClassVar[str] = ""  # on the paper's figures

    def __init__(self, config: LoopConfig) -> None:
        self.config, self.factory = config, factory_of(config)

    @property
    def columns(self) -> Mapping[str, str]:
        """The table's heading for each metric."""
        return self.factory.metrics

    @property
    def baselines(self) -> Sequence[str]:
        """Those shown beside the config's policy, unless policies are named."""
        return ()

    @property
    def seeded(self) -> bool:
        """Whether two seeds can give different runs of one config."""
        return True

    @property
    def spreads(self) -> Sequence[str]:
        """Up to three metrics, which a plot shows for each episode."""
        raise NotImplementedError

    def label(self, metric: str) -> str:
        return self.columns[metric]

    @property
    def traces(self) -> Sequence[Figure]:
        """The two that a plot shows of the first episode."""
        raise NotImplementedError

    def facts(self) -> dict[str, Any]:
        """Return what the loop adds to a result."""
        return {}

    def paper(self) -> dict[str, dict[str, float | None]]:
        """Return each of the paper's controllers' figures, if the config is one of its cases."""
        return {}

    def one_episode(self) -> dict[str, Any]:
        """Return the changes that make a run of the config one episode."""
        return {}

    def randomised(self, random: np.random.Generator) -> dict[str, Any]:
        """Return the changes that give an episode a plant of its own."""
        raise NotImplementedError

    def metrics(self, summary: Summary) -> Metrics:
        return dict(summary["metrics"])

    def breaches(self, summary: Summary, harms: Mapping[str, str]) -> dict[str, str | None]:
        """Return what, besides a fallback or a safety stop, keeps an episode from being completed."""
        return dict(harms)

    def compute(self, name: str) -> Metrics:
        raise NotImplementedError


def evaluation_spec_of(config: Config) -> EvaluationSpec[Any]:
    module = import_module(f"railloop.training.{config.loop}.evaluation")
    spec: EvaluationSpec[Any] = getattr(module, f"{config.loop.title()}Evaluation")(config)
    return spec


def counted(count: int, what: str) -> str | None:
    return f"{count} {what}{'s' * (count > 1)}" if count else None
