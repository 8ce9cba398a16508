"""What loading and writing a policy ask of a loop."""

import inspect
from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from railloop.hal.clock import DEFAULT_RATE_HZ, MAX_RATE_HZ
from railloop.hal.errors import InputError
from railloop.models.settings import Settings
from railloop.policies.policy import Policy, Signals

if TYPE_CHECKING:
    from railloop.policies.contract import Contract


class PolicyTarget(Settings):
    """The machine that a policy is loaded for. With no arguments, it is the loop's default one.

    It is plain data, so it crosses to a worker process. Its module imports no law until `law` is called.
    """

    signals: ClassVar[Signals]
    laws: ClassVar[tuple[str, ...]]  # built by `law`
    networks: ClassVar[tuple[str, ...]] = ()  # found by `network_path`
    tolerance: ClassVar[float] = 0.05  # the share by which a number of the outline may differ from a file's
    remedy: ClassVar[str] = "Use a policy made for this one."

    rate_hz: float = Field(DEFAULT_RATE_HZ, gt=0, description="of the loop")

    @property
    def tick_s(self) -> float:
        return 1 / self.rate_hz

    @property
    def law_signals(self) -> Signals:
        """`signals` at the rate of a law or a Python class: the loop's, unless they name one below 100 Hz."""
        own_hz = self.signals.rate_hz
        return replace(
            self.signals, rate_hz=min(own_hz, self.rate_hz) if own_hz < DEFAULT_RATE_HZ else self.rate_hz
        )

    @classmethod
    def names(cls) -> list[str]:
        return [*cls.laws, *cls.networks]

    @abstractmethod
    def law(self, name: str) -> Policy:
        """Build one of `laws` for this machine."""

    def network_path(self, name: str) -> Path:
        """By default, a shipped network lies in the folder `shipped`, beside the module of this class."""
        return Path(inspect.getfile(type(self))).with_name("shipped") / f"{name}.onnx"

    @abstractmethod
    def outline(self) -> dict[str, Any]:
        """Return what a network depends on, as JSON data. Files store it, so its keys never change."""

    def contract_keys(self) -> dict[str, Any]:
        return {"machine": self.outline()}

    def require_rate(self, path: Path | str, rate_hz: float) -> None:
        """Refuse a network of this rate if the loop cannot keep it."""
        ours_hz, loop = self.law_signals.rate_hz, self.signals.loop
        if ours_hz < self.rate_hz and rate_hz != ours_hz:
            raise InputError(
                f"{path} is for {rate_hz:g} Hz, and the {loop} loop decides at {ours_hz:g} Hz, whatever "
                "its rate_hz. Train it at that rate."
            )
        if rate_hz > ours_hz:
            faster = f"Set rate_hz to {rate_hz:g} or more, or use" if rate_hz <= MAX_RATE_HZ else "Use"
            raise InputError(
                f"{path} must be asked at {rate_hz:g} Hz, and the loop ticks at only {ours_hz:g} Hz. "
                f"{faster} a network trained at {ours_hz:g} Hz or less. "
                f"The laws run at any rate: {', '.join(self.laws)}."
            )

    def require_fit(self, path: Path, contract: "Contract") -> None:
        """Refuse a file of this loop that was made for another machine."""
        stored = contract.machine or {}
        differences = [
            f"{key} {shown(stored.get(key, 'unstated'))}, not {shown(ours)}"
            for key, ours in self.outline().items()
            if not self._alike(stored.get(key), ours)
        ]
        if differences:
            raise InputError(f"{path} is for another machine: {'; '.join(differences)}. {self.remedy}")

    def _alike(self, stored: Any, ours: Any) -> bool:
        if isinstance(ours, dict):
            same_keys = isinstance(stored, dict) and stored.keys() == ours.keys()
            return same_keys and all(self._alike(stored[key], ours[key]) for key in ours)
        if isinstance(ours, list | tuple):
            same_size = isinstance(stored, list) and len(stored) == len(ours)
            return same_size and all(map(self._alike, stored, ours))
        if isinstance(ours, float) and isinstance(stored, int | float):
            return ours - self.tolerance * abs(ours) <= stored <= ours + self.tolerance * abs(ours)
        return bool(stored == ours)


def shown(value: Any) -> str:
    """A value of an outline, for people."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {shown(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(shown, value))}]"
    return f"{value:g}" if isinstance(value, float) else str(value)
