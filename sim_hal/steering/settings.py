"""What only the simulator needs to know."""

from typing import Any, Literal

from pydantic import Field

from railloop.models.settings import Settings
from railloop.sim_hal.steering.miswiring import Miswiring

Datum = Literal["rail", "centreline"]


class Simulation(Settings):
    """The plant, how a run starts, and the flaws of the scans."""

    model: str = Field("linear", min_length=1, description="the plant: linear, or the name of a plug-in")
    options: dict[str, Any] = Field(default_factory=dict, description="that plant's own settings")
    datum: Datum = Field(
        "rail",
        description="what is sensed and scored: the rail, or the centreline that only a simulator knows",
    )
    start_speed_m_per_s: float | None = Field(
        None, ge=0, le=100, description="by default the run's speed; 0 starts from rest"
    )
    start_offset_m: float = Field(1e-3, ge=-0.05, le=0.05, description="of the whole vehicle, to the left")
    point_noise_m: float = Field(1e-5, ge=0, le=1e-3, description="rms of each scan point's height")
    missing_share: float = Field(0.05, ge=0, le=1, description="of scan points that return no light")
    spike_share: float = Field(0.02, ge=0, le=1, description="of scan points that are stray reflections")
    miswiring: Miswiring = Field(default_factory=Miswiring, description="mistakes for calibration to find")
    episodes: int = Field(
        1, ge=1, le=100_000, description="runs over the track, one after another in one log"
    )
