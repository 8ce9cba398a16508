"""The loops. Each is a package with a `config` and a `factory`, imported only when that loop is used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from railloop.config.model import Config
    from railloop.plugin.factory import LoopFactory


def config_model(loop: str) -> type["Config"]:
    model: type[Config] = _part(loop, "config")
    return model


def factory_of(config: "Config") -> "LoopFactory[Any]":
    factory: LoopFactory[Any] = _part(config.loop, "factory")(config)
    return factory


def _part(loop: str, part: str) -> Any:
    return getattr(import_module(f"railloop.loops.{loop}.{part}"), f"{loop.title()}{part.title()}")
