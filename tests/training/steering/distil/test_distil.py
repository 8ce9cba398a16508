import numpy as np
import pytest

from railloop.hal.errors import InputError
from railloop.models.steering.track import Section, Track
from railloop.models.vehicle import Vehicle
from railloop.policies.loading import load_policy
from railloop.training.steering.trials import Trial, drive

pytestmark = pytest.mark.system
VEHICLE = Vehicle()


@pytest.fixture
def distil(monkeypatch):
    from railloop.training.steering.distil import static_law, train

    monkeypatch.setattr(static_law, "_ITERATIONS", 25)
    monkeypatch.setattr(train, "_TEACHER_RUNS", 20)
    return train.distil_steering


def test_a_short_training_steers_the_test_track(distil, tmp_path):
    made_by = distil(VEHICLE, tmp_path / "new.onnx", seed=3, steps=1500)
    score = drive(load_policy(tmp_path / "new.onnx"), Trial(VEHICLE, 2.0), seed=0).metrics
    assert score["max_y_mm"] < 0.3
    assert made_by["command"] == "railloop train distil --seed 3"


def test_a_network_that_cannot_steer_is_not_written(distil, tmp_path):
    with pytest.raises(InputError, match="more than 1 steps"):
        distil(VEHICLE, tmp_path / "new.onnx", seed=0, steps=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "cause"), [("mine.onnx", "exists"), ("no/new.onnx", "cannot be written")])
def test_an_unusable_path_is_refused_before_any_work(distil, tmp_path, name, cause):
    (tmp_path / "mine.onnx").write_text("mine")
    with pytest.raises(InputError, match=cause):
        distil(VEHICLE, tmp_path / name, seed=0, on_progress=lambda *_: pytest.fail("work began"))
    assert (tmp_path / "mine.onnx").read_text() == "mine"


@pytest.mark.parametrize(
    "ages",
    [{}, {"profiler_age_ticks": 1, "encoder_age_ticks": 2}, {"delay_s": 0.004, "encoder_age_s": 0.0015}],
)
def test_the_linear_loop_follows_the_plant_and_has_the_right_gradient(ages):
    import torch

    from railloop.training.steering.distil.linear_loop import LinearLoop
    from railloop.training.steering.distil.static_law import StaticLaw

    quiet = Vehicle(profiler_noise_m=0, drag_nm=0, **ages)
    gain = np.kron(np.eye(2), [4000.0, 500, -1, 0, 0, 0])
    units = StaticLaw(quiet, gain).input_units[:-1]
    law = StaticLaw(quiet, np.tile(gain * units / quiet.torque_limit_nm, (8, 1, 1)))
    track = Track(sections=[Section(length_m=0.125), Section(length_m=4, radius_m=30)])
    on_plant = drive(law, Trial(quiet, 1.0, track, start_offset_m=0), seed=0).y_m
    loop = LinearLoop(quiet, 1.0, 0.01, 200)
    entry = loop.curve_entry(1 / 30)
    assert loop.respond(torch.tensor(gain), entry)[0, :, :2].numpy() == pytest.approx(
        on_plant[:200], abs=1e-5
    )
    start = torch.tensor(gain, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda gain: loop.respond(gain, entry)[..., 2].square().sum(), start, eps=1e-4
    )
