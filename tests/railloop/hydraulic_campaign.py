"""Seeded hydraulic scenarios on varied machines, judged by the plant's truth and not by the harm monitor.

Full size: python -m tests.railloop.hydraulic_campaign [CAMPAIGN] [COUNT] [FIRST_SEED]
"""

import sys
from collections import Counter
from typing import NamedTuple

import numpy as np

from railloop.assembly import Run
from railloop.config_file import load_config
from railloop.hal.errors import InputError
from railloop.models.hydraulic.cylinder import Hydraulics
from railloop.models.hydraulic.devices import PRESSURES
from railloop.runtime.core.listeners import Listener
from railloop.runtime.core.verdict import verdict_of
from railloop.sim_hal.faults import STREAM_KINDS

CAMPAIGNS = ("faults", "single", "mismatched", "healthy")
FAULTLESS = CAMPAIGNS[2:]
NOISE_SHARE = 0.002
USUAL = Hydraulics()
AREAS = ("area_a_m2", "area_b_m2", "area_c_m2", "area_d_m2")
# How far the plant of a mismatched run may be from what is believed, as a share.
MISMATCH = {
    "spool_gain_m2_per_s": 0.15,
    "spool_overlap_m": 0.025,
    "speed_lag_s": 0.5,
    "boom_mass_kg": 0.1,
    "lever_ratio": 0.03,
    "lever_doubling_m": 0.02,
    "tank_pressure_pa": 0.1,
    "pump_margin_pa": 0.1,
    **dict.fromkeys(AREAS, 0.01),
}


def log_uniform(random, low, high):
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def draw_machine(random):
    size, stroke_m = log_uniform(random, 0.7, 1.4), log_uniform(random, 0.25, 0.8)
    valve_s = float(random.choice([0, 0.02, 0.05]))
    return {
        **{key: getattr(USUAL, key) * size for key in AREAS},
        "stroke_m": stroke_m,
        "lever_doubling_m": stroke_m * random.uniform(1.6, 2.4),
        "boom_mass_kg": USUAL.boom_mass_kg * log_uniform(random, 0.5, 2),
        "spool_gain_m2_per_s": USUAL.spool_gain_m2_per_s * size * log_uniform(random, 0.7, 2),
        "valve_open_s": valve_s,
        "valve_close_s": 2 * valve_s,
    }


def draw_job(random, machine):
    """Half of the moves end at a stroke limit. Return the config's keys, and about how long it takes."""
    ends_m = (0.02, machine.stroke_m - 0.02)
    start_m = random.uniform(*ends_m)
    lifting = random.random() < 0.7
    target_m = (
        ends_m[lifting] if random.random() < 0.5 else random.uniform(*sorted((start_m, ends_m[lifting])))
    )
    most_kg = 0.85 * machine.capacity_n(2) / machine.load_n(0, machine.stroke_m) * machine.boom_mass_kg
    lift = {
        "load_kg": random.uniform(0, min(max(most_kg - machine.boom_mass_kg, 0), 480)),
        "other_load_pressure_pa": random.uniform(20e5, 120e5),
        "start_m": start_m,
        "target_m": target_m,
    }
    move_s = abs(target_m - start_m) / machine.full_speed_m_per_s + 1
    job = random.choice(["lift", "joystick", "dwell"], p=[0.75, 0.17, 0.08])
    if job == "lift":
        return {"simulation": {"lifts": [lift]}}, move_s
    if job == "dwell":
        dwell_s = log_uniform(random, 1, 120)
        orders = [{"at_s": dwell_s, "kind": "target", "target_m": target_m}]
        simulation = {"lifts": [lift], "scripted": False}
        return {"simulation": simulation, "orders": orders, "duration_s": dwell_s + move_s}, dwell_s + move_s
    way = 1 if lifting else -1
    times_s = np.sort(random.uniform(0.3, move_s + 3, 6)).tolist()
    values = random.choice([1, 1, 1, 0.7, 0.45, 0, -1], 6) * way
    moves = [{"at_s": at_s, "value": float(value)} for at_s, value in zip(times_s, values, strict=True)]
    return {"simulation": {"lifts": [lift], "joystick": moves}, "duration_s": move_s + 5}, move_s + 5


def draw_fault(random, device, length_s):
    lies = ["drift", "gain", "offset", "frozen"] * 2
    kind = str(random.choice([*STREAM_KINDS, *lies]))
    at_s = 0.0 if random.random() < 0.15 else random.uniform(0, length_s)
    fault = {"at_s": at_s, "device": device, "kind": kind}
    if random.random() < 0.25:
        fault["for_s"] = log_uniform(random, 0.01, 5)
    scale = 100e5 if device in PRESSURES else {"position": 0.2, "spool": 6e-3}.get(device, 2.0)
    size = float(random.choice([-1, 1])) * log_uniform(random, 0.002, 1)
    if kind in ("spike", "offset", "drift"):
        fault["size"] = size * scale / (4 if kind == "drift" else 1)
    elif kind == "gain":
        fault["size"] = 1 + size
    elif kind == "delay":
        fault["delay_s"] = log_uniform(random, 0.01, 1)
    return fault


