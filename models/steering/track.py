"""A track as users describe it."""

import math
import re
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from railloop.models.settings import Settings
from railloop.models.steering.adhesion import LEVEL_NAMES

MAX_SECTIONS = 10_000


class Section(Settings):
    """One section of track: a straight or a curve."""

    length_m: float = Field(ge=0.01, le=1e6, description="including its transition")
    radius_m: float | None = Field(None, ge=1, le=1e7, description="leave out for a straight")
    turn: Literal["left", "right"] = Field("right", description="which way the curve turns")
    cant_m: float = Field(0.0, ge=0, le=0.3, description="how far the outer rail is raised")
    transition_m: float = Field(0.0, ge=0, description="curvature and cant ramp in over this first part")
    adhesion: str | None = Field(None, description="the simulated rail's grip, from dry to extremely low")

    @field_validator("adhesion", mode="before", json_schema_input_type=str | int | None)
    @classmethod
    def _name_level(cls, given: Any) -> str | None:
        if given is None:
            return None
        spelt = re.sub(r"[\W_]", "", given.lower()) if isinstance(given, str) else ""
        for number, name in enumerate(LEVEL_NAMES):
            if spelt == name.replace(" ", "") or str(given).strip() == str(number):
                return name
        raise ValueError(f"no such level. Use {', '.join(LEVEL_NAMES)}, or their numbers 0 to 6")

    @model_validator(mode="after")
    def _check(self) -> "Section":
        if self.transition_m > self.length_m:
            raise ValueError("transition_m is part of length_m, so it cannot be longer")
        if self.radius_m is None and (self.cant_m or self.turn == "left"):
            raise ValueError("cant_m and turn belong to a curve; add radius_m or remove them")
        return self

    @property
    def side(self) -> float:
        return 1.0 if self.turn == "right" else -1.0

    @property
    def curvature_per_m(self) -> float:
        """Positive turns right."""
        return self.side / self.radius_m if self.radius_m else 0.0


class Track(Settings):
    """A track, as a list of sections. The default is the paper's 1:5 test track."""

    sections: list[Section] = Field(
        default_factory=lambda: [Section(length_m=10), Section(length_m=10, radius_m=15)],
        min_length=1,
        max_length=MAX_SECTIONS,
        description="in the order driven",
    )
    closed: bool = Field(False, description="the last section leads into the first, without end")
    run_out_m: float | None = Field(
        None,
        ge=0,
        le=1e6,
        description="unscored track after the last section, for braking; "
        "by default unlimited in simulation and none with real devices",
    )
    irregularity: Literal["none", "aar5"] = Field(
        "none", description="simulated alignment error, shrunk to the vehicle's size"
    )

    @property
    def length_m(self) -> float:
        """The scored length: without the run-out, and infinite on a closed track."""
        return math.inf if self.closed else self.lap_m

    @property
    def lap_m(self) -> float:
        return sum(section.length_m for section in self.sections)

    @property
    def sharpest_curvature_per_m(self) -> float:
        return max(abs(section.curvature_per_m) for section in self.sections)
