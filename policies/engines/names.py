"""The engines' names. This imports nothing heavy, so that a config loads quickly."""

from typing import Literal, get_args

from railloop.hal.errors import InputError

EngineName = Literal["auto", "native", "onnxruntime", "onnxruntime-gpu", "tensorrt"]
ENGINE_NAMES: tuple[EngineName, ...] = get_args(EngineName)
GPU_ENGINES = ("onnxruntime-gpu", "tensorrt")


def require_engine(name: str) -> None:
    if name not in ENGINE_NAMES:
        raise InputError(f"There is no engine {name!r}. Choose from: {', '.join(ENGINE_NAMES)}.")
