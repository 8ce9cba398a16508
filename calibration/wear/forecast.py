"""How far each wheel can still run.

A dimension's loss grows at the wheel's own rate, with scatter, and is gauged with noise. A Kalman filter
gives the rate's likelihood. The prior has heavy tails, so that readings overrule a wrong duty.
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from math import inf, nan, sqrt
from statistics import NormalDist, median
from typing import NamedTuple

import numpy as np

from railloop.calibration.wear.depot import Depot
from railloop.calibration.wear.gauge_history import History, Step
from railloop.models.wear import STAGE_M, Floats

_LOG_SPREAD = {True: 0.5, False: 1.2}  # of the rate about the duty's, by whether that was stated
_MIN_LOG_SPREAD = 0.15  # between the wheels of a depot
_TAIL_DEGREES = 4
_NOISE_PRIOR_READINGS = 12  # the stated noise weighs as much as this many readings
_MAX_SCATTER = 0.12  # over a whole life; more would explain fast wear as chance
_UNKNOWN_M2 = 1.0
_DRAWS, _GRID, _WHEELS_AT_ONCE = 512, 48, 100
_FARTHEST_M = 1e11


class Forecast(NamedTuple):
    """Each wheel's remaining life from its last entry, a row each. NaN marks what was never gauged."""

    remaining_m: Floats  # low, median and high
    limiting: Floats  # by dimension: the chance that it reaches its limit first
    loss_m: Floats
    rate: Floats
    ahead_m: Floats  # to the next gauging
    loss_ahead_sd_m: Floats  # of the loss by then, as a standard deviation
    gauged_loss_m: Floats  # the latest since reprofiling
    measured: Floats  # 1 where readings say more of the rate than the prior does


class _Fit(NamedTuple):
    """The loss at the end is `loss_m + lever_m * rate`."""

    rate: float = 0.0
    rate_sd: float = inf
    loss_m: float = nan
    lever_m: float = 0.0
    loss_sd_m: float = 0.0
    noise_factor: float = 1.0
    gauged_loss_m: float = nan
    misfit: bool = False
    gauge_sd: float = inf  # the part of `rate_sd` that does not grow with the rate
    scatter_share: float = 0.0  # the other part, as a share of the rate
    scatter_m: float = 0.0  # the variance of the loss over a distance, per distance and squared rate


def forecast(histories: Sequence[History], depot: Depot) -> Forecast:
    duty_rates = depot.duty.rates(depot.wheel).tolist()
    scatters, noise_m = (depot.tread_scatter,) * 2 + (depot.flange_scatter,), depot.gauge_noise_mm * 1e-3
    each = list(enumerate(zip(duty_rates, scatters, depot.wheel.room_m.tolist(), strict=True)))
    fits = np.array([[_fit(wheel, at, noise_m, *given) for at, given in each] for wheel in histories])
    spread = _LOG_SPREAD[depot.duty.is_stated]
    prior = np.array([_prior(fits[:, at, 0], fits[:, at, 1], duty_rates[at], spread) for at in range(3)])
    ahead_m = np.array([_ahead_m(wheel, depot) for wheel in histories])
    parts = (
        _predict(fits[at : at + _WHEELS_AT_ONCE], ahead_m[at : at + _WHEELS_AT_ONCE], prior, depot)
        for at in range(0, len(fits), _WHEELS_AT_ONCE)
    )
    return Forecast(*map(np.concatenate, zip(*parts, strict=True)))


def _ahead_m(history: History, depot: Depot) -> float:
    if depot.next_gauging_km is not None:
        return depot.next_gauging_km * 1e3
    places_m = sorted({step.at_m for step in history.steps if step.loss_m != (None,) * 3})
    return median([later - earlier for earlier, later in pairwise(places_m[-6:])] or [STAGE_M])


