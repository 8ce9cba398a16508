import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from railloop.hal.errors import InputError
from railloop.models.wear import Margin, Wheel, physical_increment_m
from railloop.policies.wear import DQN, PREDICTOR, Outlook, make_advisor, predictor_inputs

DATA = Path(__file__).parent / "data"
STORED = DATA / "wear_format_1"  # never regenerated
ROOM_M = Wheel().room_m


def test_files_of_format_1_give_what_they_always_gave():
    loss_m = PREDICTOR.load(STORED)(predictor_inputs(49.5e3, 1 / 600, 1e8))
    assert loss_m == pytest.approx([4.1347e-3, 4.1348e-3, 3.5154e-3], rel=1e-4)
    assert DQN.load(STORED)([0.6, 0.7, 0.9, 0.63, 0.74, 0.95]) == pytest.approx(
        [-3.38935, -2.24433], rel=1e-4
    )


def test_the_shipped_predictor_has_the_papers_size_and_follows_archards_law():
    model = onnx.load(Path(__file__).parents[2] / "policies/shipped/wear/predictor.onnx")
    assert sum(np.prod(tensor.dims) for tensor in model.graph.initializer) == 133
    duty = 49.5e3, np.array([0, 1 / 600, -1 / 600]), 1e8
    assert PREDICTOR.load()(predictor_inputs(*duty)) == pytest.approx(
        physical_increment_m(Wheel(), *duty), abs=0.4e-3
    )


@pytest.mark.parametrize("name", ["margin", "dqn"])
@pytest.mark.parametrize("leading", range(3))
def test_a_wheel_is_kept_until_any_dimension_nears_its_limit(name, leading):
    random = np.random.default_rng(0)
    shares = random.uniform(0, 1, (2000, 3))
    shares[:, leading] = 1
    after, step = random.uniform(0.1, 3, (2000, 1)), random.uniform(0.001, 0.1, (2000, 1))
    worn_m, coming_m = (after - step) * shares * ROOM_M, step * shares * ROOM_M
    due = make_advisor(name, ROOM_M, Margin())(Outlook(worn_m, worn_m * coming_m, coming_m))
    assert due[after[:, 0] > 0.99].all()
    assert not due[after[:, 0] < 0.6].any()


def test_routine_acts_only_on_a_defect_that_an_inspection_finds():
    routine = make_advisor("routine", ROOM_M, Margin())
    cases = [(1.01, True), (1.01, False), (1.0, True)]
    due = [routine(Outlook(share * ROOM_M, 0 * ROOM_M, ROOM_M, inspected)) for share, inspected in cases]
    assert due == [True, False, False]


def test_an_unknown_advisor_is_refused():
    with pytest.raises(InputError, match="margin, dqn, routine"):
        make_advisor("best", ROOM_M, Margin())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda card: card.update(format=2), "Upgrade railloop"),
        (lambda card: card["inputs"].reverse(), "in that order"),
        (lambda card: card["inputs"][2].update(scale=1.0), "edited or damaged"),
        (lambda card: card["outputs"][0].update(scale=0.0), r"outputs\.0\.scale"),
        (lambda card: card["references"][0]["inputs"].pop(), "cannot be used"),
    ],
)
def test_an_edited_file_is_refused(change, message, tmp_path):
    model = onnx.load(STORED / "predictor.onnx")
    change(card := json.loads(model.metadata_props[0].value))
    model.metadata_props[0].value = json.dumps(card)
    onnx.save(model, tmp_path / "predictor.onnx")
    with pytest.raises(InputError, match=message):
        PREDICTOR.load(tmp_path)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (STORED / "advisor.onnx", "holds the reprofiling advisor"),
        (DATA / "format_1.onnx", "metadata lacks"),
        (Path(__file__), "not an ONNX file"),
    ],
)
def test_another_kind_of_file_is_refused(source, message, tmp_path):
    shutil.copy(source, tmp_path / "predictor.onnx")
    with pytest.raises(InputError, match=message):
        PREDICTOR.load(tmp_path)
