"""Harm: what must not happen to a machine, whether or not a safety rule noticed it."""

from typing import Literal

from railloop.runtime.core.listeners import BatchListener, Summary

Harm = Literal[
    "flange_contact",
    "flange_climb",
    "past_the_end",
    "barrier_broken",
    "overspeed",
    "load_dropped",
    "still_moving",
    "off_target",
    "beyond_limit",
]


class HarmMonitor(BatchListener):
    """Finds harm in a run's ticks, from the simulator's truth if they hold it, or else from measurements.

    It reads only the ticks and the summary's metrics, so that it can judge a log as well as a run.
    A loop's subclass calls `report` from `tick`, or from `end` before it calls this class's `end`.
    """

    def __init__(self) -> None:
        self.harms: dict[Harm, str] = {}

    def begin(self, label: str) -> None:
        self.harms = {}

    def report(self, harm: Harm, sentence: str) -> None:
        """The sentence says what happened and when. The first of each kind is kept."""
        self.harms.setdefault(harm, sentence)

    def end(self, summary: Summary) -> None:
        if self.harms:
            summary["harms"] = dict(self.harms)
