"""railloop evaluate MONITOR."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from railloop.tools.commands.options import AdhesionModel, AsJson, Plant, Seed

monitors = typer.Typer(rich_markup_mode=None)


class ConfigsOrMonitor(TyperCommand):
    """A command that runs a monitor's own command when the first argument names a monitor."""

    def make_context(self, info_name: str | None, args: list[str], *more: Any, **extra: Any) -> Any:
        commands = typer.main.get_group(monitors).commands
        take_values = {name for each in self.params if not getattr(each, "is_flag", 1) for name in each.opts}
        for place, word in enumerate(args):
            if word in commands and take_values.isdisjoint(args[:place][-1:]):
                rest = args[:place] + args[place + 1 :]
                return commands[word].make_context(f"{info_name} {word}", rest, *more, **extra)
        return super().make_context(info_name, args, *more, **extra)


@monitors.command()
def adhesion(
    plant: Plant = "vehicle",
    equal_slope: Annotated[
        bool, typer.Option("--equal-slope", help="Give all levels one creep slope.")
    ] = False,
    model: AdhesionModel = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Score the adhesion classifier on fresh simulated runs, beside its baselines."""
    from railloop.tools.evaluate.adhesion import evaluate_command

    evaluate_command(plant, model, equal_slope=equal_slope, seed=seed, as_json=as_json)


@monitors.command()
def wear(
    plant: Annotated[
        str, typer.Option(metavar="NAME", help="paper, scaled to the paper's lives, or physical.")
    ] = "paper",
    lives: Annotated[int, typer.Option(metavar="N", min=20, max=100_000, help="Of 1,120 stages each.")] = 100,
    rate_error: Annotated[
        float,
        typer.Option(metavar="X", min=-0.9, max=1, help="0.1 makes wheels wear 10% faster than expected."),
    ] = 0.0,
    rate_tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="X", min=0, max=1, help="The error that advisors allow for; by default its size."
        ),
    ] = None,
    models: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="From `train wear`; by default the shipped ones.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0)] = 0,
    as_json: AsJson = False,
) -> None:
    """Score the reprofiling advisors and the wear predictor on fresh simulated data."""
    from railloop.tools.evaluate.wear import evaluate_wear_command

    evaluate_wear_command(plant, rate_error, rate_tolerance, models, lives=lives, seed=seed, as_json=as_json)
