"""railloop calibrate."""

import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from railloop.calibrating.operators import Command, Operator, Person
from railloop.calibrating.store import destination, save
from railloop.calibration.hydraulic.record import HydraulicCalibration
from railloop.calibration.record import Calibration, Record
from railloop.config.changes import parse_changes
from railloop.config.model import Config
from railloop.config_file import load_config
from railloop.devices.actuators import moves_real_machine
from railloop.hal.clock import Clock
from railloop.hal.errors import DeviceError, InputError
from railloop.loops.hydraulic.calibrating import procedure as hydraulic
from railloop.loops.hydraulic.config import HydraulicConfig
from railloop.loops.steering.calibrating.procedure import Amounts, calibrate
from railloop.loops.steering.config import SteeringConfig
from railloop.runtime.core.clocks import MonotonicClock, SimulatedClock
from railloop.runtime.core.log.layout import to_json
from railloop.tools.common.text import printable
from railloop.tools.ctl.terminal import LinkRule

_BASELINES = {"profilers": {"__all__": {"baseline_x_m", "baseline_z_m"}}}
_DEFAULT_REFERENCES = hydraulic.References()


class PromptOptions(NamedTuple):
    no_prompts: bool
    allow_torque: bool
    command: str | None
    pause_s: float | None
    unattended: bool = False


class _Job(NamedTuple):
    record: type[Record]
    run: Callable[[Clock, Operator], tuple[Record, list[str]]]
    findings: Callable[[Any], list[str]]
    motion: str
    consent: str  # the option that allows it


def checked_amounts(shift_mm: float, push_mm: float, pulse_share: float) -> Amounts:
    _check_range("--shift-mm", shift_mm, 1, 50)
    _check_range("--push-mm", push_mm, 100, 20_000)
    _check_range("--pulse-share", pulse_share, 0.01, 0.5)
    return Amounts(shift_mm / 1e3, push_mm / 1e3, pulse_share)


def calibrate_command(
    source: str,
    assignments: Sequence[str],
    out: Path | None,
    amounts: Amounts,
    prompt_options: PromptOptions,
    *,
    as_json: bool,
    references: hydraulic.References = _DEFAULT_REFERENCES,
) -> None:
    config = load_config(source, parse_changes(assignments))
    job = _job(config, source, amounts, references)
    path, operator = destination(config.calibration, out, job.record), _operator(config, prompt_options, job)
    if moves_real_machine(config) and not prompt_options.unattended:
        _require_watched_link(operator)
    waits = config.real_devices or isinstance(operator, Person | Command)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)  # so that a pulse ends with the brakes on
    try:
        calibration, notes = job.run(MonotonicClock() if waits else SimulatedClock(), operator)
    except (DeviceError, KeyboardInterrupt) as error:
        problem = str(error) or "Interrupted."
        if as_json:
            print(to_json({"calibrated": False, "problem": problem}))
        raise DeviceError(f"{problem} Nothing was written.") from error
    kept = save(calibration, path)
    if path != Path(config.calibration or "").expanduser().resolve():
        notes.append(f"To use it, set calibration to {path} in the config.")
    if as_json:
        files = {"file": str(path), "previous": kept and str(kept)}
        print(
            to_json(
                {"calibrated": True, **files, **calibration.model_dump(exclude=_BASELINES), "notes": notes}
            )
        )
    else:
        saved = f"Wrote {path}." + (f" The one before it is {kept.name}." if kept else "")
        print(printable("\n".join([*job.findings(calibration), saved, *notes])))


def _job(config: Config, source: str, amounts: Amounts, references: hydraulic.References) -> _Job:
    if isinstance(config, SteeringConfig):
        if references != _DEFAULT_REFERENCES:
            raise InputError("--pressures-bar and --positions-mm are for a hydraulic rig. Leave them out.")
        return _Job(
            Calibration,
            lambda clock, operator: calibrate(config, clock, operator, amounts),
            _findings,
            "turns the wheels",
            "--allow-torque",
        )
    if not isinstance(config, HydraulicConfig):
        raise InputError(f"{source}: the {config.loop} loop needs no calibration. Run `railloop check`.")
    if amounts != Amounts():
        raise InputError("--shift-mm, --push-mm and --pulse-share are for steering. Leave them out.")
    run = partial(hydraulic.calibrate, config, references=hydraulic.checked_references(config, references))
    return _Job(HydraulicCalibration, run, _hydraulic_findings, "moves the piston", "--allow-motion")


def _operator(config: Config, prompt_options: PromptOptions, job: _Job) -> Operator:
    no_prompts, allow_torque, command, pause_s, _ = prompt_options
    if command is not None and pause_s is not None:
        raise InputError("--operator and --pause are two ways to make the same moves. Give one.")
    if not no_prompts and command is None and pause_s is None and sys.stdin and sys.stdin.isatty():
        return Person()
    if config.real_devices and not config.emulator and command is None and pause_s is None:
        raise InputError(
            "Someone must make the moves. Run this at a terminal with prompts, "
            "or give --operator CMD or --pause S."
        )
    if not allow_torque:
        raise InputError(
            f"The last step {job.motion}, and there are no prompts to ask by. Give {job.consent}."
        )
    if pause_s is not None:
        _check_range("--pause", pause_s, 0, 600)
    return Operator(pause_s or 0.0) if command is None else Command(command)


def _require_watched_link(operator: Operator) -> None:
    """The last step is short, and the typed "yes" just before it proves the link. Nothing else does."""
    login = LinkRule(real_machine=True, unattended=False).check()
    if login.remote and not isinstance(operator, Person):
        raise DeviceError(
            "With no prompts, the last step would move the machine even after this remote login was lost. "
            "Calibrate with prompts, or add --unattended to move without that protection."
        )


def _check_range(option: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{option} {value:g}: give a number from {low:g} to {high:g}.")


def _findings(calibration: Calibration) -> list[str]:
    def line(name: str, what: str, factor: float, shown: str) -> str:
        found = f"{what} {factor:{shown}}{', reversed' if factor < 0 else ''}"
        return f"{name:20} {found:26} {calibration.identities()[name]}"

    return [
        *(line(name, "scale", each.scale, "+.4f") for name, each in calibration.profilers.items()),
        *(
            line(f"{name}_encoder", "scale", each.angle_scale, "+.4f")
            for name, each in calibration.wheels.items()
        ),
        *(line(name, "torque sign", each.torque_sign, "+d") for name, each in calibration.wheels.items()),
    ]


def _hydraulic_findings(calibration: HydraulicCalibration) -> list[str]:
    def line(name: str, zero: float, span: float) -> str:
        factor, unit = (
            (1e-5, " bar") if "pressure" in name else (1e3, " mm") if name == "position" else (1, "")
        )
        return (
            f"{name:20} zero {f'{zero * factor:+.3f}{unit}':14} span {span:+.4f}{', reversed' * (span < 0)}"
        )

    spool = calibration.spool
    return [
        *(line(name, each.zero, each.span) for name, each in calibration.sensors.items()),
        f"{'spool':20} overlap {spool.lifting_overlap_m * 1e3:.2f} mm lifting, "
        f"{spool.lowering_overlap_m * 1e3:.2f} mm lowering",
    ]