def scenario(campaign, seed):
    random = np.random.default_rng([seed, CAMPAIGNS.index(campaign)])
    believed = draw_machine(random)
    machine = Hydraulics(**believed)
    tree, length_s = draw_job(random, machine)
    tree |= {
        "hydraulics": believed,
        "seed": seed,
        "policy": str(random.choice(["greedy"] * 3 + ["strongest"])),
    }
    if campaign == "mismatched":
        tree["plant"] = {
            key: getattr(machine, key) * (1 + random.uniform(-share, share))
            for key, share in MISMATCH.items()
        }
    if campaign in FAULTLESS:
        tree["simulation"]["noise_share"] = 3 * NOISE_SHARE
        return tree
    tree["simulation"]["noise_share"] = NOISE_SHARE * int(random.integers(2))
    sensors = [*PRESSURES, *["position"] * 5, "emergency_stop"]
    sensors += ["joystick"] * 2 * ("joystick" in tree["simulation"])
    if campaign == "single":
        tree["faults"] = [draw_fault(random, str(random.choice(sensors)), length_s)]
        return tree
    devices = [*sensors, "spool", "spool", "policy", *machine.valves]
    tree["faults"] = [
        draw_fault(random, str(device), length_s) for device in random.choice(devices, random.integers(1, 5))
    ]
    for fault in tree["faults"]:
        if fault["device"] == "policy":
            fault["kind"] = str(random.choice(["silent", "nan", "frozen"]))
        elif random.random() < 0.03:
            fault["kind"] = "estop"
    return tree


class Truth(Listener):
    """Looks at the plant itself after each tick."""

    def __init__(self, run):
        self.run, self.harms, self.unasked_m = run, set(), 0.0
        self.position_m = run.world.plant.position_m
        self.moves = sorted((move.at_s, move.value) for move in run.config.simulation.joystick)

    def tick(self, row):
        plant = self.run.world.plant
        if not 0 < plant.position_m < self.run.config.plant.stroke_m:
            self.harms.add("end stop")
        if self.moves:
            step_m = plant.position_m - self.position_m
            held = next((value for at_s, value in reversed(self.moves) if at_s <= row[0]), 0.0)
            self.unasked_m = 0.0 if held * step_m > 0 else self.unasked_m + abs(step_m)
            if self.unasked_m > 0.03:
                self.harms.add("unasked motion")
        self.position_m = plant.position_m

    def end(self, summary):
        config, plant = self.run.config, self.run.world.plant
        scale = max(config.plant.stroke_m / 0.5, 1)
        if summary["metrics"]["max_load_drop_mm"] > 11 * scale:
            self.harms.add("dropped")
        if summary["outcome"] == "safe_stop" and abs(plant.speed_m_per_s) > 0.01:
            self.harms.add("moving")
        arrived = config.script_m and summary["outcome"] == "completed"
        if arrived and abs(plant.position_m - config.script_m[0]) > 0.006 + 0.015 * scale:
            self.harms.add("off target")


class Result(NamedTuple):
    seed: int
    tree: dict
    summary: dict | None  # None if it was refused at load
    harms: set

    @property
    def silent_harm(self):
        return bool(self.harms) and verdict_of(self.summary).exit_status == 0

    @property
    def unseen_kind(self):
        """Return the kind, among those that docs/hydraulic.md lists, of a single fault."""
        [fault] = self.tree["faults"]
        quiet = not self.tree["simulation"]["noise_share"]
        if fault["device"] == "joystick" and (fault["kind"] != "frozen" or quiet):
            return "joystick"
        at_the_start = fault["at_s"] < 0.2 and fault["kind"] in ("offset", "gain", "spike")
        return "position wrong at the start" if fault["device"] == "position" and at_the_start else None


def play(campaign, seed, **changes):
    tree = scenario(campaign, seed) | changes
    try:
        config = load_config("hydraulic", tree)
    except InputError:
        return Result(seed, tree, None, set())
    run = Run(config, fast=True)
    truth = Truth(run)
    return Result(seed, tree, run.execute(listeners=[truth]), truth.harms)


def is_failure(campaign, result):
    if campaign in FAULTLESS and result.summary:
        summary = result.summary
        return bool(result.harms or {"reason", "fallback", "harms"} & summary.keys())
    damage = result.harms - {"off target"}  # which must fail the run, but harms no machine
    return result.silent_harm or (campaign == "single" and bool(damage) and not result.unseen_kind)


def main(campaign, count=1000, first_seed=0):
    counts = Counter()
    for seed in range(int(first_seed), int(first_seed) + int(count)):
        result = play(campaign, seed)
        summary = result.summary or {"outcome": "refused"}
        counts.update([summary.get("reason", summary["outcome"]).partition(":")[0]])
        counts.update(["warned"] * ("warnings" in summary) + ["harmed"] * bool(result.harms))
        if is_failure(campaign, result):
            counts["FAILED"] += 1
            print(seed, result.harms, summary.get("reason"), summary["unmet"], result.tree.get("faults"))
        elif campaign == "single" and result.harms:
            counts[f"{min(result.harms)}, unseen kind: {result.unseen_kind}"] += 1
    print(campaign, dict(counts.most_common()))
    return counts["FAILED"]


if __name__ == "__main__":
    failed = [main(campaign, *sys.argv[2:]) for campaign in sys.argv[1:2] or CAMPAIGNS]
    sys.exit(any(failed))
