"""railloop calibrate."""

import json
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from railloop.calibrating.operators import Command, Operator, Person
from railloop.calibrating.procedure import Amounts, calibrate
from railloop.calibrating.store import destination, save
from railloop.calibration.record import Calibration
from railloop.config_file import load_config_as, parse_changes
from railloop.hal.errors import DeviceError, InputError
from railloop.loops.steering.config import SteeringConfig
from railloop.runtime.core.clocks import MonotonicClock, SimulatedClock
from railloop.tools.text import printable

_BASELINES = {"profilers": {"__all__": {"baseline_x_m", "baseline_z_m"}}}


class Attendance(NamedTuple):
    no_prompts: bool
    allow_torque: bool
    command: str | None
    pause_s: float | None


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
    attendance: Attendance,
    *,
    as_json: bool,
) -> None:
    config = load_config_as(SteeringConfig, source, parse_changes(assignments))
    path, operator = destination(config.calibration, out), _operator(config, attendance)
    waits = config.real_devices or isinstance(operator, Person | Command)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)  # so that a pulse ends with the brakes on
    try:
        calibration, notes = calibrate(
            config, MonotonicClock() if waits else SimulatedClock(), operator, amounts
        )
    except (DeviceError, KeyboardInterrupt) as error:
        problem = str(error) or "Interrupted."
        if as_json:
            print(json.dumps({"calibrated": False, "problem": problem}))
        raise DeviceError(f"{problem} Nothing was written.") from error
    kept = save(calibration, path)
    if path != Path(config.calibration or "").expanduser().resolve():
        notes.append(f"To use it, set calibration to {path} in the config.")
    if as_json:
        files = {"file": str(path), "previous": kept and str(kept)}
        print(
            json.dumps(
                {"calibrated": True, **files, **calibration.model_dump(exclude=_BASELINES), "notes": notes}
            )
        )
    else:
        saved = f"Wrote {path}." + (f" The one before it is {kept.name}." if kept else "")
        print(printable("\n".join([*_findings(calibration), saved, *notes])))


def _operator(config: SteeringConfig, attendance: Attendance) -> Operator:
    no_prompts, allow_torque, command, pause_s = attendance
    if command is not None and pause_s is not None:
        raise InputError("--operator and --pause are two ways to make the same moves. Give one.")
    if not no_prompts and command is None and pause_s is None and sys.stdin and sys.stdin.isatty():
        return Person()
    if config.real_devices and not config.emulator and command is None and pause_s is None:
        raise InputError(
            "Someone must move the vehicle. Run this at a terminal with prompts, "
            "or give --operator CMD or --pause S."
        )
    if not allow_torque:
        raise InputError(
            "The last step turns the wheels, and there are no prompts to ask by. Give --allow-torque."
        )
    if pause_s is not None:
        _check_range("--pause", pause_s, 0, 600)
    return Operator(pause_s or 0.0) if command is None else Command(command)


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
