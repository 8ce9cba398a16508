"""What only the simulator needs to know."""

from pydantic import Field

from railloop.models.hydraulic import Lift, papers_lifts
from railloop.models.settings import Settings
from railloop.sim_hal.faults import MAX_FAULTS


class JoystickMove(Settings):
    at_s: float = Field(ge=0, description="from the start of the run")
    value: float = Field(ge=-1, le=1, description="held from then on: 1 lifts at full speed, -1 lowers")


class Simulation(Settings):
    lifts: list[Lift] = Field(
        default_factory=papers_lifts,
        min_length=1,
        max_length=10_000,
        description="one after another in one log; by default the paper's twelve",
    )
    scripted: bool = Field(
        True, description="false waits for `ctl target` with the first lift's load, as a rig does"
    )
    joystick: list[JoystickMove] = Field(
        default_factory=list,
        max_length=MAX_FAULTS,
        description="its moves, such as {at_s: 1, value: 0.8}, which take the place of the lifts",
    )
    noise_share: float = Field(
        0.0, ge=0, le=0.05, description="rms, of 100 bar, the stroke or the joystick; training has 0.002"
    )
