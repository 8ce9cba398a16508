"""A drive's delay in ticks of the loop, for the laws and the simulator."""

from math import ceil

from railloop.hal.clock import KEY_TICK_S
from railloop.models.maglev.machines import Machine


def split_delay(machine: Machine, tick_s: float) -> tuple[int, float]:
    """Return how many earlier commands are still to act, and the share of a tick that the oldest has left.

    The share is 1 if the delay is a whole number of ticks.
    """
    ticks = round(machine.delay_ticks * KEY_TICK_S / tick_s, 9)
    return ceil(ticks), ticks - ceil(ticks) + 1
