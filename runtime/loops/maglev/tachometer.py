"""Speed from a drive's encoder, by an alpha-beta-gamma filter that knows the force, so does not lag it.

A plain difference would not do: at 5 m/s, a time stamp that is 0.2 ms off makes it 0.1 m/s wrong.
"""

from math import exp, inf, isfinite, nan

from railloop.hal.devices import Drive, Encoder
from railloop.hal.samples import ValueSample
from railloop.models.maglev.machines import Machine
from railloop.runtime.loops.maglev.io import NO_ANGLE, NO_FEEDBACK

_BANDWIDTH_PER_S = 15.0  # well above the laws', and low enough to filter out a late time stamp


class Tachometer:
    """An `Input` that gives the estimated speed."""

    def __init__(self, encoder: Encoder, drive: Drive, machine: Machine) -> None:
        self._encoder = encoder
        self._drive = drive
        self._radius_m = machine.travel_m_per_rad
        self._m_per_s2_per_nm = 1 / (machine.travel_m_per_rad * machine.mass_kg)
        self._travel_m = nan
        self._at_s = -inf
        self._load_m_per_s2 = 0.0
        self._sample: ValueSample | None = None

    def read(self) -> ValueSample | None:
        angle_rad, at_s = self._encoder.read() or NO_ANGLE
        if at_s > self._at_s:
            travel_m = angle_rad * self._radius_m
            gap_s = at_s - self._at_s
            if self._sample and isfinite(self._sample.value):
                travel_m, speed = self._follow(travel_m, self._sample.value, gap_s)
            else:
                speed = (travel_m - self._travel_m) / gap_s
                self._load_m_per_s2 = 0.0
            self._travel_m = travel_m
            self._at_s = at_s
            self._sample = ValueSample(speed, at_s)
        return self._sample

    def _follow(self, travel_m: float, speed: float, gap_s: float) -> tuple[float, float]:
        gain = gap_s * (
            (self._drive.read() or NO_FEEDBACK).torque_nm * self._m_per_s2_per_nm + self._load_m_per_s2
        )
        residual_m = travel_m - self._travel_m - gap_s * (speed + gain / 2)
        kept = exp(-_BANDWIDTH_PER_S * gap_s)
        self._load_m_per_s2 += (1 - kept) ** 3 * residual_m / gap_s**2
        speed += gain + 1.5 * (1 - kept) ** 2 * (1 + kept) * residual_m / gap_s
        return travel_m - kept**3 * residual_m, speed
