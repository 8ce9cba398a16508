"""railloop train hydraulic."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from railloop.config_changes import parse_changes
from railloop.config_file import load_config_as
from railloop.loops.hydraulic.config import HydraulicConfig
from railloop.tools.train import require_ready

_GOOD_SHARE = 0.03  # above the optimum


def hydraulic_command(
    source: str,
    assignments: Sequence[str],
    preset: str,
    tuning: Sequence[str],
    out: Path,
    *,
    seed: int,
    replace: bool,
) -> int:
    """Return 1 if the policy that was written is still far from the optimum."""
    config = load_config_as(HydraulicConfig, source, parse_changes(assignments))
    require_ready(out, replace, "torch", "gymnasium")
    from railloop.training.hydraulic.train import train, training_for

    training = training_for(preset, parse_changes(tuning, "--tune"))
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(f"learning from {training.steps:,} decisions", total=training.steps)

        def show(step: int, score: Mapping[str, float] | None) -> None:
            progress.update(task, completed=step)
            if score:
                progress.console.out(_describe(score), highlight=False)

        command = shlex.join(["railloop", *sys.argv[1:]])
        kept = train(config, training, out, seed=seed, command=command, replace=replace, on_progress=show)
    print(f"Wrote {out}. {_describe(kept)}")
    if kept["unfinished"]:
        print(
            f"Safety rules stopped {kept['unfinished']} of the lifts. Check the config with `railloop run`."
        )
        return 1
    if _excess(kept) > _GOOD_SHARE:
        print(f"That is over {_GOOD_SHARE:.0%}. Train for longer, with --tune steps={2 * training.steps}.")
        return 1
    changes = [word for assignment in assignments for word in ("--set", assignment)]
    print(f"Try it: {shlex.join(['railloop', 'evaluate', source, *changes, '--policy', str(out)])}")
    return 0


def _excess(score: Mapping[str, float]) -> float:
    return score["loss_kj"] / score["optimum_loss_kj"] - 1


def _describe(score: Mapping[str, float]) -> str:
    return (
        "After {step:,} decisions, on {lifts} validation lifts: {loss_kj:.2f} kJ, {0:+.2%} on the optimum; "
        "{switches} switches to its {optimum_switches}, {returns} of them back again."
    ).format(_excess(score), **score)
