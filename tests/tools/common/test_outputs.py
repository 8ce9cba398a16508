import os

import pytest

from railloop.hal.errors import InputError
from railloop.tools.common.outputs import check_output, write_output


@pytest.mark.parametrize(
    ("name", "replace", "cause"),
    [
        ("mine.csv", False, "exists.*--force"),
        ("dangling.csv", False, "exists.*--force"),
        ("input.csv", True, "files to read"),
        ("link.csv", True, "files to read"),
        ("folder.csv", True, "is a folder"),
        ("pipe.csv", True, "not a file"),
        ("no/new.csv", True, "does not exist"),
        ("mine.csv/new.csv", True, "cannot write"),
        pytest.param("x" * 300 + ".csv", True, "too long", id="long"),
        ("new.xlsx", True, r"end in \.csv"),
    ],
)
def test_what_cannot_be_written_is_refused_beforehand(tmp_path, name, replace, cause):
    for each in ("mine.csv", "input.csv"):
        (tmp_path / each).write_text("mine")
    (tmp_path / "link.csv").symlink_to("input.csv")
    (tmp_path / "dangling.csv").symlink_to("no/where.csv")
    (tmp_path / "folder.csv").mkdir()
    os.mkfifo(tmp_path / "pipe.csv")
    with pytest.raises(InputError, match=cause):
        check_output(tmp_path / name, [".csv"], replace=replace, inputs=[tmp_path / "input.csv"])


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    check_output(out := tmp_path / "a.csv", replace=False)
    out.write_text("mine")
    with pytest.raises(InputError, match="--force"):
        write_output(out, b"new", replace=False)
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(out, "mine")]
