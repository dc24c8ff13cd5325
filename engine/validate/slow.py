"""Wider intervals after a short record of slow series, which neither fitted nor held-out errors can show.

Such a record has seen only part of its range, so a fit takes too near a mean and too quick a return to it. Each
variable stands in as an AR(1) whose root ρ is uncertain. Given ρ, a forecast by the fitted r and mean errs by

    the noise  +  (ρʰ − rʰ) · (the origin's distance from the fitted mean)  +  (1 − ρʰ) · (that mean's error).
"""

from dataclasses import replace
from typing import Any

import numpy as np

from engine.analysis.sampling import evenly
from engine.data.series import Array, row_steps
from engine.prepare import Prepared
from engine.result import Fit

_HORIZONS = np.arange(1, 49)[:, None]
_MOST_ROWS, _MOST_VARIABLES, _FEWEST_PAIRS = 2000, 64, 8
_NEGLIGIBLE = 1.03
_POINTS = np.linspace(-2.5, 2.5, 11)[:, None, None]  # of ρ, in standard errors


@np.errstate(all="ignore")
def for_slow_series(fit: Fit[Any], prepared: Prepared) -> Fit[Any]:
    """The calibration, raised to this where it is lower. Both estimate one variance, so they never multiply."""
    data, model, lag_filter = prepared.unfiltered, fit.model, prepared.record.filter
    if data.inputs or len(data.y) > _MOST_ROWS or model.mean.ndim == 2:
        return fit
    if (
        fit.diagnostics.parameter_share is None or fit.options.method == "lds"
    ):  # given noise, or a textbook VAR
        return fit
    columns = evenly(len(data.variables), _MOST_VARIABLES)
    z = data.y[:, columns] - np.nanmean(data.y[:, columns], axis=0)
    root, count = _persistence(z, np.flatnonzero(row_steps(data.lengths) > 1))
    if not (known := np.isfinite(root) & (count >= _FEWEST_PAIRS)).any():
        return fit
    factors = _ratios(root.clip(0, 1 - 1 / count), count)
    if lag_filter is not None:  # after a difference, what is uncertain is the drift
        factors = np.where(lag_filter.spacing[columns] > 0, 1 + _HORIZONS / count, factors)
    needed = np.exp(np.log(factors[:, known]).mean(axis=1))
    if needed.max() < _NEGLIGIBLE:
        return fit
    measured = fit.diagnostics.held_out_factor
    given = 1.0 if measured is None else max(float(np.exp(np.log(measured).mean())), 1.0)
    ahead = np.ones(1) if model.inflation_ahead is None else model.inflation_ahead
    ahead = np.maximum(ahead.take(_HORIZONS[:, 0] - 1, mode="clip"), needed / given)
    return replace(
        fit, model=replace(model, inflation=model.inflation * ahead[0], inflation_ahead=ahead / ahead[0])
    )


def _persistence(z: Array, rows: np.ndarray) -> tuple[Array, Array]:
    """The sum of each column's AR(2) weights, which a mere oscillation keeps low, and the rows behind it."""
    table = np.stack([z[rows - 1], z[rows - 2], z[rows]])
    seen = np.isfinite(table).all(axis=0)
    (a, b, first), (_, c, second) = np.einsum("irn,jrn->ijn", *[np.where(seen, table, 0.0)] * 2)[:2]
    return (first * (c - b) + second * (a - b)) / (a * c - b * b), seen.sum(axis=0)


def _ratios(r: Array, count: Array) -> Array:
    """(horizons, n) the variance of the errors over the one that the fitted AR(1) claims."""
    centre = r + (1 + 3 * r) / count  # Kendall's bias
    rho = np.minimum(centre + _POINTS * np.sqrt((1 - r * r) / count), 1 - 0.5 / count)
    span = count * (1 - rho)
    settled = 1 / (1 - rho * rho)
    of_mean = settled * 2 * (span - 1 + np.exp(-span)) / span**2
    # The origin lies half a record after the fitted one.
    shared = settled * np.exp(-span / 2) * -np.expm1(-span) / span
    slip, pull = rho**_HORIZONS - r**_HORIZONS, 1 - r**_HORIZONS
    errors = settled * (1 - rho ** (2 * _HORIZONS) + slip**2) + pull**2 * of_mean - 2 * slip * pull * shared
    chance = np.exp(-(_POINTS**2) / 2) * np.sqrt(settled)  # under Jeffreys's prior
    return (chance * errors).sum(axis=0) / chance.sum(axis=0) * (1 - r * r) / (1 - r ** (2 * _HORIZONS))
