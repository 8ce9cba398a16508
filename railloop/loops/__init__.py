"""The loops. Each is a package with a `config` and a `kit`, imported only when that loop is used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from railloop.config import Config
    from railloop.loops.kit import Kit


def config_model(loop: str) -> type["Config"]:
    model: type[Config] = _part(loop, "config")
    return model


def kit_of(config: "Config") -> "Kit[Any]":
    kit: Kit[Any] = _part(config.loop, "kit")(config)
    return kit


def _part(loop: str, part: str) -> Any:
    return getattr(import_module(f"{__name__}.{loop}.{part}"), f"{loop.title()}{part.title()}")
