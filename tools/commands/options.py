"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

ConfigName = Annotated[str, typer.Argument(metavar="[CONFIG]", help="A YAML file or a preset's name.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=YAML", help="Change a setting, such as plant.friction=0.2."),
]
Only = Annotated[
    list[str] | None, typer.Option("--device", metavar="NAME", help="Just this device. May repeat.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace what it writes, if that exists.")]
Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it: .png, .svg or .pdf.")]
PolicyOut = Annotated[Path, typer.Option(metavar="FILE", help="The policy file to write.")]
Seed = Annotated[int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Of every random draw.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Plant = Annotated[
    Literal["vehicle", "axle"],
    typer.Option(metavar="NAME", help="vehicle, under the probe, or axle, the paper's solid one."),
]
AdhesionModel = Annotated[
    Path | None, typer.Option(metavar="FILE", help="From `train adhesion`; by default the shipped one.")
]
