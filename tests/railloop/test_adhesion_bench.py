"""The adhesion monitor, behind the real drivers."""

import pytest

from railloop.assembly import Run


@pytest.mark.parametrize("level", ["wet", "low"])
def test_the_level_is_found_through_the_emulated_drives(lockstep, level):
    sections = [{"length_m": 30, "adhesion": level}]
    _, config, clock = lockstep(probe=True, duration_s=3.5, track__sections=sections)
    run = Run(config, clock=clock)
    run.start()
    assert list(run.execute()["monitors"]["adhesion"]["windows"]) == ["unknown", level]  # it begins gently
