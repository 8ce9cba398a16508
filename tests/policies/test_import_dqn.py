import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from railloop.hal.errors import InputError
from railloop.policies import load_policy
from railloop.policies.hydraulic.signals import HYDRAULIC
from railloop.policies.importing.importer import import_policy
from railloop.policies.importing.options import ImportOptions
from railloop.policies.targets import target_class
from railloop.policies.writer import dense_model

SCALES = np.array([6, 0.006, 1e7, 1e7, 1e7, 1e7, 1e7, 0.03, 0.5])
HIGH = ",".join(map(str, SCALES))
STATES = SCALES * np.random.default_rng(0).random((40, 9))
WEIGHTS = np.random.default_rng(1).normal(size=(9, 5))
Q_VALUES = (2 * STATES / SCALES - 1) @ WEIGHTS


@pytest.fixture
def scores(tmp_path):
    def run(model, **options):
        onnx.save(model, tmp_path / "dqn.onnx")
        subject = target_class("hydraulic")()
        import_policy(
            tmp_path / "dqn.onnx", tmp_path / "p.onnx", subject, ImportOptions(**options), replace=True
        )
        policy = load_policy(tmp_path / "p.onnx", "native", subject=subject)
        return np.array(list(map(policy, STATES)))

    return run


def linear(weights=WEIGHTS):
    return dense_model([(weights, np.zeros(5), "linear")])


def choosing(model, operator, *, keep=False):
    model.graph.node.append(helper.make_node(operator, ["outputs"], ["index"], axis=1, keepdims=0))
    model.graph.initializer.append(numpy_helper.from_array(np.array(2), "first"))
    model.graph.node.append(helper.make_node("Add", ["first", "index"], ["mode"]))
    if not keep:
        del model.graph.output[:]
    model.graph.output.append(helper.make_tensor_value_info("mode", TensorProto.INT64, [1]))
    return model


def test_the_papers_scaling(scores):
    assert scores(linear(), high=HIGH) == pytest.approx(Q_VALUES, abs=1e-4)


def test_another_order_in_other_units(scores):
    units = ["", ":mm", *[":bar"] * 5, ":mm/s", ":cm"]
    order = ",".join([name + unit for name, unit in zip(HYDRAULIC.inputs, units, strict=True)][::-1])
    options = {"high": "50,30,100,100,100,100,100,6,6", "output_order": ",".join(HYDRAULIC.outputs[::-1])}
    assert scores(linear(WEIGHTS[::-1, ::-1]), input_order=order, **options) == pytest.approx(
        Q_VALUES, abs=1e-4
    )


@pytest.mark.parametrize(
    ("operator", "sign", "keep", "output"),
    [
        ("ArgMax", 1, False, None),
        ("ArgMax", 1, True, None),
        ("ArgMax", 1, True, "mode"),
        ("ArgMin", -1, False, None),
    ],
)
def test_an_export_of_the_choice_gives_the_scores_behind_it(operator, sign, keep, output, scores):
    model = choosing(linear(sign * WEIGHTS), operator, keep=keep)
    assert scores(model, high=HIGH, output=output) == pytest.approx(Q_VALUES, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"low": "-1"}, "--high"),
        ({"low": "2", "high": "1"}, "above"),
        ({"high": "1", "std": "2"}, "not both"),
    ],
)
def test_an_unclear_range_is_refused(options, cause, scores):
    with pytest.raises(InputError, match=cause):
        scores(linear(), **options)


@pytest.mark.system
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_stable_baselines3_chooses_the_same_modes(dynamo, scores, tmp_path):
    import torch
    from gymnasium.spaces import Box, Discrete
    from stable_baselines3.dqn.policies import DQNPolicy

    torch.manual_seed(3)
    policy = DQNPolicy(Box(-1, 1, (9,)), Discrete(5), lambda _: 1e-3, net_arch=[70, 35]).eval()
    policy.q_net.q_net[0].weight.data *= 10  # so that its choice depends on the state
    torch.onnx.export(policy, (torch.zeros(1, 9),), tmp_path / "sb3.onnx", dynamo=dynamo)
    chosen = policy.predict(2 * STATES / SCALES - 1, deterministic=True)[0]
    assert len(set(chosen)) > 1
    assert scores(onnx.load(tmp_path / "sb3.onnx"), high=HIGH).argmax(axis=1).tolist() == chosen.tolist()
