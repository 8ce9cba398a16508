"""A ratio means something only if the baseline does the loop's job."""

import numpy as np

from railloop.config_file import load_config
from railloop.policies import load_policy
from railloop.tools.bench.loops import PLAIN


def plain_beside(simulate, preset, **changes):
    run, config = simulate(preset, **changes), load_config(preset, changes)
    plain = PLAIN[preset](config, load_policy(config.policy).source, 0.01)
    frames = np.column_stack([run[f"measured_{name}"] for name in plain.columns])
    return run, plain, frames


def test_the_plain_hydraulic_loop_sets_the_same_valves_and_spool(simulate):
    run, plain, frames = plain_beside(simulate, "hydraulic", duration_s=9)
    spools_m, valves = map(np.array, zip(*map(plain.step, frames.tolist()), strict=True))
    same = (valves == run.like("command_valve")).all(axis=1)
    assert same.mean() > 0.9
    assert np.median(np.abs(spools_m - run["command_spool_m"])) < 1e-6


def test_the_plain_maglev_loop_asks_for_the_same_force(simulate):
    run, plain, frames = plain_beside(simulate, "maglev-train", duration_s=9)
    frames[:, 0] -= frames[0, 0]  # the loop's reference starts from its first reading
    forces_n = np.array(list(map(plain.step, frames[1:].tolist())))
    assert np.abs(forces_n / run["command_force_n"][1:] - 1)[300:].max() < 0.02
