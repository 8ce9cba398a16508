"""railloop train hydraulic."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from railloop.config.changes import parse_changes
from railloop.config_file import load_config_as
from railloop.hal.extras import require_extra
from railloop.loops.hydraulic.config import HydraulicConfig
from railloop.tools.common.outputs import check_output
from railloop.tools.common.progress import progress_bar
from railloop.tools.common.text import one_line, print_trial, this_command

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
    check_output(out, replace=replace)
    require_extra("train", "torch", "gymnasium")
    from railloop.training.hydraulic.train import train, training_for

    training = training_for(preset, parse_changes(tuning, "--tune"))
    with progress_bar(f"learning from {training.steps:,} decisions") as bar:

        def show(step: int, score: Mapping[str, float] | None) -> None:
            bar.show(step, training.steps)
            if score:
                bar.say(_describe(score))

        command = this_command()
        kept = train(config, training, out, seed=seed, command=command, replace=replace, on_progress=show)
    print(one_line(f"Wrote {out}. {_describe(kept)}"))
    if kept["unfinished"]:
        print(
            f"Safety rules stopped {kept['unfinished']} of the lifts. Check the config with `railloop run`."
        )
        return 1
    if _excess(kept) > _GOOD_SHARE:
        print(f"That is over {_GOOD_SHARE:.0%}. Train for longer, with --tune steps={2 * training.steps}.")
        return 1
    print_trial("evaluate", source, assignments, out)
    return 0


def _excess(score: Mapping[str, float]) -> float:
    return score["loss_kj"] / score["optimum_loss_kj"] - 1


def _describe(score: Mapping[str, float]) -> str:
    return (
        "After {step:,} decisions, on {lifts} validation lifts: {loss_kj:.2f} kJ, {0:+.2%} on the optimum; "
        "{switches} switches to its {optimum_switches}, {returns} of them back again."
    ).format(_excess(score), **score)
