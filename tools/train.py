"""railloop train."""

import shlex
import sys
import tempfile
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import Progress

from railloop.config_changes import parse_changes
from railloop.config_file import load_config_as
from railloop.hal.errors import InputError
from railloop.loops.steering.config import SteeringConfig

if TYPE_CHECKING:
    from railloop.training.learning.record import Record

_DEFAULT_MINUTES = 5.0


def require_ready(out: Path, replace: bool, *packages: str) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file with --out.")
    if out.exists() and not replace:
        raise InputError(f"{out} exists. Name another with --out, or replace it with --force.")
    if not out.parent.is_dir():
        raise InputError(
            f"{out}: the folder {out.parent} does not exist. Make it, or name another with --out."
        )
    try:
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Choose another folder.") from error
    require_packages(*packages)


def require_packages(*packages: str) -> None:
    if missing := [package for package in packages if find_spec(package) is None]:
        raise InputError(
            f"This needs {missing[0]}. In the checkout, run: pip install -c constraints.txt '.[train]'"
        )


def require_ready_folder(out: Path, names: Sequence[str], replace: bool, *packages: str) -> None:
    """Make the folder if need be, for files of these names."""
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{out} cannot be made a folder: {error.strerror}. Name another with --out."
        ) from error
    for name in names:
        require_ready(out / name, replace, *packages)


def steering_command(
    sources: Sequence[str],
    assignments: Sequence[str],
    preset: str,
    tuning: Sequence[str],
    out: Path,
    **options: Any,
) -> int:
    """`options` are fields of a Job. Return 1 if the policy that was written does not yet steer."""
    configs = [load_config_as(SteeringConfig, source, parse_changes(assignments)) for source in sources]
    if options["minutes"] is None and options["steps"] is None:
        options["minutes"] = _DEFAULT_MINUTES
    if options["minutes"] is not None and not 0 < options["minutes"] < 1e6:
        raise InputError(f"--minutes {options['minutes']}: give more than 0, and less than a million.")
    from railloop.training.learning.settings import learning_for

    tuned = parse_changes(tuning, "--tune")
    if "actor_widths" in tuned and options["start"] not in (None, "linear"):
        raise InputError("--tune actor_widths: a policy given with --from keeps its shape. Leave one out.")
    if options["resume"] and out.is_file() and not options["replace"]:
        raise InputError(f"{out} exists. To train it further, keep --resume and add --force.")
    learning = learning_for(preset, tuned, fine_tuning=options["start"] is not None)
    comparing = ["stable_baselines3"] * (options["algorithm"] != "apex")
    require_ready(out, options["replace"], "torch", "gymnasium", "matplotlib", *comparing)
    from railloop.training.learning.train import Job, train

    job = Job(configs, learning, out, shlex.join(["railloop", *sys.argv[1:]]), **options)
    try:
        with Progress(console=Console(stderr=True), transient=True) as progress:
            made_by = train(job, _Display(progress).show)
    except KeyboardInterrupt:
        if job.checkpoint.exists():
            print("Interrupted. Repeat the command with --resume to go on.", file=sys.stderr)
        raise
    print(f"At the start: {_describe(made_by['at_start'])}\nKept:         {_describe(made_by['kept'])}")
    print(f"Wrote {out}: {made_by['method']}. The learning curve is in {job.folder}.")
    if not comparing and made_by["updates"] <= learning.critic_lead:
        print(
            f"The policy had no time to learn: the first {learning.critic_lead:,} updates train only the "
            f"critic, and there were {made_by['updates']:,}. Give it a larger budget."
        )
    if made_by["kept"]["completed_share"] < 1:
        print("It does not finish every episode. Train for longer before you use it.")
        return 1
    print(f"Try it: {shlex.join(['railloop', 'run', sources[0], '--policy', str(out)])}")
    return 0


class _Display:
    """A bar, and above it a line for each evaluation."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._task, self._shown = progress, progress.add_task("preparing", total=1), 0

    def show(self, record: "Record") -> None:
        text = "{steps:,} steps, {updates:,} updates, {completed_episodes} of {episodes} episodes completed"
        self._progress.update(
            self._task, description=text.format(**record.counts), completed=record.budget_share
        )
        if len(record.curve) > self._shown:
            self._shown = len(record.curve)
            self._progress.console.out(_describe(record.curve[-1]), highlight=False)


def _describe(row: Mapping[str, Any]) -> str:
    parts = [f"{row['time_s']:.0f} s", f"score {row['score']:.4f}", f"{row['completed_share']:.0%} completed"]
    for key, text in (("straight_max_y_mm", "straight"), ("curve_max_y_mm", "curve")):
        parts += [f"{text} {row[key]:.2f} mm"] if row[key] is not None else []
    return ", ".join(
        parts + ([f"{row['peak_torque_nm']:.2f} N·m"] if row["peak_torque_nm"] is not None else [])
    )


def distil_command(
    source: str, assignments: Sequence[str], out: Path, *, seed: int, steps: int | None, replace: bool
) -> None:
    config = load_config_as(SteeringConfig, source, parse_changes(assignments))
    require_ready(out, replace, "torch")
    from railloop.training.distil import distil_steering

    with Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task("", total=1)
        distil_steering(
            config.vehicle,
            out,
            seed=seed,
            replace=replace,
            on_progress=lambda stage, share: progress.update(task, description=stage, completed=share),
            **({"steps": steps} if steps else {}),
        )
    print(f"Wrote {out}. Try it: railloop run {source} --policy {out}")


def hinf_command(source: str, assignments: Sequence[str], out: Path, *, replace: bool) -> None:
    config = load_config_as(SteeringConfig, source, parse_changes(assignments))
    require_ready(out, replace, "control", "slycot")
    from railloop.training.hinf.design import design_hinf

    made_by = design_hinf(config, out, replace=replace)
    print(
        "Wrote {}: stable on {stable_on} of {randomised_vehicles} randomised vehicles.".format(out, **made_by)
    )
    changes = [word for assignment in assignments for word in ("--set", assignment)]
    print(f"Try it: {shlex.join(['railloop', 'evaluate', source, *changes, '--policy', str(out)])}")
