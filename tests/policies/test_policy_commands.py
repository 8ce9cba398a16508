import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from railloop.hal.errors import InputError
from railloop.models.vehicle import Vehicle
from railloop.policies import load_policy
from railloop.policies.loading import read_policy_file
from railloop.policies.writer import dense_model

IMPORT = ("policy", "import", "network.onnx", "--loop", "steering", "--out", "p.onnx")


@pytest.fixture
def untrained(tmp_path, random_layers):
    onnx.save(dense_model(random_layers([13, 20, 2])), tmp_path / "network.onnx")


def test_a_bad_policy_is_written_with_a_warning_and_its_assumptions(untrained, railloop, tmp_path):
    said = railloop(*IMPORT).stdout
    for text in ("the default vehicle", "SI, in the loop's order", "speed_m_per_s", "does badly"):
        assert text in said
    before = (tmp_path / "p.onnx").read_bytes()
    assert "--force" in railloop(*IMPORT, "--action-scale", 2, status=2).stderr
    assert (tmp_path / "p.onnx").read_bytes() == before
    assert "the network itself" in railloop(*IMPORT[:-1], "network.onnx", "--force", status=2).stderr


@pytest.mark.system
def test_a_good_policy_with_a_history_steers_and_replays_exactly(railloop, tmp_path):
    shipped = read_policy_file("steering-scale")
    weights = [numpy_helper.to_array(tensor) for tensor in shipped.model.graph.initializer]
    weights[0] = np.vstack([0.05 * weights[0], 0.95 * weights[0]])
    layers = list(zip(weights[::2], weights[1::2], ["relu"] * 4 + ["tanh"], strict=True))
    onnx.save(dense_model(layers), tmp_path / "network.onnx")
    order = ",".join(f"{signal.name}:{signal.scale}" for signal in shipped.contract.inputs)
    history = ("--history", 2, "--history-order", "oldest-first", "--history-start", "repeat")
    result = railloop(*IMPORT, *history, "--input-order", order, "--action-scale", 6, "--json")
    assert (result["stable"], result["warnings"], result["engine"]) == (True, [], "native")
    info = railloop("policy", "info", "p.onnx", "--json")
    assert (info["state_size"], info["made_by"]["options"]["history"]) == (14, 2)
    summary = railloop(
        "run", "--duration", 0.5, "--policy", "p.onnx", "--set", "safety.max_tick_gap_s=10", "--json"
    )
    assert railloop("replay", summary["log"], "--json")["max_command_difference"] == 0


@pytest.mark.system
def test_the_policy_is_for_the_configs_vehicle(untrained, railloop, tmp_path):
    railloop(*IMPORT, "--config", "steering-scale", "--set", "vehicle.body_mass_kg=250")
    assert load_policy(tmp_path / "p.onnx", vehicle=Vehicle(body_mass_kg=250.0)).engine == "native"
    with pytest.raises(InputError, match="another vehicle"):
        load_policy(tmp_path / "p.onnx", vehicle=Vehicle())


def test_verify_passes_on_what_is_available_unless_an_engine_is_named(railloop, monkeypatch):
    monkeypatch.setenv("RAILLOOP_TENSORRT_PYTHON", "/nonexistent/python")
    verify = ("policy", "verify", "steering-scale", "--seconds", 0.1, "--json")
    engines = railloop(*verify)["engines"]
    assert [engines[name]["status"] for name in ("native", "onnxruntime", "tensorrt")] == [
        "ok",
        "ok",
        "unavailable",
    ]
    assert 0 < engines["native"]["max_error"] < 1e-5 < engines["native"]["latency_us"]["p50"]
    assert not railloop(*verify, "--engine", "tensorrt", status=1)["passed"]


def test_verify_fails_a_file_whose_weights_changed(policy_file, railloop):
    model = onnx.load(path := policy_file())
    model.graph.initializer[0].raw_data = bytes(len(model.graph.initializer[0].raw_data))
    onnx.save(model, path)
    assert "failed: " in railloop("policy", "verify", path, status=1).stdout


@pytest.mark.system
def test_a_wasteful_dqn_is_written_with_a_warning(railloop, tmp_path):
    onnx.save(dense_model([(np.zeros((9, 5)), [1, 0, 0, 0, 0], "linear")]), tmp_path / "network.onnx")
    command = [word.replace("steering", "hydraulic") for word in IMPORT]
    said = railloop(*command).stdout
    assert "loses 79." in said and "does badly" in said  # mode 2 throughout: 146.52 kJ against 81.60
    assert "railloop run hydraulic --policy p.onnx" in said
    assert "not hydraulic" in railloop(*command, "--force", "--config", "steering-scale", status=2).stderr


@pytest.mark.system
def test_a_maglev_network_in_its_own_units_holds_the_train(railloop, tmp_path):
    onnx.save(dense_model([([[-4.0], [-1.5], [250.0]], [25.0], "linear")]), tmp_path / "network.onnx")
    command = [word.replace("steering", "maglev") for word in IMPORT]
    order = "error_m:mm,speed_error_m_per_s:mm/s,reference_m_per_s2"
    assert railloop(*command, "--input-order", order, "--output-order", "force_n:kN", "--json")["stable"]
    assert railloop("policy", "info", "p.onnx", "--json")["machine"]["kind"] == "train"
    assert railloop("policy", "verify", "p.onnx", "--seconds", 0.1, "--engine", "native", "--json")["passed"]
