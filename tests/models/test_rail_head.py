import numpy as np
import pytest

from railloop.models.steering.rail_head import SCAN_POINTS, nominal_scan, rail_height_m


def test_drawn_head_is_the_benchmark_head_stood_upright(reference_data):
    text = (reference_data / "contact" / "MBench_UIC60_v3.prr").read_text()
    x_m, depth_m = (
        np.loadtxt(text.split("point.begin")[1].split("point.end")[0].splitlines(), comments="!").T / 1e3
    )
    upright = (x_m - 1j * depth_m) * np.exp(-1j * np.arctan(1 / 40))  # the file is canted by 1:40
    sides = upright[upright.imag > upright.imag.max() - 0.03]
    x_m, z_m = upright.real, upright.imag - upright.imag.max()
    left, right = sides[sides.real < 0], sides[sides.real > 0][::-1]
    edges_m = [np.interp(upright.imag.max() - 0.01, side.imag, side.real) for side in (left, right)]
    x_m = x_m - np.mean(edges_m)
    on_top = np.abs(x_m) < 0.035
    assert on_top.sum() > 200
    assert rail_height_m(x_m[on_top], 1.0) == pytest.approx(z_m[on_top], abs=5e-5)


@pytest.mark.parametrize("scale", [0.2, 1.0])
def test_published_dimensions(scale):
    x_m = np.array([0.0, 0.036, -0.036, 0.0749999, 0.076])
    expected_m = np.array([0.0, -0.0143, -0.0143, 0.0115 - 0.172, -0.172])
    assert rail_height_m(x_m * scale, scale) == pytest.approx(expected_m * scale, abs=1e-5 * scale)


def test_nominal_scan_is_centred():
    x_m, z_m = nominal_scan(0.2)
    assert x_m.dtype == z_m.dtype == np.float32
    assert x_m.size == z_m.size == SCAN_POINTS
    assert x_m[[0, -1]] == pytest.approx([-0.02, 0.02])
    assert z_m == pytest.approx(z_m[::-1])
