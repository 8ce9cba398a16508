import os
import subprocess
import sys

PROGRAM = """
from railloop.models.kernel import kernel

@kernel
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


def two_starts(folder):
    (folder / "program.py").write_text(PROGRAM)
    home = str(folder / "home")
    env = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "program.py"]
    return [subprocess.check_output(command, cwd=folder, env=env, text=True).strip() for _ in range(2)]


def test_the_second_start_loads_a_kernel_from_the_cache(tmp_path):
    assert two_starts(tmp_path) == ["42 0", "42 1"]


def test_a_kernel_works_where_no_cache_can_be_written(tmp_path):
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()  # a file in the folder's place stops even root
    assert two_starts(tmp_path) == ["42 0", "42 0"]
