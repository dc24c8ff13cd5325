"""The one calibration of intervals, for every family.

A family says how large its errors were on the fitted rows, and what share of those rows its parameters took.
That gives the errors to expect on new rows. Where rows were held out, their errors correct that expectation,
one step ahead and further. Where none were, the fitted rows can still show how errors grow with the horizon.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from engine.analysis.moments import WILD_SQUARE, Moments
from engine.data.series import Array, Data
from engine.result import Fit

# While parameters take under this share of the values, their error moves 90% coverage by under a point.
_NEGLIGIBLE_SHARE = 0.05
_INTERPOLATING_SHARE = 0.75
_ROWS_FOR_A_STEP = 8  # of horizon, since errors that overlap say less
_LONG_STRETCH = 300
_SURE = 2.0  # standard errors by which held-out errors must depart from those expected, to count
# Fitting flatters the errors h steps ahead by its one-step factor to the power h^−0.4, as simulations show.
_FADING = 0.4
_MOST_OPTIMISM = 50.0  # beyond it, the fit all but interpolates, and its errors say nothing

# For each horizon, squared errors over their predicted variances: (rows, n), with NaN where unknown.
Squares = Mapping[int, Array]


def expected(fit: Fit[Any]) -> Fit[Any]:
    """With parameters for a share s of the values, errors are 1 − s of the noise on them, and 1 / (1 − s) on others."""
    if (share := fit.diagnostics.parameter_share) is None:
        return fit
    left = np.maximum(1 - share, 1e-2)
    inflation = fit.model.inflation / np.where(share > _NEGLIGIBLE_SHARE, left * left, left)
    # A fit that nearly interpolates leaves no residual to learn from, and cannot beat its own noise.
    return _with(fit, np.maximum(inflation, share > _INTERPOLATING_SHARE), None)


@np.errstate(all="ignore")
def by_held_out_rows(fit: Fit[Any], squares: Squares, one_stretch: bool) -> Fit[Any] | None:
    """`squares` are those of a refit to the other rows. None where they are too few to tell.

    `one_stretch` of time may have been a calm one. Unless it is long, it takes back no more than half of the
    allowance for parameters.
    """
    if 1 not in (squares := _enough(squares)):
        return None
    logs, chance = _log_means(squares[1])
    if not (known := np.isfinite(logs)).any():
        return None
    pooled = float(logs[known].mean())
    departures = np.where(known, logs - pooled, 0.0)
    # Each variable keeps as much of its own departure as the departures exceed chance.
    real = max(np.sum(departures**2) / max(known.sum() - 1, 1) - np.median(chance[known]), 0.0)
    common = _beyond_chance(pooled, _SURE**2 * _pooled_chance(squares[1], logs))
    factor = np.exp(common + departures * np.where(known, real / (real + chance), 0.0))
    growth = {1: 0.0}
    for horizon in list(squares)[1:]:
        later = _log_means(squares[horizon])[0]
        if (both := known & np.isfinite(later)).any():
            measured = float((later - logs)[both].mean())
            doubt = _pooled_chance(squares[horizon], later) * (horizon - 1) / 2
            # A penalised A is known to pass on too little noise, so there a wider interval needs no proof.
            growth[horizon] = measured if fit.loss.penalty > 0 < measured else _beyond_chance(measured, doubt)
    share = fit.diagnostics.parameter_share
    if one_stretch and len(squares[1]) < _LONG_STRETCH and share is not None:
        factor = np.maximum(factor, 1 - share)
        growth = {horizon: max(each, 0.0) for horizon, each in growth.items()}
    fit = replace(fit, diagnostics=replace(fit.diagnostics, held_out_factor=factor))
    return _with(fit, fit.model.inflation * factor, _every_horizon(growth))


def by_fitted_rows(fit: Fit[Any], squares: Squares, shrunk: bool) -> Fit[Any]:
    """Fitted errors grow rightly, but start too low.

    A model whose A is `shrunk` by a penalty passes on too little noise if anything, so it is never narrowed.
    """
    if len(squares := _enough(squares)) < 2:
        return fit
    logs = np.array([_log_means(each)[0] for each in squares.values()])
    telling = np.isfinite(logs).all(axis=0) & (logs[0] > -np.log(_MOST_OPTIMISM))
    if not telling.any():
        return fit
    pooled = logs[:, telling].mean(axis=1)
    growth = pooled - pooled[0] + max(-pooled[0], 0) * (np.power(list(squares), -_FADING) - 1)
    growth = np.maximum(growth, 0) if shrunk else growth
    return _with(fit, fit.model.inflation, _every_horizon(dict(zip(squares, growth, strict=True))))


def squares_of(data: Data, moments: Moments, inflation: Array, horizon: int, scored: np.ndarray) -> Array:
    """One entry of `Squares`, over those `scored` rows that were predicted with every input known."""
    if data.missing_u.any():
        unknown = np.concatenate([np.zeros(horizon + 1), np.cumsum(np.isnan(data.u).any(axis=1))])
        scored = scored & (unknown[horizon + 1 :] == unknown[: len(scored)])
    squares = data.y[scored]
    squares -= moments.mean[scored]
    squares *= squares
    squares /= moments.variance[scored]
    squares /= inflation
    return squares


def _with(fit: Fit[Any], inflation: Array, ahead: Array | None) -> Fit[Any]:
    return replace(fit, model=replace(fit.model, inflation=inflation, inflation_ahead=ahead))


def _enough(squares: Squares) -> Squares:
    return {horizon: each for horizon, each in squares.items() if len(each) >= _ROWS_FOR_A_STEP * horizon}


@np.errstate(divide="ignore", invalid="ignore")
def _log_means(squares: Array) -> tuple[Array, Array]:
    """(n,) the logarithm of each variable's mean square, NaN where it says nothing, and its variance by chance."""
    seen = np.isfinite(squares)
    squares, count = np.where(seen, squares, 0.0), seen.sum(axis=0)
    mean = squares.sum(axis=0) / count
    for _ in range(3):
        mean = np.minimum(squares, WILD_SQUARE * mean).sum(axis=0) / count
    # The logarithm of a mean of c squared Gaussians is too low by 1 / c.
    return np.where((mean > 1e-6) & (count >= 4), np.log(mean) + 1 / count, np.nan), 2 / count


def _pooled_chance(squares: Array, logs: Array) -> float:
    """The variance by chance of the mean of `logs`. Variables whose errors go together count as fewer."""
    relative = np.minimum(squares / np.exp(logs), WILD_SQUARE) - 1
    seen = np.isfinite(relative)
    by_row = np.where(seen, relative, 0.0).sum(axis=1)
    return float(by_row @ by_row / max(int(seen.sum()), 1) ** 2)


def _beyond_chance(value: float, variance: float) -> float:
    """Shrunk towards 0 by the share of its square that chance explains."""
    return value * max(1 - variance / value**2, 0.0) if value else 0.0


def _every_horizon(growth: Mapping[int, float]) -> Array | None:
    if len(horizons := list(growth)) < 2:
        return None
    return np.exp(np.interp(np.log(np.arange(1, horizons[-1] + 1)), np.log(horizons), list(growth.values())))
