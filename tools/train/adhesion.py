"""railloop train adhesion."""

import sys
from pathlib import Path

from railloop.hal.extras import require_extra
from railloop.tools.common.outputs import check_output
from railloop.tools.common.text import command_line, printable


def train_command(plant: str, out: Path, *, seed: int, replace: bool) -> None:
    check_output(out, replace=replace)
    require_extra("train", "sklearn")
    from railloop.training.adhesion.train import train

    print("Simulating runs, and learning from them. This takes about two minutes.", file=sys.stderr)
    windows = train(plant, out, seed=seed, replace=replace)
    print(printable(f"Wrote {out}, learned from {windows:,} windows."))
    print(printable(f"Score it: {command_line('evaluate', 'adhesion', '--plant', plant, '--model', out)}"))