def _fit(history: History, at: int, noise_m: float, duty_rate: float, scatter: float, room_m: float) -> _Fit:
    steps = [each for each in history.steps if each.starts_life or each.loss_m[at] is not None]
    losses_m = [loss_m for each in steps if (loss_m := each.loss_m[at]) is not None]
    if not losses_m:
        return _Fit()
    # A single reading's distance may be the odometer's total, so this rate is a lower bound.
    lone = len(steps) == 1 and not steps[0].starts_life and (history.last.distance_m or 0) > 0
    if lone and (history.counts_from_zero or losses_m[0] > duty_rate * steps[0].at_m):
        steps.insert(0, Step(0.0, (None,) * 3, True))
    end_m = history.steps[-1].at_m
    while True:
        rough = _filter(steps, at, end_m, noise_m**2, 0.0)
        rate = max(rough.rate, 0.0) if rough.rate_sd < max(rough.rate, duty_rate) else duty_rate
        scatter_m = min(scatter**2 * STAGE_M, _MAX_SCATTER**2 * room_m / max(rate, duty_rate))
        fit = _filter(steps, at, end_m, noise_m**2, rate**2 * scatter_m)
        if not fit.misfit or len(steps) < 5:
            gauge_sd = rough.rate_sd / rough.noise_factor * fit.noise_factor
            share = sqrt(max(fit.rate_sd**2 - gauge_sd**2, 0)) / rate if rate and gauge_sd < inf else 0.0
            return fit._replace(gauge_sd=gauge_sd, scatter_share=share, scatter_m=scatter_m)
        steps = steps[len(steps) // 2 :]  # no one rate fits, and the recent one matters


def _filter(steps: Sequence[Step], at: int, end_m: float, noise_m2: float, growth_m: float) -> _Fit:
    """The filter is linear in the rate, so one pass serves every rate."""
    loss_m, lever_m, variance_m2, place_m, gauged_m = 0.0, 0.0, _UNKNOWN_M2, steps[0].at_m, nan
    levers = crossed = squares = 0.0
    degrees = -1
    for at_m, losses_m, starts_life in steps:
        reading_m = losses_m[at]
        lever_m, variance_m2 = lever_m + at_m - place_m, variance_m2 + growth_m * (at_m - place_m)
        place_m = at_m
        if starts_life:
            loss_m, lever_m, gauged_m = 0.0, 0.0, nan
            variance_m2 = 4 * noise_m2 if reading_m is None else _UNKNOWN_M2
        if reading_m is not None:
            surprise_m, weight = reading_m - loss_m, 1 / (variance_m2 + noise_m2)
            if variance_m2 < _UNKNOWN_M2:
                levers += weight * lever_m * lever_m
                crossed += weight * lever_m * surprise_m
                squares += weight * surprise_m * surprise_m
                degrees += 1
            kept = noise_m2 * weight
            loss_m, lever_m, variance_m2 = reading_m - kept * surprise_m, kept * lever_m, kept * variance_m2
            gauged_m = reading_m
    rate, degrees = crossed / levers if levers else 0.0, max(degrees, 0)
    residue = max(squares - rate * crossed, 0.0)
    factor = sqrt((_NOISE_PRIOR_READINGS + residue) / (_NOISE_PRIOR_READINGS + degrees))
    loss_sd_m = factor * sqrt(variance_m2 + growth_m * (end_m - place_m))
    misfit = residue > degrees + 4 * sqrt(2 * degrees) + 4
    rate_sd = factor / sqrt(levers) if levers else inf
    return _Fit(rate, rate_sd, loss_m, lever_m + end_m - place_m, loss_sd_m, factor, gauged_m, misfit)


def _prior(rates: Floats, sds: Floats, duty_rate: float, spread: float) -> tuple[float, float]:
    """The centre and spread of the log of a rate: the duty's, and then the well-gauged wheels'."""
    known = np.isfinite(sds)
    if known.any():
        known &= sds < np.median(rates[known]) / 3
    logs = np.log(np.maximum(rates, sds)[known])
    centre = (np.log(duty_rate) / 4 + logs.sum()) / (1 / 4 + len(logs))
    variance = (3 * spread**2 + np.sum((logs - centre) ** 2)) / (3 + len(logs))
    return centre, max(sqrt(variance), _MIN_LOG_SPREAD)


@cache
def _draws() -> tuple[Floats, Floats]:
    """Evenly spread shares and normal deviates, the same for every wheel and every call."""
    shares = (np.arange(_DRAWS) + 0.5) / _DRAWS
    deviates = np.array([NormalDist().inv_cdf(share) for share in shares])
    shuffle = np.random.default_rng(0).permuted
    return shuffle(np.tile(shares, (3, 1)), axis=-1), shuffle(np.tile(deviates, (2, 3, 1)), axis=-1)


def _drawn_rates(rate: Floats, sd: Floats, gauge_sd: Floats, share: Floats, prior: Floats) -> Floats:
    """Draw from the posterior, on a grid that is dense under both the prior and the likelihood."""
    centre, spread = prior.T[..., None]
    line = np.linspace(-1, 1, _GRID)
    width = np.where(np.isfinite(sd), sd, np.exp(centre))
    likely = np.log(np.maximum(np.maximum(rate, 0) + 5 * width * line, width / 50))
    logs = np.sort(np.dstack(np.broadcast_arrays(centre + spread * np.sinh(3 * line), likely)))
    belief = -(_TAIL_DEGREES + 1) / 2 * np.log1p(((logs - centre) / spread) ** 2 / _TAIL_DEGREES)
    tried = np.exp(logs)
    widening = 1 + (share * tried / gauge_sd) ** 2  # a slow wheel cannot have worn fast by chance
    belief -= (((tried - rate) / gauge_sd) ** 2 / widening + np.log(widening)) / 2
    density = np.exp(belief - belief.max(axis=-1, keepdims=True))
    areas = np.diff(logs) * np.sqrt(density[..., 1:] * density[..., :-1])
    mass = np.dstack([np.zeros_like(rate), areas.cumsum(axis=-1)])
    rows = 2 * np.arange(rate.size).reshape(rate.shape)  # keeps them apart in one interpolation
    return np.asarray(
        np.exp(np.interp(_draws()[0] + rows, (mass / mass[..., -1:] + rows).ravel(), logs.ravel()))
    )


def _predict(fits: Floats, ahead_m: Floats, prior: Floats, depot: Depot) -> Forecast:
    columns = np.moveaxis(fits, -1, 0)[..., None]
    rate, rate_sd, loss_m, lever_m, loss_sd_m, factor, gauged_m, _, gauge_sd, share, scatter_m = columns
    rates = _drawn_rates(rate, rate_sd, gauge_sd, share, prior)
    (now, later), room_m = _draws()[1], depot.wheel.room_m[:, None]
    losses_m = loss_m + lever_m * rates + loss_sd_m * now
    # A sudden loss, as from a flat, is not smoothed away.
    losses_m = np.fmax(losses_m, gauged_m + (now - 3) * depot.gauge_noise_mm * 1e-3)
    deviation = np.sqrt(scatter_m) * factor * later
    # Solves rate * (distance + deviation * sqrt(distance)) = what is left.
    reaches_m = (np.sqrt(deviation**2 / 4 + np.maximum(room_m - losses_m, 0) / rates) - deviation / 2) ** 2
    reaches_m = np.where(
        (losses_m >= room_m) | (gauged_m > room_m + 1e-12), 0, np.fmin(reaches_m, _FARTHEST_M)
    )
    reaches_m[np.isnan(losses_m)] = inf
    tail = (1 - depot.confidence) / 2
    span_m = ahead_m[:, None, None]
    by_then_m = np.sort(losses_m + rates * (span_m + deviation * np.sqrt(span_m)))
    return Forecast(
        np.quantile(reaches_m.min(axis=1), [tail, 0.5, 1 - tail], axis=-1).T,
        (reaches_m == reaches_m.min(axis=1, keepdims=True)).mean(axis=-1),
        np.sort(losses_m)[..., _DRAWS // 2],
        np.where(np.isnan(loss_m[..., 0]), nan, np.sort(rates)[..., _DRAWS // 2]),
        ahead_m,
        by_then_m[..., round(NormalDist().cdf(1) * _DRAWS)] - by_then_m[..., _DRAWS // 2],
        gauged_m[..., 0],
        (rate_sd < np.maximum(rate, np.exp(prior[:, :1])) * prior[:, 1:])[..., 0].astype(float),
    )
