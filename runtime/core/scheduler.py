"""Absolute deadlines at a fixed rate."""

import math
from collections.abc import Callable, Sequence

from railloop.hal.clock import Clock
from railloop.hal.devices import POLL_PERIOD_S, Link, SamplingLink

_MIN_LEAD_S = 500e-6
_MAX_LEAD_SHARE = 0.12  # of the period; this bounds the processor time spent spinning
_REQUEST_SPIN_S = 150e-6  # a sleep ends up to this late, and requests must be evenly spaced
_COLLECT_PERIOD_S = 50e-6


def _on_grid(time_s: float) -> float:
    """Round to 4 ns, so that sums are exact and a run's numbers do not depend on when it began."""
    return round(time_s * 2**28) / 2**28


class Scheduler:
    """Sleeps until shortly before each deadline, warms the caches, then spins for the rest."""

    def __init__(self, clock: Clock, period_s: float, links: Sequence[Link] = ()) -> None:
        self._clock = clock
        self._period_s = period_s
        self._links = links
        self._sampling_links: list[SamplingLink] = [link for link in links if isinstance(link, SamplingLink)]
        self._origin_s = _on_grid(clock.now_s() + period_s)
        self._lead_s = _MIN_LEAD_S
        self.overruns = 0

    def deadline_s(self, tick: int) -> float:
        return self._origin_s + _on_grid(tick * self._period_s)

    def wait(self, tick: int, prepare: Callable[[int], None], warm_up: Callable[[], None]) -> int:
        """Wait for a tick, or a later one if it is missed. Return that tick.

        `prepare` is told each tick that is waited for, shortly before its deadline.
        """
        while True:
            deadline_s = self.deadline_s(tick)
            asked = self._request_samples(deadline_s)
            self._sleep_until(deadline_s - self._lead_s)
            prepare(tick)
            if self._clock.paced:
                self._warm_up(deadline_s, warm_up)
            if asked:
                self._collect_samples(asked, deadline_s)
            late_s = self._clock.spin_until(deadline_s) - deadline_s
            # A tick later than this would crowd the next one.
            if late_s < self._period_s / 2:
                return tick
            missed = math.floor(late_s / self._period_s + 0.5)
            self.overruns += missed
            tick += missed

    def _request_samples(self, deadline_s: float) -> list[SamplingLink]:
        """Let each link ask for its samples at its own time. Return those that did."""
        links = [link for link in self._sampling_links if link.sample_lead_s]
        links.sort(key=lambda link: -link.sample_lead_s)
        for link in links:
            request_s = deadline_s - link.sample_lead_s
            self._sleep_until(request_s - _REQUEST_SPIN_S)
            if self._clock.spin_until(request_s) - deadline_s >= self._period_s / 2:
                return []  # this tick is missed
            link.request_samples()
        return links

    def _collect_samples(self, links: list[SamplingLink], deadline_s: float) -> None:
        for link in links:
            while not link.collect_samples() and (now_s := self._clock.now_s()) < deadline_s:
                self._clock.spin_until(min(now_s + _COLLECT_PERIOD_S, deadline_s))

    def _sleep_until(self, wake_s: float) -> None:
        polls = int((wake_s - self._clock.now_s()) / POLL_PERIOD_S) if self._links else 0
        for polls_left in range(max(polls, 0), -1, -1):
            self._clock.sleep_until(wake_s - polls_left * POLL_PERIOD_S)
            for link in self._links:
                link.poll()

    def _warm_up(self, deadline_s: float, warm_up: Callable[[], None]) -> None:
        # The first pass fills the caches, and the second trains the branch predictor.
        for spare in (0.25, 0.4):
            if self._clock.now_s() < deadline_s - spare * self._lead_s:
                warm_up()
        # The lead settles where about one tick in 200 has less than a fifth of it to spare.
        tight = self._clock.now_s() > deadline_s - self._lead_s / 5
        lead_s = self._lead_s * (1.2 if tight else 0.999)
        self._lead_s = min(max(lead_s, _MIN_LEAD_S), _MAX_LEAD_SHARE * self._period_s)
