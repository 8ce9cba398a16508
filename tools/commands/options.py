"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

ConfigName = Annotated[str, typer.Argument(metavar="[CONFIG]", help="A YAML file or a preset's name.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=YAML", help="Change a setting, such as plant.friction=0.2."),
]
Only = Annotated[
    list[str] | None, typer.Option("--device", metavar="NAME", help="Just this device. May repeat.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Plant = Annotated[
    str, typer.Option(metavar="NAME", help="vehicle, under the probe, or axle, the paper's solid one.")
]
AdhesionModel = Annotated[
    Path | None, typer.Option(metavar="FILE", help="From `train adhesion`; by default the shipped one.")
]
