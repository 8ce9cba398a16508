"""Checks a table for torque taken at the motor, and twist with an offset. Both look like another level."""

from collections.abc import Sequence

import numpy as np

from railloop.formats.table import missing_columns
from railloop.formats.table_header import Column
from railloop.hal.errors import InputError
from railloop.models.kernel import Floats
from railloop.models.steering.adhesion import LEVEL_NAMES, PROBE_DEMAND
from railloop.runtime.monitors.adhesion.features import RADIUS_M, WHEEL_LOAD_N, probe_channels
from railloop.runtime.monitors.adhesion.network import UNKNOWN, Prediction

_LOAD_NM = RADIUS_M * WHEEL_LOAD_N
_FULL_PUSH = 0.8 * PROBE_DEMAND
_AT_WHEEL = Column("", ("wheel torque", "measured torque"), {})
_AT_MOTOR = Column("", ("motor torque",), {})
_NM_PER_RAD = 2 * 6e6  # the axle passes half of the torque on
_ZERO_RAD = 3e-5
# Where the simulated axle slips, the rail's grip alone sets its twist.
_SLIPPING_RAD = dict(zip(LEVEL_NAMES[3:], (6.5e-4, 4.2e-4, 2.55e-4, 1.5e-4), strict=True))
_SLIPPING_SPREAD = 0.12


def checked_pushes(
    name: str, content: bytes, windows: Sequence[Floats], predictions: list[Prediction]
) -> list[Prediction]:
    """Each window is `[sample, wheel]` of torque. Only a push of full amplitude confirms the scale."""
    known = [each for each, given in zip(windows, predictions, strict=True) if given.level != UNKNOWN]
    pushes = (probe_channels(each, each, RADIUS_M, WHEEL_LOAD_N)[:, 2] for each in known)
    amplitude = max(((np.nanmax(push) - np.nanmin(push)) / 2 for push in pushes), default=np.inf)
    if amplitude < _FULL_PUSH:
        no_wheel, no_motor = missing_columns(content, name, [[_AT_WHEEL], [_AT_MOTOR]])
        if no_wheel or not no_motor:
            raise InputError(
                f"{name}: the push is at most {amplitude * _LOAD_NM:.2g} N·m, where the full probe's is "
                f"{PROBE_DEMAND * _LOAD_NM:.2g}. If that is a motor's torque, multiply it by the gear ratio. "
                "If it is the wheel's, say so in the header, as in 'front wheel torque (Nm)'."
            )
    return [given.under_load(each, _LOAD_NM) for each, given in zip(windows, predictions, strict=True)]


def checked_twists(name: str, windows: Sequence[Floats], predictions: list[Prediction]) -> list[Prediction]:
    """Each window holds the twist, and perhaps the axle's torque, which tells the twist's zero."""
    whole = [rows for each in windows if len(rows := each[np.isfinite(each).all(axis=1)])]
    if not (whole and whole[0].shape[1] == 2):
        return [_without_zero(each[:, 0], given) for each, given in zip(windows, predictions, strict=True)]
    errors_rad = [each[:, 0] - each[:, 1] / _NM_PER_RAD for each in whole]
    offset_rad = np.median([each.mean() for each in errors_rad])
    # On a good rail, hunting twists the axle too.
    if abs(offset_rad) > _ZERO_RAD + 2 * np.median([each.std() for each in errors_rad]):
        raise InputError(
            f"{name}: the twist is {offset_rad * 1e3:+.2f} mrad off what its torque makes. Subtract what it "
            "reads with no torque, and give the whole axle's torque, after the gearbox."
        )
    return predictions


def _without_zero(twists_rad: Floats, given: Prediction) -> Prediction:
    usual_rad = _SLIPPING_RAD.get(given.level)
    if usual_rad and abs(np.nanmean(twists_rad) / usual_rad - 1) > _SLIPPING_SPREAD:
        return Prediction(UNKNOWN, reason="the twist's zero may be off")
    return given
