import json
import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from railloop.formats.table import MAX_LINES, read_columns
from railloop.formats.table_header import Column
from railloop.hal.errors import InputError
from railloop.models.steering.rail_head import rail_height_m
from railloop.tools.measure.command import measure_command
from railloop.tools.measure.files import read_scan


def rail_mm(offset_mm, scale=0.2, points=648):
    x_mm = np.linspace(-100, 100, points) * scale
    noise_mm = np.random.default_rng(0).normal(0, 0.005, points)
    return x_mm, rail_height_m((x_mm - offset_mm) / 1e3, scale) * 1e3 + noise_mm


def table(path, x_mm, z_mm):
    np.savetxt(path, np.random.default_rng(0).permutation(np.c_[x_mm, z_mm]), header="x z")
    return path


def packet(path, x_mm, z_mm):
    header = struct.pack(
        "<BBHIQBBBBIIHHH10xIIIIBHB",
        0x11,
        0,
        627,
        1,
        0,
        1,
        0,
        48,
        64,
        0,
        0,
        200,
        166,
        16384,
        *[0] * 5,
        2592,
        4,
    )
    words = np.round(np.c_[x_mm / 166, z_mm / 200] * 16384).astype("<i2")
    path.write_bytes(header + words.tobytes())
    return path


@pytest.fixture
def measure(capsys):
    def call(*scans, baseline=None, method="match", plot=None, replace=False):
        measure_command(scans, baseline, method, plot, replace=replace, as_json=True)
        return json.loads(capsys.readouterr().out)["scans"]

    return call


def test_the_real_captures_decode_to_their_stated_values(railloop, reference_data):
    captures = sorted((reference_data / "rf627").glob("*.bin"))
    scans = railloop("measure", *captures, "--baseline", captures[0], "--json")["scans"]
    assert [scan["file"] for scan in scans] == list(map(str, captures))
    assert [scan["offset_mm"] for scan in scans] == [None] * 6
    assert scans[0]["points"] == 521
    assert (scans[0]["mean_x_mm"], scans[0]["mean_z_mm"]) == pytest.approx((-1.021624, 82.3674), abs=1e-4)


@pytest.mark.parametrize(("scale", "points"), [(0.05, 648), (0.2, 20_000), (1.0, 648)])
@pytest.mark.parametrize(("method", "within"), [("match", 0.02), ("quartic", 0.5)])
def test_offsets_come_in_argument_order(measure, tmp_path, scale, points, method, within):
    base, left, right = (
        table(tmp_path / f"{mm}", *rail_mm(mm * scale, scale, points)) for mm in (5, 20, -30)
    )
    floor = table(tmp_path / "floor", np.arange(648) * 0.06, np.zeros(648))
    found = [scan["offset_mm"] for scan in measure(left, floor, right, baseline=base, method=method)]
    assert found == pytest.approx([15 * scale, None, -35 * scale], abs=within * max(scale, 0.5))


def test_without_a_baseline_the_offset_is_the_crown(measure, tmp_path):
    assert measure(table(tmp_path / "a", *rail_mm(3)))[0]["offset_mm"] == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize(("sign", "z_grows"), [(1, "up"), (-1, "down")])
def test_a_packet_is_read_either_way_up(measure, tmp_path, sign, z_grows):
    x_mm, z_mm = rail_mm(2.0)
    scan = packet(tmp_path / "a.bin", x_mm, 80 + sign * z_mm)
    (found,) = measure(scan, baseline=table(tmp_path / "b", *rail_mm(0)))
    assert (found["offset_mm"], found["z_grows"]) == (pytest.approx(2, abs=0.02), z_grows)
    assert found["mean_z_mm"] == pytest.approx(80 + sign * z_mm.mean(), abs=0.01)


def test_a_dark_scan_is_a_result(measure, tmp_path):
    (tmp_path / "dark").write_text("x,z\n1,\n2,\n")
    (found,) = measure(tmp_path / "dark")
    assert (found["points"], found["mean_x_mm"], found["offset_mm"]) == (0, None, None)


def test_a_plot_replaces_nothing_unasked(measure, tmp_path):
    scan, plot = table(tmp_path / "$a_$.csv", *rail_mm(1)), tmp_path / "fit.svg"
    plot.write_text("mine")
    with pytest.raises(InputError, match="--force"):
        measure(scan, plot=plot)
    assert plot.read_text() == "mine"
    measure(scan, baseline=scan, plot=plot, replace=True)
    assert "$a_$.csv: offset +0.000 mm" in plot.read_text()


@pytest.mark.parametrize(
    "text",
    [
        "-0.5,2\n1.25,4",
        "1.25\t4\r\n-0.5\t2\r\n3\t\r\n",
        "\ufeffx;z\n-0,5;2\n;\n1,25;4\n7;NaN\n",
        "Rail scan 3\nPoints,2\nRange,10,20\n\nX [mm],Z [mm],\n-0.5,2,\n1.25,4,\n\nEnd of data\n",
        "# made by hand\n# height (m)  lateral position (um)\n 0.002  -500 # edge\n4e-3 1250\n",
        "x (cm) z (cm)\n-0,05 0,2\n0,125 0,4\n",
        "n,z error,height in mm,x,note\n1,9,n/a,0,\n2,9,2,-0.5,ok\n3,9,4,1.25\n",
        "x,y,z\nm,m,m\n-0.0005,7,0.002\n0.00125,7,0.004\n",
        '"x","y"\n"−0,5","2"\n"1,25","4"\n',
        "Breite (cm);Höhe (cm)\n-0,05;0,2\n0,125;0,4\n",
        "Höhe;x\n2;-0,5\nHöhe;x\n4;1,25\n",
        ",,\n,-0.5,2\n,1.25,4\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "scan").write_bytes(text.encode())
    scan = read_scan(tmp_path / "scan")
    assert [*scan.x_mm, *scan.z_mm] == pytest.approx([-0.5, 1.25, 2, 4])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no rows of plain numbers"),
        (b"1,5,2,5\n1,6,2,5\n", "line 1 there are 4 columns"),
        (b"x,z\n1,5,2,5\n", "line 2 has 4 values"),
        (b"x;z\n1,234;2\n", "line 2: the comma in '1,234'"),
        (b"(1.5),2\n3,4\n", r"line 1: '\(1.5\)'"),
        (b"x,z\n1,2\nsecond,scan\n3,4\n", "line 3: 'second'"),
        (b"x,z1,z2\n1,2,3\n", "line 1: 'z1' and 'z2'"),
        (b"x (px),z (px)\n1,2\n", "line 1: .* unknown unit"),
        (b"n x z\n1 2 3\n2 3\n", "line 3 has 2 values"),
        (b"1,2\n3,1e300\n", "no point of a scan"),
        ("1,2\n".encode("utf-16-le"), "UTF-8"),
        pytest.param(b"\n" * (MAX_LINES + 1), "lines. Split it", id="long"),
        (b"\x11\x00\x73\x02" + bytes(80), "RF627|packet"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "scan").write_bytes(content)
    with pytest.raises(InputError, match=f"scan: .*({cause})"):
        read_scan(tmp_path / "scan")


@given(st.lists(st.sampled_from([*'xz,; \t\n\n"#-.', "1", "2.5", "mm", "(m)", "nan", "\n1,2"])).map("".join))
def test_any_text_gives_whole_columns_or_a_message(text):
    with suppress(InputError):
        x, z = read_columns(text.encode(), "any", [Column(name, [name], {"mm": 1.0}) for name in "xz"])
        assert x.shape == z.shape
