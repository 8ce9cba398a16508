import numpy as np
import pytest

from railloop.assembly import Run
from railloop.config_file import load_config
from railloop.models.hydraulic.cylinder import CLOSED, Hydraulics, Lift, papers_lifts
from railloop.policies.loading import read_policy_file
from railloop.runtime.core.listeners import Listener
from railloop.training.hydraulic.optimum import Outcome, optimum


class Modes(Listener):
    def __init__(self, columns):
        self.of_lift, self._columns = {}, [columns.index(name) for name in ("true_lift", "true_mode")]

    def tick(self, row):
        lift, mode = (int(row[column]) for column in self._columns)
        if mode > CLOSED:
            self.of_lift.setdefault(lift, []).append(mode)


def lifted(policy, lifts, noise_share):
    simulation = {"lifts": [lift.model_dump() for lift in lifts], "noise_share": noise_share}
    run = Run(load_config("hydraulic", {"policy": policy, "simulation": simulation}), fast=True)
    modes = Modes(run.ticker.columns)
    summary = run.execute(listeners=[modes])
    losses_kj = summary["metrics"]
    return summary, [Outcome(1e3 * losses_kj[f"lift_{n}_loss_kj"], held) for n, held in modes.of_lift.items()]


def unseen_lifts(count, seed=1):
    ranges = {
        "load_kg": (10, 320),
        "other_load_pressure_pa": (20e5, 120e5),
        "start_m": (0.03, 0.17),
        "target_m": (0.3, 0.47),
    }
    random = np.random.default_rng(seed)
    return [Lift(**{key: random.uniform(*ends) for key, ends in ranges.items()}) for _ in range(count)]


def test_it_is_the_papers_network_and_the_default():
    import onnx

    file = read_policy_file(load_config("hydraulic").policy)
    shapes = [
        tuple(tensor.dims) for tensor in onnx.load(file.path).graph.initializer if len(tensor.dims) == 2
    ]
    assert shapes == [(9, 70), (70, 35), (35, 5)]


def test_the_twelve_lifts_lose_at_most_2_percent_more_than_the_optimum():
    summary, outcomes = lifted("hydraulic", papers_lifts(), 0.0)
    assert (summary["outcome"], len(outcomes), summary["overrides"]) == ("completed", 12, {})
    assert 81.5 < summary["metrics"]["energy_loss_kj"] <= 83.23
    assert summary["metrics"]["rule_violations"] == 0


@pytest.mark.parametrize("count", [12, pytest.param(60, marks=pytest.mark.system)])
def test_unseen_lifts_with_three_times_the_noise_stay_near_the_optimum_without_chatter(count):
    lifts = unseen_lifts(count)
    summary, outcomes = lifted("hydraulic", lifts, 0.006)
    optima = [optimum(Hydraulics(), lift) for lift in lifts]
    assert (summary["outcome"], len(outcomes)) == ("completed", count)
    assert summary["metrics"]["rule_violations"] == 0
    assert sum(each.loss_j for each in outcomes) <= 1.03 * sum(each.loss_j for each in optima)
    assert sum(each.switches for each in outcomes) <= sum(each.switches for each in optima) + count / 6
    assert sum(each.returns for each in outcomes) <= sum(each.returns for each in optima)
    assert "mode_chatter" not in summary["overrides"]  # the network is steady by itself
