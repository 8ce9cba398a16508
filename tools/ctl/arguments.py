"""railloop ctl's command line. Typer would load pydantic, and a stop must not wait for that."""

from argparse import SUPPRESS, ArgumentParser
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from railloop.tools.ctl.command import ctl_command

if TYPE_CHECKING:
    from railloop.hal.plugins import Command

_COMMANDS = {
    "status": "Show the state, policy, speed, position and timing, and how the last run ended.",
    "start": "Start a run. Real devices move only while this command runs; Ctrl-C stops.",
    "stop": "Brake to rest, and end the run.",
    "estop": "Brake to rest, and refuse to move until a reset.",
    "reset": "Return to standby after a safety stop. Nothing moves.",
    "speed": "Set the speed in m/s, for this run and those after it.",
    "jog": "Move at walking pace while this command runs; Ctrl-C stops.",
    "zero": "Say where the vehicle stands, in metres from the start of the track.",
    "target": "Set the target of a loop that has one.",
    "probe": "Push and pull the axles for a few periods of 0.63 s, to measure adhesion. Needs a run.",
    "policy": "Load a policy and put it in charge, even in motion. If it does not load, the old one stays.",
}
_WAYS = {"forward": 1, "back": -1}


def _parser(others: Iterable["Command"] = ()) -> ArgumentParser:
    common = ArgumentParser(add_help=False, argument_default=SUPPRESS)  # before the command or after it
    common.add_argument("--socket", dest="path", type=Path, metavar="FILE", help="Which loop, of several.")
    common.add_argument("--json", dest="as_json", action="store_true", help="Print one JSON object.")
    common.add_argument(
        "--unattended", action="store_true", help="Move real devices even if a lost link would not stop them."
    )
    parser = ArgumentParser("railloop ctl", description="Operate the running loop.", parents=[common])
    commands = parser.add_subparsers(dest="kind", required=True, metavar="COMMAND")
    each = {
        kind: commands.add_parser(kind, help=text, description=text, parents=[common])
        for kind, text in _COMMANDS.items()
    }
    each["start"].add_argument("--label", default="", metavar="NAME", help="The run's name, kept in its log.")
    each["speed"].add_argument("value", type=float, metavar="V")
    each["jog"].add_argument("way", choices=_WAYS)
    each["jog"].add_argument("--for", dest="for_s", type=float, metavar="S", help="Stop after this long.")
    each["zero"].add_argument("value", type=float, nargs="?", default=0.0, metavar="POSITION")
    each["target"].add_argument("value", type=float, metavar="X")
    each["probe"].add_argument("value", type=int, nargs="?", default=5, metavar="PERIODS")
    each["policy"].add_argument("label", metavar="P", help="A name, a policy file or file.py:Class.")
    for command in others:
        text = command.help.replace("%", "%%")
        commands.add_parser(command.name, help=text, description=command.help, parents=[common]).add_argument(
            "value",
            type=int if command.whole else float,
            nargs=None if command.default is None else "?",
            default=command.default,
            metavar=command.key.upper(),
        )
    return parser


def _plug_in_commands(arguments: Sequence[str]) -> list["Command"]:
    """Return the loops' own commands. A stop skips this, as finding the plug-ins takes time."""
    if any(word in _COMMANDS for word in arguments):
        return []
    from railloop.hal.plugins import every_command

    return [command for name, command in every_command().items() if name not in _COMMANDS]


def ctl_main(arguments: Sequence[str]) -> int:
    given = vars(_parser(_plug_in_commands(arguments)).parse_args(arguments or ["--help"]))
    if "way" in given:
        given["value"] = _WAYS[given.pop("way")]
    if given["kind"] == "policy":
        given["folder"] = str(Path.cwd())
    return ctl_command(**given)
