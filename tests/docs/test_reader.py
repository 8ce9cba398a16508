"""Following a page can fail, and forgives only a stall."""

import pytest

from .reader import follow


@pytest.fixture
def follow_block(tmp_path):
    def follow_block(text):
        (page := tmp_path / "page.md").write_text(f"```sh\n{text}\n```\n")
        follow(str(page), tmp_path)

    return follow_block


@pytest.mark.parametrize("command", ["echo lateral_limit; false", "true  # a stop: status 1"])
def test_another_status_than_the_stated_one_fails_at_once(command, follow_block, tmp_path):
    with pytest.raises(AssertionError, match=r"page\.md:1"):
        follow_block(command)
    assert not (tmp_path / "1").exists()


def test_a_stall_gets_another_try(follow_block, tmp_path):
    follow_block("test -d ../1 || { echo missed_deadlines; false; }\ntouch done")
    assert [path.parent.name for path in tmp_path.glob("*/done")] == ["1"]


def test_nothing_runs_beside_a_config_of_real_devices(follow_block, tmp_path):
    with pytest.raises(AssertionError, match="might reach real devices"):
        follow_block("printf 'extends: hydraulic-%s' rig > rig.yaml\ntouch done")
    assert not list(tmp_path.glob("*/done"))
