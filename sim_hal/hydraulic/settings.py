"""What only the simulator needs to know."""

from typing import Literal

from pydantic import Field

from railloop.models.hydraulic.cylinder import Lift, papers_lifts
from railloop.models.settings import Settings
from railloop.sim_hal.faults import MAX_FAULTS

AnalogChannel = Literal[
    "pressure_a",
    "pressure_b",
    "pressure_c",
    "supply_pressure",
    "other_load_pressure",
    "position",
    "joystick",
    "spool",
]


class JoystickMove(Settings):
    """One scripted position of the joystick."""

    at_s: float = Field(ge=0, description="from the start of the run")
    value: float = Field(ge=-1, le=1, description="held from then on: 1 lifts at full speed, -1 lowers")


class ChannelError(Settings):
    """A sensor reads, and the spool goes to, `offset` plus `gain` times the true or the commanded value."""

    offset: float = Field(0.0, ge=-1e8, le=1e8, description="in the channel's SI unit")
    gain: float = Field(1.0, ge=-10, le=10, description="negative for one that is reversed")


class Simulation(Settings):
    """The `simulation` section of a hydraulic config."""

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
    miswiring: dict[AnalogChannel, ChannelError] = Field(
        default_factory=dict, description="errors for calibration to find, as {position: {offset: 0.01}}"
    )
    noise_share: float = Field(
        0.0, ge=0, le=0.05, description="rms, of 100 bar, the stroke or the joystick; training has 0.002"
    )
