"""The hydraulic loop's step: screen the samples, find the demand, and apply the paper's four rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isfinite, nan

from railloop.models.hydraulic import CLOSED, MODES, Hydraulics, compensated_m
from railloop.policies.signals import HYDRAULIC
from railloop.runtime.core.loop import STARTS, Actuation, Order, State, Trip
from railloop.runtime.core.memory import Composite, Stateful, remembered
from railloop.runtime.core.rules import ARMING_S, missed_deadlines, reset_refusal
from railloop.runtime.loops.hydraulic import demand, screen, selector, watch
from railloop.runtime.loops.hydraulic.estimates import Load, Motion
from railloop.runtime.loops.hydraulic.rig import Measured
from railloop.runtime.loops.hydraulic.screen import POSITION
from railloop.runtime.loops.hydraulic.settings import Safety
from railloop.runtime.loops.hydraulic.valves import Valves

_DRIVING = (State.RUNNING, State.DEGRADED)
_HALTED = (State.STOPPING, State.STOPPED)
_MAX_GAP_TICKS = 1000
_BLIND = [nan] * len(HYDRAULIC.inputs)
_APPLIED = {applied: tuple(float(mode == applied) for mode in MODES) for applied in (CLOSED, *MODES)}


@dataclass
class _Memory(Stateful):
    now_s: float = remembered("now_s", inf)
    arming_since_s: float | None = remembered(
        "arming_since_s", None
    )  # infinite from a start order until its tick
    decide_at_s: float = remembered("decide_at_s", -inf)
    mode: int = remembered("mode", CLOSED)
    told_m_per_s: float = remembered("told_m_per_s", 0.0)
    load_n: float = remembered("load_n", 0.0)
    stop_pressed: bool = remembered("stop_pressed", False)
    stopped: bool = remembered("stopped", False)


class HydraulicLogic(Composite):
    """`channels` are the rig's, in its order. `script_m` gives a simulation's target in each episode."""

    rules: tuple[str, ...] = (
        *screen.RULES,
        *watch.RULES,
        *demand.RULES,
        *selector.RULES,
        "emergency_stop",
        "missed_deadlines",
        "joystick_not_centred",
    )
    status_columns: tuple[str, ...] = ("mode", "position_m", "speed_m_per_s", "target_m", "load_n")

    def __init__(
        self,
        hydraulics: Hydraulics,
        safety: Safety,
        channels: Sequence[str],
        *,
        script_m: Sequence[float] = (),
        tick_s: float,
    ) -> None:
        self.tick_s, self._hydraulics = tick_s, hydraulics
        # A setting is several times slower to look up than a plain attribute.
        self._most_jump_m, self._most_gap_s = safety.max_position_jump_m, safety.max_tick_gap_s + 1e-6
        self._joystick = channels.index("joystick") if "joystick" in channels else 0
        self._stop = channels.index("emergency_stop") if "emergency_stop" in channels else 0
        self._enables = "spool_enable" in channels
        self._overlap_m = hydraulics.spool_overlap_m
        self._ratios = {mode: hydraulics.area_ratio(mode) for mode in MODES}
        self._speed_per_s = hydraulics.spool_gain_m2_per_s / hydraulics.supply_area_m2(MODES[0])
        self._decision_s = 1 / HYDRAULIC.rate_hz - tick_s / 2
        self._memory, self._screen = _Memory(), screen.Screen(hydraulics, safety, channels)
        self._motion, self._load = Motion(hydraulics, tick_s), Load(hydraulics)
        self._demand = demand.Demand(hydraulics, safety.travel_m(hydraulics), script_m)
        self._selector, self._valves = (
            selector.Selector(hydraulics, safety.stay_decisions),
            Valves(hydraulics, safety.max_dropout_s),
        )
        self._watch = watch.Watch(hydraulics, safety, tick_s)
        self._fresh = (self._memory, self._screen, self._motion, self._load, self._selector, self._watch)
        self._parts = {
            "progress": self._memory,
            "samples": self._screen,
            "motion": self._motion,
            "load": self._load,
            "selector": self._selector,
            "load_monitor": self._watch,
            "demand": self._demand,
            "valves": self._valves,
        }

    def refusal(self, order: Order) -> str | None:
        if refusal := reset_refusal(order, self._memory.stop_pressed):
            return refusal
        if order.kind == "target" and self._memory.stopped:
            return (
                "It has stopped, and no target outlasts that. Give it in standby, after `railloop ctl reset`."
            )
        return self._demand.refusal(order)

    def obey(self, order: Order) -> None:
        self._demand.obey(order)
        if order.kind == "policy":
            self._memory.decide_at_s = -inf
        elif order.kind in STARTS:
            self._memory.arming_since_s = inf
            if self._demand.script_m:  # the simulator has set up a new load
                self._motion.reset()
                self._load.reset()

    def observe(self, measured: Measured, now_s: float, state: State) -> list[float]:
        memory, motion, values = self._memory, self._motion, measured[0]
        gap_s, memory.now_s = now_s - memory.now_s, now_s
        self._state, self._answered, self._demand_m = state, False, 0.0
        self._overrides: list[str] = []
        self._lever = values[self._joystick] if self._joystick else 0.0
        memory.stop_pressed = self._stop > 0 and values[self._stop] >= 0.5
        ticks = 1 if gap_s < 1.5 * self.tick_s else min(round(gap_s / self.tick_s), _MAX_GAP_TICKS)
        motion.predict(memory.told_m_per_s, ticks)
        self._flaw = flaw = self._screen.flaw(measured, self._lever, now_s) or self._track(measured, now_s)
        if flaw and not state and flaw.rule == "outputs_not_confirmed" and isfinite(values[POSITION]):
            self._track(measured, now_s)  # a coupler holds its outputs until the first start
        self._trip = self._valves.confirm(values, measured[1], now_s) if not flaw else None
        self._ready = state in _DRIVING
        if self._ready:
            self._trip = self._trip or self._judge(values, gap_s)
        elif state == State.STANDBY and memory.arming_since_s is not None:
            memory.arming_since_s = min(memory.arming_since_s, now_s)
            self._ready = self._may_start(now_s - memory.arming_since_s)
        if flaw:
            return _BLIND
        a_pa, b_pa, c_pa, _, _ = pressures_pa = values[:POSITION]
        if now_s >= self._valves.done_at_s or not self._load.samples:  # as valves switch, pressures ring
            memory.load_n = self._load.update(
                self._hydraulics.sensed_load_n(a_pa, b_pa, c_pa), motion.position_m
            )
        if self._ready:
            self._find_demand()
        speed_m_per_s = motion.expected_m_per_s + motion.error_m_per_s
        return [memory.mode, self._demand_m, *pressures_pa, speed_m_per_s, motion.position_m]

    def arm(self) -> bool:
        return self._ready

    def warnings(self) -> Sequence[Trip]:
        return ()

    def reason_to_stop(self) -> Trip | None:
        memory = self._memory
        if memory.stop_pressed:
            return Trip("emergency_stop", "pressed")
        trip = self._trip or self._demand.reason_to_stop(memory.now_s)
        if trip and trip.rule == "stalled" and self._demand_m > 0 and self._selector.mode == CLOSED:
            cause = f"no mode can lift {memory.load_n / 1e3:.0f} kN any higher"
            return Trip(trip.rule, f"{trip.detail}, as {cause}")
        return trip

    def wants_decision(self) -> bool:
        return self._memory.now_s >= self._memory.decide_at_s

    def reason_to_hand_over(self, requested: Sequence[float]) -> Trip | None:
        """Rule 2 makes any finite scores safe."""
        self._answered = True
        return None

    def actuate(self, requested: Sequence[float], state: State) -> Actuation:
        memory, demand_m, overrides, mode = self._memory, self._demand_m, self._overrides, CLOSED
        driving = state in _DRIVING
        if driving and self._flaw:
            overrides.append(self._flaw.rule)
        elif driving:
            # While a policy is only late, the last decision stands.
            due = memory.now_s >= memory.decide_at_s and (self._answered or state == State.DEGRADED)
            if due or state != self._state:
                self._decide(requested, state)
            if demand_m > 0:
                mode = self._selector.permitted(memory.load_n, overrides)
            elif demand_m < 0:
                mode = self._hydraulics.lowering_mode
        spool_m = memory.told_m_per_s = 0.0
        if self._valves.head_for(mode, memory.now_s) and mode != CLOSED:
            overlap_m = self._overlap_m
            spool_m = compensated_m(demand_m, overlap_m, self._ratios[mode])
            memory.told_m_per_s = self._speed_per_s * (
                demand_m - overlap_m if demand_m > 0 else demand_m + overlap_m
            )
        memory.mode, memory.stopped = mode, state in _HALTED
        spool = (spool_m, float(driving)) if self._enables else (spool_m,)
        arming = 1.0 if not state and memory.arming_since_s is not None else 0.0
        return Actuation(
            (*spool, *self._valves.outputs[self._valves.pattern], arming), _APPLIED[mode], overrides
        )

    def is_safe(self) -> bool:
        return self._valves.are_shut(self._memory.now_s)

    def status(self) -> list[float]:
        memory, motion, target_m = self._memory, self._motion, self._demand.target_m
        if not motion.samples:
            return [memory.mode, nan, nan, nan if target_m is None else target_m, nan]
        speed_m_per_s = motion.expected_m_per_s + motion.error_m_per_s
        return [
            memory.mode,
            motion.position_m,
            speed_m_per_s,
            nan if target_m is None else target_m,
            memory.load_n,
        ]

    def reset(self) -> None:
        for part in self._fresh:
            part.reset()

    def _track(self, measured: Measured, now_s: float) -> Trip | None:
        motion = self._motion
        late_m = motion.expected_m_per_s * (now_s - measured[1][POSITION])
        surprise_m = measured[0][POSITION] + late_m - motion.position_m
        if motion.samples and abs(surprise_m) > self._most_jump_m:
            if self._state in _DRIVING:
                return Trip("sensor_implausible", f"position has jumped by {surprise_m * 1e3:.0f} mm")
            motion.reset()  # it was moved while nobody looked
            surprise_m = measured[0][POSITION]
        motion.correct(surprise_m)
        return None

    def _may_start(self, waited_s: float) -> bool:
        hindrance = self._flaw or self._trip
        if not hindrance and not self._demand.is_centred(self._lever):
            hindrance = Trip("joystick_not_centred", "let go of it before a start")
        self._trip = hindrance if waited_s > ARMING_S else None
        return not (hindrance or self._memory.stop_pressed)

    def _judge(self, values: Sequence[float], gap_s: float) -> Trip | None:
        if gap_s > self._most_gap_s:
            return missed_deadlines(gap_s)
        lasting = self._screen.lasting(self._flaw, self.tick_s)
        if self._flaw:
            return lasting
        return self._watch.check(self._motion, values, self._memory.mode, self._memory.told_m_per_s)

    def _find_demand(self) -> None:
        memory, was_lifting = self._memory, self._demand.direction > 0
        self._demand_m = self._demand.update(
            self._motion.position_m, self._lever, memory.now_s, self._overrides
        )
        if self._demand_m > 0 and not was_lifting:  # a decision made at rest says nothing of this lift
            memory.decide_at_s = -inf

    def _decide(self, scores: Sequence[float], state: State) -> None:
        memory = self._memory
        # A new lift, a new policy and the fallback are not bound by the last switch.
        present = memory.mode if memory.decide_at_s > -inf and state == self._state else CLOSED
        self._selector.decide(scores, memory.load_n, self._motion.position_m, present)
        memory.decide_at_s = memory.now_s + self._decision_s
