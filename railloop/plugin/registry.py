"""Loads a loop's config model and factory."""

from typing import TYPE_CHECKING, Any

from railloop.config.model import Config
from railloop.hal.plugins import load_part

if TYPE_CHECKING:
    from railloop.plugin.factory import LoopFactory


def config_model(loop: object) -> type[Config]:
    model: type[Config] = load_part(loop, "config")
    return model


def factory_of(config: Config) -> "LoopFactory[Any]":
    factory: LoopFactory[Any] = load_part(config.loop, "factory")(config)
    return factory
