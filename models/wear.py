"""Wheel wear by Archard's law, and the rule that says when to reprofile.

After "Hybrid learning strategies: integrating supervised and reinforcement techniques for railway wheel wear
management with limited measurement data". A *loss* is how far a wheel has worn from new, in metres, with
DIMENSIONS along the last axis. The functions take floats or arrays.
"""

from math import log, pi

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from railloop.models.settings import Settings
from railloop.models.vehicle import GRAVITY_M_PER_S2

Floats = NDArray[np.float64]

DIMENSIONS = ("tread", "flange_height", "flange_thickness")
STAGE_M = 1e6  # one decision is made for each stage
MASSES_KG = (14.5e3, 84.5e3)  # of the paper's wagon, empty and full
RADII_M = (300.0, 1500.0)  # of the curves, which are half of the stages

_WHEELS = 8
_TANGENT_WEAR_NUMBER = 1e-4  # per newton of wheel load
_CURVING_WEAR_NUMBER_M = 0.027  # the same, per unit of curvature
_PAPERS_LIVES = np.array([22.5, 28.5, 20.5])  # in stages: its first defects come at 23, 29 and 21
_PAPERS_CURVING_M = 300.0
_MEAN_CURVATURE_PER_M = log(RADII_M[1] / RADII_M[0]) / (RADII_M[1] - RADII_M[0]) / 2


class Wheel(Settings):
    """A full-size wagon wheel. The paper gives the limits; the rest is assumed. Gauges read millimetres."""

    tread_limit_mm: float = Field(10.0, ge=1e-3, le=100, description="the most tread wear allowed")
    flange_height_limit_mm: float = Field(36.0, gt=0, le=100, description="the highest flange allowed")
    flange_thickness_limit_mm: float = Field(28.0, gt=0, le=100, description="the thinnest flange allowed")
    new_flange_height_mm: float = Field(28.0, gt=0, le=100, description="of a new or reprofiled wheel")
    new_flange_thickness_mm: float = Field(32.5, gt=0, le=100, description="of a new or reprofiled wheel")
    radius_m: float = Field(0.42, ge=0.01, le=2, description="of the rolling circle")
    tread_band_m: float = Field(0.04, ge=1e-4, le=0.2, description="the width over which the tread wears")
    flange_band_m: float = Field(0.015, ge=1e-4, le=0.2, description="the width over which the flange wears")
    wear_m3_per_j: float = Field(5e-13, ge=1e-17, le=1e-9, description="Archard's volume per friction work")

    @model_validator(mode="after")
    def _check(self) -> "Wheel":
        if self.flange_height_limit_mm <= self.new_flange_height_mm:
            raise ValueError("a flange grows higher: set flange_height_limit_mm above new_flange_height_mm")
        if self.flange_thickness_limit_mm >= self.new_flange_thickness_mm:
            raise ValueError("a flange thins: set flange_thickness_limit_mm below new_flange_thickness_mm")
        return self

    @property
    def room_m(self) -> Floats:
        """The loss at the limits. A dimension is defective once its loss is greater."""
        return self.loss_m([self.tread_limit_mm, self.flange_height_limit_mm, self.flange_thickness_limit_mm])

    def loss_m(self, gauged_mm: ArrayLike) -> Floats:
        """From a gauge's tread wear, flange height and flange thickness."""
        return (np.asarray(gauged_mm, np.float64) - self._new_mm) * [1e-3, 1e-3, -1e-3]

    def gauged_mm(self, loss_m: ArrayLike) -> Floats:
        return self._new_mm + np.asarray(loss_m, np.float64) * [1e3, 1e3, -1e3]

    @property
    def _new_mm(self) -> Floats:
        return np.array([0.0, self.new_flange_height_mm, self.new_flange_thickness_mm])


def archard_loss_m(wheel: Wheel, tread_work_j: ArrayLike, flange_work_j: ArrayLike = 0.0) -> Floats:
    """The worn volume spreads round the wheel. What the tread loses, the flange gains in height."""
    section_m2_per_j = wheel.wear_m3_per_j / (2 * pi * wheel.radius_m)
    tread_m = section_m2_per_j * np.asarray(tread_work_j) / wheel.tread_band_m
    flange_m = section_m2_per_j * np.asarray(flange_work_j) / wheel.flange_band_m
    return np.stack(np.broadcast_arrays(tread_m, tread_m, flange_m), axis=-1)


def physical_increment_m(
    wheel: Wheel, mass_kg: ArrayLike, curvature_per_m: ArrayLike, distance_m: ArrayLike = STAGE_M
) -> Floats:
    """The expected loss of one of a wagon's eight wheels."""
    load_by_distance_j = np.multiply(mass_kg, distance_m) * GRAVITY_M_PER_S2 / _WHEELS
    curving = _CURVING_WEAR_NUMBER_M * np.abs(curvature_per_m)
    tread_work_j = load_by_distance_j * (_TANGENT_WEAR_NUMBER + curving)
    return archard_loss_m(wheel, tread_work_j, load_by_distance_j * curving)


def paper_scaled_increment_m(
    wheel: Wheel, mass_kg: ArrayLike, curvature_per_m: ArrayLike, distance_m: ArrayLike = STAGE_M
) -> Floats:
    """Not physical: on the mean duty, a wheel reaches its limits when the paper's does."""
    mean_curving = 1 + _PAPERS_CURVING_M * _MEAN_CURVATURE_PER_M
    curving = (1 + _PAPERS_CURVING_M * np.abs(curvature_per_m)) / mean_curving
    stages = np.multiply(mass_kg, distance_m) / (np.mean(MASSES_KG) * STAGE_M) * curving
    return np.asarray(np.multiply.outer(stages, wheel.room_m / _PAPERS_LIVES))


class Margin(Settings):
    """The rule to reprofile when the loss could pass a limit by the end of the coming stage."""

    deviations: float = Field(4.5, ge=0, le=10, description="the margin, in standard deviations of the loss")
    scatter: float = Field(0.05, ge=0, le=1, description="standard deviation of a stage's loss, as a share")
    rate_tolerance: float = Field(0.0, ge=0, le=1, description="0.1 if wear may be 10% faster than expected")

    def highest_loss_m(self, expected_m: ArrayLike, squares_m2: ArrayLike) -> Floats:
        """Takes the sums of the stages' expected increments, and of their squares, since reprofiling."""
        spread_m = self.deviations * self.scatter * np.sqrt(squares_m2)
        return np.asarray((1 + self.rate_tolerance) * np.add(expected_m, spread_m))

    def is_due(self, room_m: Floats, expected_m: ArrayLike, squares_m2: ArrayLike) -> NDArray[np.bool_]:
        """The sums include the coming stage."""
        return np.asarray((self.highest_loss_m(expected_m, squares_m2) > room_m).any(axis=-1))
