import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from railloop.hal.errors import InputError
from railloop.models.hydraulic.cylinder import Hydraulics
from railloop.models.vehicle import Vehicle
from railloop.policies import load_policy
from railloop.policies.hydraulic.target import HydraulicTarget
from railloop.policies.signals import STEERING
from railloop.policies.writer import dense_model

each_engine = pytest.mark.parametrize("engine", ["native", "onnxruntime"])
FORMAT_1 = Path(__file__).with_name("data") / "format_1.onnx"  # as released: never write it again
FORMAT_2 = FORMAT_1.with_name("format_2.onnx")  # likewise


@each_engine
def test_format_1_stays_readable(engine):
    policy = load_policy(FORMAT_1, engine, vehicle=Vehicle())
    inputs = np.zeros(13)
    inputs[[0, 6]] = 1e-3, -0.5e-3  # each torque is 6 tanh(-y / 2 mm)
    assert policy(inputs) == pytest.approx(6 * np.tanh([-0.5, 0.25]), rel=1e-6)


@each_engine
def test_format_2_stays_readable(engine):
    policy = load_policy(FORMAT_2, engine, subject=HydraulicTarget())
    inputs = np.zeros(9)
    inputs[2] = 50e5  # score n is 2 (n + (1 - n / 2) pressure_a / 100 bar)
    assert policy.contract.format == 2
    assert policy(inputs) == pytest.approx([1, 2.5, 4, 5.5, 7], rel=1e-6)
    with pytest.raises(InputError, match=r"another machine: stroke_m 0\.5, not 1\. "):
        load_policy(FORMAT_2, engine, subject=HydraulicTarget(hydraulics=Hydraulics(stroke_m=1)))


def test_the_file_is_valid_onnx_that_old_runtimes_read(policy_file, random_layers):
    model = dense_model(random_layers([13, 2]))
    model.ir_version = onnx.IR_VERSION
    path = policy_file(model, made_by={"widths": (13, 2), "loss": np.float32(0.5), "data": Path("a")})
    onnx.checker.check_model(path, full_check=True)
    written = onnx.load(path)
    assert (written.ir_version, [entry.version for entry in written.opset_import]) == (7, [13])
    assert load_policy(path).contract.made_by == {"widths": [13, 2], "loss": 0.5, "data": "a"}
    assert not model.metadata_props


def test_the_writer_overwrites_only_when_asked(policy_file):
    path = policy_file()
    before = path.read_bytes()
    with pytest.raises(InputError, match="exists"):
        policy_file(output_scales=3)
    assert path.read_bytes() == before
    assert policy_file(output_scales=3, replace=True).read_bytes() != before


@pytest.mark.parametrize(
    ("weights", "changes", "cause"),
    [
        (np.ones((12, 2)), {}, "12 inputs to 2 outputs"),
        (np.ones((2, 13)), {}, r"\[in, out\]"),
        (np.full((13, 2), np.nan), {}, "not finite"),
        (np.ones((13, 2)), {"input_scales": [1, 2]}, "input_scales"),
        (np.ones((13, 2)), {"output_scales": [6, 0]}, "output_scales"),
    ],
)
def test_the_writer_refuses_what_could_not_run(weights, changes, cause, policy_file, tmp_path):
    with pytest.raises(InputError, match=cause):
        policy_file(dense_model([(weights, np.zeros(2), "linear")]), **changes)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"loop": "crane"}, "loop 'crane'"),
        ({"inputs": STEERING.inputs[::-1]}, "input 1 is 'speed_m_per_s'"),
        ({"outputs": STEERING.outputs[::-1]}, "output 1 is 'rear_torque_nm'"),
    ],
)
def test_a_policy_for_other_signals_is_refused(changes, cause, policy_file):
    with pytest.raises(InputError, match=cause):
        load_policy(policy_file(signals=replace(STEERING, **changes)))


@pytest.mark.parametrize(
    ("key", "near", "far"),
    [
        ("size", "scale", "full"),
        ("wheel_radius_m", 0.086 * 1.25, 0.086 * 1.26),
        ("half_gauge_m", 0.15 * 0.75, 0.15 * 0.74),
        ("half_wheelbase_m", 0.25, 0.26),
        ("body_mass_kg", 189.0, 190.0),
        ("body_mass_kg", 33.0, 32.0),
    ],
)
def test_another_vehicle_is_refused_and_a_changed_one_is_not(key, near, far):
    assert load_policy(FORMAT_1, vehicle=Vehicle(**{key: near})).engine == "native"
    with pytest.raises(InputError, match=f"another vehicle: {key.removeprefix('body_')}"):
        load_policy(FORMAT_1, vehicle=Vehicle(**{key: far}))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda fields: json.dumps({"format": 3, "new": 1}), "format 3.*Upgrade"),
        (lambda fields: json.dumps(fields | {"references": []}), "broken contract .references"),
        (lambda fields: json.dumps(fields | {"history": 3}), "broken contract .history"),
        (lambda fields: json.dumps(fields | {"inputs": fields["inputs"][1:]}), "reference pair's size"),
        (lambda fields: "[" * 100_000, "broken contract"),
        (lambda fields: "[]", "broken contract"),
    ],
)
def test_a_contract_that_is_not_understood_is_refused(edit, cause, tmp_path):
    model = onnx.load(FORMAT_1)
    model.metadata_props[0].value = edit(json.loads(model.metadata_props[0].value))
    onnx.save(model, tmp_path / "p.onnx")
    with pytest.raises(InputError, match=cause):
        load_policy(tmp_path / "p.onnx")


@each_engine
def test_changed_weights_fail_the_reference_pairs(engine, policy_file):
    model = onnx.load(path := policy_file())
    tensor = model.graph.initializer[0]
    tensor.raw_data = (onnx.numpy_helper.to_array(tensor) * np.float32(1.01)).tobytes()
    onnx.save(model, path)
    with pytest.raises(InputError, match=f"reference pair .* {engine} engine"):
        load_policy(path, engine)


def oversized(path):
    with path.open("wb") as file:
        file.truncate(65 * 2**20)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "no such policy.*passive, lqg"),
        (Path.mkdir, "folder"),
        (Path.touch, "empty"),
        (lambda path: path.write_text("weights: [1, 2]\n"), "not an ONNX file"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
        (oversized, "limit is 64 MiB"),
        (
            lambda path: onnx.save(dense_model([([[1]], [0], "relu")]), path),
            "no railloop contract.*railloop policy import .*p.onnx --loop steering --out",
        ),
    ],
)
def test_a_file_that_is_no_policy_is_refused_with_its_cause(make, cause, tmp_path):
    make(tmp_path / "p.onnx")
    with pytest.raises(InputError, match=rf"p\.onnx.*{cause}"):
        load_policy(tmp_path / "p.onnx")


def test_a_damaged_file_is_refused_or_answers_the_same(tmp_path):
    whole, path, inputs = FORMAT_1.read_bytes(), tmp_path / "p.onnx", np.full(13, 1e-3)
    for size in [*range(1, 400, 3), *range(400, len(whole), 500)]:
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="cut short"):
            load_policy(path)
    for place in range(400):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x81]) + whole[place + 1 :])
        try:
            policy = load_policy(path)
        except InputError:
            continue
        assert policy(inputs) == pytest.approx([6 * np.tanh(-0.5)] * 2, abs=1e-3)
