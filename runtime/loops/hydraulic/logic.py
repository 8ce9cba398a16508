"""The hydraulic loop's step: screen the samples, find the demand, and apply the paper's four rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, nan

from railloop.models.hydraulic.cylinder import CLOSED, MODES, Hydraulics, compensated_m
from railloop.policies.hydraulic.signals import HYDRAULIC
from railloop.runtime.channels.io import Measured
from railloop.runtime.core.loop import STARTS, Actuation, Order, State, Trip
from railloop.runtime.core.rules import ARMING_S, missed_deadlines, reset_refusal
from railloop.runtime.core.snapshot import Composite, Stateful, state_field
from railloop.runtime.loops.hydraulic import demand, plausibility, selector, travel_check, validation
from railloop.runtime.loops.hydraulic.estimates import Load, Motion
from railloop.runtime.loops.hydraulic.joystick_check import JoystickCheck
from railloop.runtime.loops.hydraulic.line_fit import LineFit
from railloop.runtime.loops.hydraulic.settings import Safety
from railloop.runtime.loops.hydraulic.validation import POSITION
from railloop.runtime.loops.hydraulic.valves import Valves

_DRIVING = (State.RUNNING, State.DEGRADED)
_HALTED = (State.STOPPING, State.STOPPED)
_LONGEST_GAP_S = 10.0  # that the estimate follows
_BLIND = [nan] * len(HYDRAULIC.inputs)
_APPLIED = {applied: tuple(float(mode == applied) for mode in MODES) for applied in (CLOSED, *MODES)}


@dataclass
class _Memory(Stateful):
    now_s: float = state_field("now_s", inf)
    # Infinite from a start order until its tick.
    arming_since_s: float | None = state_field("arming_since_s", None)
    decide_at_s: float = state_field("decide_at_s", -inf)
    mode: int = state_field("mode", CLOSED)
    told_m_per_s: float = state_field("told_m_per_s", 0.0)
    load_n: float = state_field("load_n", 0.0)
    weighed_at_s: float = state_field("weighed_at_s", -inf)  # when the load's samples were last good
    stop_pressed: bool = state_field("stop_pressed", False)
    stopped: bool = state_field("stopped", False)


class HydraulicLogic(Composite):
    """`channels` are the rig's, in its order. `script_m` gives a simulation's target in each episode."""

    rules: tuple[str, ...] = (
        *validation.RULES,
        *plausibility.RULES,
        *demand.RULES,
        *selector.RULES,
        "emergency_stop",
        "missed_deadlines",
        "joystick_not_centred",
        travel_check.RULE,
    )
    status_columns: tuple[str, ...] = ("mode", "position_m", "speed_m_per_s", "target_m", "load_n")
    orders_at_rest: tuple[str, ...] = ()

    def __init__(
        self,
        hydraulics: Hydraulics,
        safety: Safety,
        channels: Sequence[str],
        *,
        script_m: Sequence[float] = (),
        tick_s: float,
    ) -> None:
        self.tick_s = tick_s
        self._hydraulics = hydraulics
        # A setting is several times slower to look up than a plain attribute.
        self._most_jump_m = safety.position_jump_m(hydraulics)
        self._most_gap_s = safety.max_tick_gap_s + 1e-6
        self._oldest_s = safety.max_sample_age_s + 1e-6
        self._joystick = channels.index("joystick") if "joystick" in channels else 0
        self._stop = channels.index("emergency_stop") if "emergency_stop" in channels else 0
        self._enables = "spool_enable" in channels
        self._overlap_m = hydraulics.spool_overlap_m
        self._ratios = {mode: hydraulics.area_ratio(mode) for mode in MODES}
        self._speed_per_s = hydraulics.spool_gain_m2_per_s / hydraulics.supply_area_m2(MODES[0])
        self._decision_s = 1 / HYDRAULIC.rate_hz - tick_s / 2
        self._memory = _Memory()
        self._screen = validation.SampleValidator(hydraulics, safety, channels)
        self._motion = Motion(hydraulics, tick_s)
        self._load = Load(hydraulics, tick_s)
        self._demand = demand.Demand(hydraulics, safety.travel_m(hydraulics), script_m)
        self._selector = selector.Selector(hydraulics, safety.stay_decisions)
        self._valves = Valves(hydraulics, safety.max_dropout_s)
        self._watch = plausibility.PlausibilityChecks(hydraulics, safety, tick_s)
        self._travel = travel_check.TravelCheck(
            hydraulics, safety, tick_s, self._motion, self._load, LineFit()
        )
        self._joystick_check = JoystickCheck(tick_s)
        self._warnings: Sequence[Trip] = ()
        self._parts = {
            "progress": self._memory,
            "samples": self._screen,
            "motion": self._motion,
            "load": self._load,
            "selector": self._selector,
            "load_monitor": self._watch,
            "demand": self._demand,
            "valves": self._valves,
            "travel_check": self._travel,
            "travel_fit": self._travel.fit,
            "joystick_check": self._joystick_check,
        }

    def refusal(self, order: Order) -> str | None:
        if refusal := reset_refusal(order, self._memory.stop_pressed):
            return refusal
        if order.kind == "target" and self._memory.stopped:
            return (
                "It has stopped, and no target outlasts that. Give it in standby, after `railloop ctl reset`."
            )
        return self._demand.refusal(order)

    def apply_order(self, order: Order) -> None:
        self._demand.apply_order(order)
        if order.kind == "policy":
            self._memory.decide_at_s = -inf
        elif order.kind in STARTS:
            self._memory.arming_since_s = inf
            if self._demand.script_m:  # the simulator has set up a new load
                self._motion.reset()
                self._load.reset()

    def observe(self, measured: Measured, now_s: float, state: State) -> list[float]:
        memory = self._memory
        motion = self._motion
        values = measured[0]
        gap_s = now_s - memory.now_s
        memory.now_s = now_s
        self._state = state
        self._answered = False
        self._demand_m = 0.0
        self._overrides: list[str] = []
        self._lever = values[self._joystick] if self._joystick else 0.0
        memory.stop_pressed = self._stop > 0 and values[self._stop] >= 0.5
        ticks = 1 if gap_s < 1.5 * self.tick_s else round(min(gap_s, _LONGEST_GAP_S) / self.tick_s)
        motion.predict(memory.told_m_per_s, ticks)
        if flaw := self._screen.flaw(measured, self._lever, now_s):
            self._track_despite_a_flaw(measured, now_s)
        else:
            flaw = self._track(measured, now_s)
        self._flaw = flaw
        self._warnings = ()
        self._trip = self._valves.confirm(values, measured[1], now_s) if not flaw else None
        self._ready = state in _DRIVING
        if self._ready:
            if finding := self._trip or self._judge(measured, gap_s):
                self._note(finding)
        elif state == State.STANDBY and memory.arming_since_s is not None:
            memory.arming_since_s = min(memory.arming_since_s, now_s)
            self._ready = self._may_start(now_s - memory.arming_since_s)
        if flaw:
            return _BLIND
        a_pa, b_pa, c_pa, supply_pa, other_pa = values[:POSITION]
        if now_s >= self._valves.done_at_s or not self._load.samples:  # as valves switch, pressures ring
            sensed_n = self._hydraulics.sensed_load_n(a_pa, b_pa, c_pa)
            memory.load_n = self._load.update(sensed_n, motion.position_m)
            checked = state in _DRIVING and motion.settled
            if checked and (finding := self._travel.check(memory.mode, memory.told_m_per_s, sensed_n, now_s)):
                self._note((finding.is_fault and self._watch.frozen_position(memory.mode)) or finding)
        memory.weighed_at_s = now_s
        if self._ready:
            was_lifting = self._demand.direction > 0
            self._demand_m = self._demand.update(motion.position_m, self._lever, now_s, self._overrides)
            if self._demand_m > 0 and not was_lifting:  # a decision made at rest says nothing of this lift
                memory.decide_at_s = -inf
        speed_m_per_s = motion.expected_m_per_s + motion.error_m_per_s
        return [
            memory.mode,
            self._demand_m,
            a_pa,
            b_pa,
            c_pa,
            supply_pa,
            other_pa,
            speed_m_per_s,
            motion.position_m,
        ]

    def arm(self) -> bool:
        return self._ready

    def reason_to_stop(self) -> Trip | None:
        memory = self._memory
        if memory.stop_pressed:
            return Trip("emergency_stop", "pressed")
        trip = self._trip or self._demand.reason_to_stop(memory.now_s)
        if trip and trip.rule == "stalled" and self._demand_m > 0 and self._selector.mode == CLOSED:
            cause = f"no mode can lift {memory.load_n / 1e3:.0f} kN any higher"
            return Trip(trip.rule, f"{trip.detail}, as {cause}")
        return trip

    def warnings(self) -> Sequence[Trip]:
        return self._warnings

    def wants_decision(self) -> bool:
        return self._memory.now_s >= self._memory.decide_at_s

    def reason_to_hand_over(self, requested: Sequence[float]) -> Trip | None:
        """Rule 2 makes any finite scores safe."""
        self._answered = True
        return None

    def actuate(self, requested: Sequence[float], state: State) -> Actuation:
        memory = self._memory
        demand_m = self._demand_m
        overrides = self._overrides
        mode = CLOSED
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
        memory.mode = mode
        memory.stopped = state in _HALTED
        spool = (spool_m, float(driving)) if self._enables else (spool_m,)
        arming = 1.0 if not state and memory.arming_since_s is not None else 0.0
        return Actuation(
            (*spool, *self._valves.outputs[self._valves.pattern], arming), _APPLIED[mode], overrides
        )

    def is_safe(self) -> bool:
        return self._valves.are_shut(self._memory.now_s)

    def status(self) -> list[float]:
        """An estimate is unknown once its samples are stale."""
        memory = self._memory
        motion = self._motion
        target_m = self._demand.target_m
        oldest_s = memory.now_s - self._oldest_s
        tracked = motion.sampled_at_s >= oldest_s
        return [
            memory.mode,
            motion.position_m if tracked else nan,
            motion.expected_m_per_s + motion.error_m_per_s if tracked else nan,
            nan if target_m is None else target_m,
            memory.load_n if memory.weighed_at_s >= oldest_s else nan,
        ]

    def reset(self) -> None:
        for part in self._parts.values():
            if part is not self._demand and part is not self._valves:
                part.reset()

    def _note(self, finding: Trip) -> None:
        if finding.is_fault:
            self._trip = self._trip or finding
        else:
            self._warnings = (*self._warnings, finding)

    def _track_despite_a_flaw(self, measured: Measured, now_s: float) -> None:
        if self._screen.has_position(measured, now_s):
            self._track(measured, now_s)
        else:  # nothing would ever correct it
            self._motion.error_m_per_s = 0.0

    def _track(self, measured: Measured, now_s: float) -> Trip | None:
        motion = self._motion
        late_m = motion.expected_m_per_s * (now_s - measured[1][POSITION])
        surprise_m = measured[0][POSITION] + late_m - motion.position_m
        if motion.samples and abs(surprise_m) > self._most_jump_m:
            if self._state in _DRIVING:
                return Trip("sensor_implausible", f"position has jumped by {surprise_m * 1e3:.0f} mm")
            motion.reset()  # it was moved while nobody looked
            surprise_m = measured[0][POSITION]
        motion.correct(surprise_m, measured[1][POSITION])
        return None

    def _may_start(self, waited_s: float) -> bool:
        hindrance = self._flaw or self._trip
        if not hindrance and not self._demand.is_centred(self._lever):
            hindrance = Trip("joystick_not_centred", "let go of it before a start")
        self._trip = hindrance if waited_s > ARMING_S else None
        return not (hindrance or self._memory.stop_pressed)

    def _judge(self, measured: Measured, gap_s: float) -> Trip | None:
        if gap_s > self._most_gap_s:
            return missed_deadlines(gap_s)
        if self._flaw:
            return self._screen.lasting(self._flaw, self.tick_s)
        if self._screen.flawed_s:
            self._screen.forgive(self.tick_s)
        if self._joystick and self._joystick_check.is_frozen(self._lever, measured[1][self._joystick]):
            return Trip("sensor_frozen", f"joystick stays at {self._lever:.2f}, and its noise has ceased")
        return self._watch.check(self._motion, measured[0], self._memory.mode, self._memory.told_m_per_s)

    def _decide(self, scores: Sequence[float], state: State) -> None:
        memory = self._memory
        # A new lift, a new policy and the fallback are not bound by the last switch.
        present = memory.mode if memory.decide_at_s > -inf and state == self._state else CLOSED
        self._selector.decide(scores, memory.load_n, self._motion.position_m, present)
        memory.decide_at_s = memory.now_s + self._decision_s
