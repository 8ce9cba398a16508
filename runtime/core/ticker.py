"""One tick after another: wait, read, step, write, and then everything that can wait."""

import gc
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Generic

from railloop.hal.clock import Clock
from railloop.hal.world import World
from railloop.runtime.core.controller import Controller, Step
from railloop.runtime.core.histogram import Histogram
from railloop.runtime.core.listeners import EventDispatcher
from railloop.runtime.core.loop import STARTS, LoopIO, Measured, Order
from railloop.runtime.core.scheduler import Scheduler
from railloop.runtime.core.shadow import Shadow
from railloop.runtime.core.supervisor import Event

_TICKS_PER_COLLECTION = 500


class Ticker(Generic[Measured]):
    def __init__(
        self,
        controller: Controller[Measured],
        io: LoopIO[Measured],
        clock: Clock,
        world: World | None,
        shadow: Shadow | None = None,
    ) -> None:
        self.controller, self.io, self.clock, self.world, self.shadow = controller, io, clock, world, shadow
        self.orders: deque[Order] = deque()  # safe to append to from a signal handler or a thread
        self.inboxes: list[Callable[[], Iterable[Order]]] = []  # each is emptied at the start of a tick
        self.notices: deque[Event] = deque()  # events from outside the controller, told with the next tick
        self.priority: AbstractContextManager[object] = nullcontext()  # held for as long as it ticks
        self.latency_us, self.wake_error_us = Histogram(), Histogram()
        self.tick_s = controller.logic.tick_s
        self.ticks = 0  # that ran
        self.next_tick = 0  # counts the missed ones too
        self.time_s = 0.0
        self._before_next: dict[str, Any] | None = None
        self._last_step: tuple[dict[str, Any], float] | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the values that listeners get for each tick."""
        signals = self.controller.policy.signals
        groups = {
            "measured": self.io.measured_columns,
            "input": signals.inputs,
            "requested": signals.outputs,
            "applied": signals.outputs,
            "command": self.io.command_columns,
            "computed": self.io.command_columns,
            "status": self.controller.logic.status_columns,
            "true": self.world.truth_columns if self.world else (),
            "shadow": signals.outputs if self.shadow else (),
        }
        own = ("time_s", "clock_s", "state", "overrides", "latency_us", "wake_error_us")
        return (*own, *(f"{group}_{name}" for group, names in groups.items() for name in names))

    @contextmanager
    def ticking(self) -> Iterator[None]:
        """Start the deadlines. If anything goes wrong within, the devices are left to stop by themselves."""
        collecting = gc.isenabled()
        gc.disable()
        gc.freeze()  # so that the collections between ticks have little to look at
        try:
            with self.priority:
                self._scheduler = Scheduler(self.clock, self.tick_s, self.io.links)
                yield
        except BaseException:
            self.io.make_safe()
            raise
        finally:
            gc.unfreeze()
            if collecting:
                gc.enable()

    def tick(self, dispatcher: EventDispatcher, *, hold_starts: bool = False) -> Step:
        """With `hold_starts`, a start and the orders behind it stay in the queue."""
        tick = self._scheduler.wait(self.next_tick, self._prepare, self._warm_up)
        now_s, self.time_s = self._scheduler.deadline_s(tick), tick * self.tick_s
        for inbox in self.inboxes:
            self.orders.extend(inbox())
        orders = []
        while self.orders and not (hold_starts and self.orders[0].kind in STARTS):
            orders.append(self.orders.popleft())

        late_us = (self.clock.now_s() - now_s) * 1e6
        sensed_ns = time.perf_counter_ns()
        measured = self.io.read()
        step = self.controller.step(measured, now_s, orders)
        sent = self.io.write(step.command)
        latency_us = (time.perf_counter_ns() - sensed_ns) / 1e3

        self.controller.advance_policies(step)
        if self._before_next:
            self._last_step = self._before_next, now_s
        self.next_tick, self.ticks = tick + 1, self.ticks + 1
        self.latency_us.add(latency_us)
        self.wake_error_us.add(late_us)
        row = [self.time_s, now_s, step.state, dispatcher.note(self.time_s, step), latency_us, late_us]
        row += self.io.flatten(measured)
        row += (*step.inputs, *step.requested, *step.applied, *sent, *step.command)
        row += self.controller.logic.status()
        if self.world:
            row += self.world.truth()
        if self.shadow:
            row += self.shadow.answer(step)
        while self.notices:
            dispatcher.emit(self.time_s, self.notices.popleft())
        dispatcher.tick(row)
        if self.ticks % _TICKS_PER_COLLECTION == 0:
            gc.collect()
        return step

    def _prepare(self, tick: int) -> None:
        if self.clock.paced:
            self._before_next = self.controller.snapshot()
        if self.world:
            self.world.advance_to(tick, self._scheduler.deadline_s(tick))

    def _warm_up(self) -> None:
        if self._last_step:
            self.controller.warm_up(self._last_step[0], self.io.reread(), self._last_step[1])
