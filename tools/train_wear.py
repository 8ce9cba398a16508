"""railloop train wear."""

import shlex
import sys
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from railloop.models.wear import Margin
from railloop.policies.wear import DQN, PREDICTOR
from railloop.policies.writer import write_content
from railloop.tools.train import require_ready_folder
from railloop.tools.wear_scores import describe
from railloop.training.wear.plants import Plant
from railloop.training.wear.scores import evaluate

_LIVES = 500


def train_wear_command(out: Path, *, seed: int, steps: int | None, replace: bool) -> None:
    names = PREDICTOR.file_name, DQN.file_name
    require_ready_folder(out, names, replace, "sklearn", "torch", "gymnasium")
    from railloop.training.wear.train import LEARNING, train_advisor, train_predictor

    learning = LEARNING.model_copy(update={"steps": steps or LEARNING.steps})
    origin = {"command": shlex.join(["railloop", *sys.argv[1:]]), "seed": seed}
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("fitting the predictor", total=None)
        predictor = train_predictor(seed, origin)
        progress.update(task, description="learning when to reprofile", total=learning.steps)
        advisor = train_advisor(learning, seed, origin, lambda step: progress.update(task, completed=step))
    for name, content in zip(names, (predictor, advisor), strict=True):
        write_content(out / name, content, replace=replace)
    print(f"Wrote {' and '.join(str(out / name) for name in names)}.\n")
    print(describe(evaluate(Plant(), Margin(), _LIVES, seed, out)))
