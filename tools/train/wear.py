"""railloop train wear."""

from pathlib import Path

from railloop.hal.extras import require_extra
from railloop.models.wear import Margin
from railloop.policies.wear import DQN, PREDICTOR
from railloop.tools.common.outputs import check_output, make_folder, write_output
from railloop.tools.common.progress import progress_bar
from railloop.tools.common.text import one_line, this_command
from railloop.tools.evaluate.wear import describe
from railloop.training.wear.plants import Plant
from railloop.training.wear.scores import evaluate

_LIVES = 500


def train_wear_command(out: Path, *, seed: int, steps: int | None, replace: bool) -> None:
    names = PREDICTOR.file_name, DQN.file_name
    require_extra("train", "sklearn", "torch", "gymnasium")
    make_folder(out)
    for name in names:
        check_output(out / name, replace=replace)
    from railloop.training.wear.train import LEARNING, train_advisor, train_predictor

    learning = LEARNING.model_copy(update={"steps": steps or LEARNING.steps})
    origin = {"command": this_command(), "seed": seed}
    with progress_bar("fitting the predictor") as bar:
        predictor = train_predictor(seed, origin)
        bar.show(0, learning.steps, "learning when to reprofile")
        advisor = train_advisor(learning, seed, origin, lambda step: bar.show(step, learning.steps))
    for name, content in zip(names, (predictor, advisor), strict=True):
        write_output(out / name, content, replace=replace)
    print(one_line(f"Wrote {' and '.join(str(out / name) for name in names)}."), end="\n\n")
    print(describe(evaluate(Plant(), Margin(), _LIVES, seed, out)))
