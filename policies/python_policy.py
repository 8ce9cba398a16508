import sys
import traceback
import zlib
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from railloop.hal.errors import InputError
from railloop.models.kernel import Floats
from railloop.policies.policy import Policy, Signals
from railloop.policies.reading import one_line, read_file


class PythonPolicy(Policy):
    """A user's Python class as a policy."""

    engine = "python"
    can_warm_up = False

    def __init__(self, path: Path, class_name: str, signals: Signals) -> None:
        self.name = f"{path}:{class_name}"
        self.signals = signals
        self.source = read_file(path)
        try:
            self._instance = _find_class(_import(path, self.source), path, class_name)()
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(_describe(error, path, class_name)) from error
        if not callable(self._instance):
            raise InputError(f"{self.name} cannot be called. Give it a method `__call__(self, inputs)`.")

    def act(self, inputs: Floats) -> Floats:
        if not np.isfinite(inputs).all():  # as in the network engines; it would also spoil the class's state
            return np.full(len(self.signals.outputs), np.nan)
        try:
            answer = self._instance(inputs.copy())
        except SystemExit as error:  # would end the loop without its safe stop
            raise RuntimeError(f"{self.name} called exit({error.code!r})") from error
        outputs = np.array(answer, dtype=np.float64)
        if outputs.shape != (len(self.signals.outputs),):
            raise ValueError(
                f"{self.name} must return [{', '.join(self.signals.outputs)}], "
                f"not a {type(answer).__name__} of shape {outputs.shape}"
            )
        return outputs

    def reset(self) -> None:
        self._call_if_defined("reset")

    def snapshot(self) -> Any:
        return self._call_if_defined("snapshot")

    def restore(self, snapshot: Any) -> None:
        self._call_if_defined("restore", snapshot)

    def _call_if_defined(self, method: str, *arguments: Any) -> Any:
        return getattr(self._instance, method)(*arguments) if hasattr(self._instance, method) else None


def _import(path: Path, source: bytes) -> ModuleType:
    """Run the very bytes that the log will hold, under a name that hides no other module."""
    location = path.resolve()
    module = ModuleType(f"railloop_policy_{zlib.crc32(bytes(location)):08x}")
    module.__file__ = str(location)
    sys.modules[module.__name__] = module  # dataclasses and pickle look it up
    if str(location.parent) not in sys.path:
        sys.path.append(str(location.parent))  # for the modules beside it
    exec(compile(source, location, "exec", dont_inherit=True), vars(module))
    return module


def _find_class(module: ModuleType, path: Path, class_name: str) -> Any:
    classes = {name: value for name, value in vars(module).items() if isinstance(value, type)}
    if class_name in classes:
        return classes[class_name]
    own = [f"{path}:{name}" for name, value in classes.items() if value.__module__ == module.__name__]
    problem = f"has no class {class_name!r}" if class_name else "needs a class's name after a colon"
    raise InputError(f"{path} {problem}. " + (f"Use {' or '.join(own)}." if own else "It defines none."))


def _describe(error: BaseException, path: Path, class_name: str) -> str:
    location = str(path.resolve())
    kind = type(error).__name__
    if isinstance(error, SyntaxError) and error.filename == location:
        return f"{path}, line {error.lineno}: {kind}: {one_line(error.msg)}."
    lines = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == location]
    if lines:
        return f"{path}, line {lines[-1]}: {kind}: {one_line(error)}."
    remedy = " Its constructor must need no arguments." if isinstance(error, TypeError) else ""
    return f"{path}:{class_name}: {kind}: {one_line(error)}.{remedy}"
