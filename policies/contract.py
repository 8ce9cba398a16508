"""What a policy file says about itself. docs/formats.md specifies the format.

Released files must load for ever. So these models share no field with the config's, and a change
in what a file computes needs a new FORMAT.
"""

import json
from pathlib import Path
from shlex import quote
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, ValidationError, model_validator

from railloop.hal.errors import InputError
from railloop.models.settings import Settings
from railloop.models.vehicle import Vehicle
from railloop.policies.policy import Signals
from railloop.policies.reading import one_line

METADATA_KEY = "railloop.contract"
FORMAT = 2  # adds `machine`. A file that needs none is still written as 1
_MAX_CHARACTERS = 2**20
_LENGTH_TOLERANCE = 0.25
_MASS_FACTOR = 2.0


class Signal(Settings):
    """One input or output of a network, with its scale."""

    name: str = Field(description="the loop's name for it, which ends in its SI unit")
    scale: Annotated[float, Field(ge=1e-30, le=1e30)] = Field(description="the SI value of the network's 1")


class Reference(Settings):
    """One step's inputs and outputs, which every engine must reproduce."""

    inputs: list[float] = Field(description="SI")
    outputs: list[float] = Field(description="SI, as onnxruntime gave them when the file was written")


class VehicleOutline(Settings):
    """The main dimensions of the vehicle that a policy was made for."""

    size: Literal["scale", "full"] = Field(description="1:5 or full size")
    wheel_radius_m: float = Field(gt=0, description="r0")
    half_gauge_m: float = Field(gt=0, description="ls")
    half_wheelbase_m: float = Field(gt=0, description="lx")
    mass_kg: float = Field(gt=0, description="of the whole vehicle")

    @classmethod
    def of(cls, vehicle: Vehicle) -> "VehicleOutline":
        return cls(**{key: getattr(vehicle, key) for key in cls.model_fields})

    def differences(self, vehicle: Vehicle) -> list[str]:
        """List what makes `vehicle` another one, rather than this one worn, loaded or remeasured."""
        if vehicle.size != self.size:
            return [f"size {self.size}, not {vehicle.size}"]
        lengths = ("wheel_radius_m", "half_gauge_m", "half_wheelbase_m")
        bounds = dict.fromkeys(lengths, (1 - _LENGTH_TOLERANCE, 1 + _LENGTH_TOLERANCE))
        bounds["mass_kg"] = (1 / _MASS_FACTOR, _MASS_FACTOR)
        return [
            f"{key} {getattr(self, key):g}, not {getattr(vehicle, key):g}"
            for key, (low, high) in bounds.items()
            if not low <= round(getattr(vehicle, key) / getattr(self, key), 9) <= high
        ]


class Contract(Settings):
    """What a policy file's metadata says: its loop, signals, machine and origin."""

    format: int = Field(ge=1, le=FORMAT, description="the version of this layout")
    loop: str = Field(description="the loop that the policy is for")
    rate_hz: float = Field(gt=0, description="of its decisions")
    inputs: list[Signal] = Field(description="in the order of the network's flat input")
    outputs: list[Signal] = Field(description="in the order of the network's flat output")
    state_size: int = Field(0, ge=0, le=2**20, description="values that follow both, carried between steps")
    vehicle: VehicleOutline | None = Field(None, description="what a steering policy was made for")
    machine: dict[str, JsonValue] | None = Field(
        None, description="what else it depends on, in its loop's terms"
    )
    made_by: dict[str, JsonValue] = Field(description="how it was made; free-form, and never acted on")
    references: list[Reference] = Field(min_length=1, max_length=256, description="steps from a reset")

    @model_validator(mode="after")
    def _check(self) -> "Contract":
        if self.loop == "steering" and not self.vehicle:
            raise ValueError("a steering policy must state its vehicle")
        for pair in self.references:
            if (len(pair.inputs), len(pair.outputs)) != (len(self.inputs), len(self.outputs)):
                raise ValueError("a reference pair's size differs from the lists of inputs and outputs")
        return self

    def require_signals(self, path: Path, signals: Signals) -> None:
        _require_names(path, "input", self.inputs, signals.inputs)
        _require_names(path, "output", self.outputs, signals.outputs)


def _require_names(path: Path, kind: str, given: list[Signal], wanted: tuple[str, ...]) -> None:
    if len(given) != len(wanted):
        problem = f"it has {len(given)} {kind}s and the loop has {len(wanted)}"
    elif wrong := [place for place, name in enumerate(wanted) if given[place].name != name]:
        problem = f"{kind} {wrong[0] + 1} is {given[wrong[0]].name!r}, not {wanted[wrong[0]]!r}"
    else:
        return
    raise InputError(f"{path}: {problem}. Use a policy with these {kind}s in order: {', '.join(wanted)}.")


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return one_line(f"{'.'.join(map(str, problem['loc'])) or 'as a whole'}: {problem['msg']}")


def no_contract(path: Path, loop: str) -> InputError:
    return InputError(
        f"{path} has no railloop contract, so the order and units of its inputs are unknown. "
        f"Add one: railloop policy import {quote(str(path))} --loop {loop} "
        f"--out {quote(str(path.with_name(f'{path.stem}-policy.onnx')))}"
    )


def stored_fields(path: Path, text: str, kind: str, newest: int) -> Any:
    """Read the JSON in a network's metadata. Raises ValueError, or InputError for a newer format."""
    if len(text) > _MAX_CHARACTERS:
        raise ValueError(f"its metadata has over {_MAX_CHARACTERS} characters")
    fields = json.loads(text)
    version = fields.get("format") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > newest:
        raise InputError(
            f"{path} has {kind} {version}; this railloop reads up to {newest}. Upgrade railloop."
        )
    return fields


def parse_contract(path: Path, text: str) -> Contract:
    try:
        return Contract.model_validate(stored_fields(path, text, "policy format", FORMAT))
    except (ValueError, RecursionError) as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else one_line(error)
        raise InputError(f"{path} has a broken contract ({cause}). Write the policy again.") from error
