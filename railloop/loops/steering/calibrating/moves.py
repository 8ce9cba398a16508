"""The moves that someone makes to a vehicle in its calibration."""

from typing import Literal, NamedTuple

from railloop.loops.steering.calibrating.session import Session
from railloop.sim_hal.steering.world import PUSH_M_PER_S

_INSTRUCTIONS = {
    "centre": "Centre both wheelsets on straight, level track, square to the body.",
    "shift": "Move the whole vehicle {mm:g} mm to the left of centre.",
    "turn": "Put the rear wheelset on the centre, and the front one {mm:g} mm to the left of it.",
    "push": "Mark where the vehicle stands, and push it {mm:g} mm forward, keeping it centred.",
}


class Move(NamedTuple):
    """One move that the operator makes to the vehicle by hand."""

    name: Literal["centre", "shift", "turn", "push"]
    amount_m: float = 0.0

    @property
    def amount(self) -> float:
        return self.amount_m * 1e3

    @property
    def instruction(self) -> str:
        return _INSTRUCTIONS[self.name].format(mm=self.amount)


def move_models(session: Session, move: Move) -> None:
    """Make the move in the simulator and in the emulator, where there are such."""
    world, remote = session.devices.world, session.remote
    if move.name == "push":
        if world:
            world.push(move.amount_m)
        if remote:
            remote.send("push", move.amount_m)
        session.pause(move.amount_m / PUSH_M_PER_S if world or remote else 0.0)
        return
    places_m = move.amount_m, move.amount_m if move.name == "shift" else 0.0
    if world:
        world.plant.place(*places_m)
    if remote:
        remote.send("place", *places_m)
