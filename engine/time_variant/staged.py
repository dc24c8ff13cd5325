"""The staged estimator: A with each equation weighted by its own noise, and then the noise from its residuals.

The rows of A are then separate problems however the errors correlate, and a few rounds settle missing cells.
"""

from dataclasses import replace

import numpy as np

from engine.data.series import Array
from engine.options import Auto
from engine.progress import Monitor
from engine.time_variant.estimate import Estimate, Estimator, Limits, Parameters
from engine.time_variant.noise import Noise
from engine.time_variant.options import TimeVariantOptions
from engine.time_variant.penalty import Penalty
from engine.time_variant.sample import Sample
from engine.time_variant.sums import Regression, Sums
from engine.time_variant.tuning import ROUGH, TIE

_ROUNDS = 20
# Missing cells are expected anew while a round gains a nat, and this much for each cell.
_GAIN = 2e-4
_SHRINKAGES = np.array([0, *np.logspace(-6, 1, 29)])


def expect_under_pooled(sample: Sample) -> None:
    """Have the sample expect its missing cells under one matrix for all steps."""
    assert sample.pooled is not None
    weights = np.repeat(sample.pooled.weights[None], len(sample.design.counts), axis=0)
    sums = sample.expect(weights, np.diag(1 / sample.pooled.variances))
    sample.expect(weights, _filling_precision(sums, weights, sample.floor))


def estimate_in_stages(
    sample: Sample,
    regression: Regression,
    noise: Noise,
    penalty: Penalty,
    limits: Limits,
    options: TimeVariantOptions,
    monitor: Monitor,
    start: Parameters | None,
) -> tuple[Estimate, Noise]:
    """`noise` weighs the equations. The one returned is the model's."""
    floor, last, start = sample.floor, -np.inf, None if sample.has_gaps else start
    rough = replace(limits, tolerance=max(limits.tolerance, ROUGH))
    for _ in range(_ROUNDS if sample.has_gaps else 0):
        start = Estimator(sample, regression, noise, penalty, rough, monitor, False).run(start).parameters
        precision = _filling_precision(regression.sums, start.weights, floor)
        regression = Regression(sample.expect(start.weights, precision), sample.design, sample.steps)
        likelihood = regression.sums.log_likelihood(start.weights, precision) + sample.log_likelihood_offset
        if likelihood - last < max(1, _GAIN * sample.cells.sum()):
            break
        last = likelihood
    found = Estimator(sample, regression, noise, penalty, limits, monitor, False).run(start)

    sums, weights, shrinkage = found.sums, found.parameters.weights, _shrinkage(options)
    if shrinkage == "auto":
        shrinkage = _choose_shrinkage(sample, sums, weights, floor, options.precision == "full")
    precision = _precision(sums.residual_products(weights) / sums.rows, shrinkage, floor)
    sums = sample.expect(weights, precision) if sample.has_gaps else sums
    likelihood = sums.log_likelihood(weights, precision) + sample.log_likelihood_offset
    shift = found.penalty - likelihood / sample.steps - found.trace[-1]
    parameters, trace = replace(found.parameters, precision=precision), [each + shift for each in found.trace]
    found = replace(found, parameters=parameters, sums=sums, log_likelihood=likelihood, trace=trace)
    return found, replace(noise, precision=precision, delta=shrinkage)


def _shrinkage(options: TimeVariantOptions) -> float | Auto | None:
    return None if options.precision == "diagonal" else options.delta


def _precision(covariance: Array, shrinkage: float | None, floor: Array) -> Array:
    """With each correlation divided by 1 + `shrinkage`, or with none."""
    variances = np.maximum(covariance.diagonal(), floor)
    if shrinkage is None:
        return np.diag(1 / variances)
    units = np.sqrt(np.outer(variances, variances))
    values, vectors = np.linalg.eigh(_correlation(covariance, units))
    root = vectors / np.sqrt(_shrunk(values, shrinkage))
    return root @ root.T / units


def _correlation(covariance: Array, units: Array) -> Array:
    correlation = covariance / units
    np.fill_diagonal(correlation, 1)
    return correlation


def _shrunk(values: Array, shrinkage: Array | float) -> Array:
    """Positive even where the residuals are collinear."""
    return (np.maximum(values, 1e-8) + shrinkage) / (1 + shrinkage)


def _filling_precision(sums: Sums, weights: Array, floor: Array) -> Array:
    """Shrunk only where there are few rows for each variable."""
    return _precision(sums.residual_products(weights) / sums.rows, (len(floor) / sums.rows) ** 2, floor)


def _choose_shrinkage(sample: Sample, sums: Sums, weights: Array, floor: Array, full: bool) -> float | None:
    """That under which each half's correlations best explain the other's. None if they are no better than none."""
    variances = np.maximum(sums.residual_squares(weights) / sums.rows, floor)
    units, halves = np.sqrt(np.outer(variances, variances)), sample.halves()
    if min(half.rows for half in halves) < 2:
        return 1.0 if full else None
    products = [half.residual_products(weights) / units for half in halves]
    sizes = [np.sqrt(np.maximum(each.diagonal(), 1e-12)) for each in products]
    correlations = [
        _correlation(each, np.outer(size, size)) for each, size in zip(products, sizes, strict=True)
    ]
    gains = np.zeros(len(_SHRINKAGES))
    for known, tested, half in zip(correlations, correlations[::-1], halves[::-1], strict=True):
        values, vectors = np.linalg.eigh(known)
        shrunk, along = (
            _shrunk(values, _SHRINKAGES[:, None]),
            np.einsum("ij,ij->j", vectors, tested @ vectors),
        )
        gains += half.rows / 2 * (len(values) - (np.log(shrunk) + along / shrunk).sum(axis=1))
    # The whole has twice the rows of a half, and so half the error to shrink.
    return float(_SHRINKAGES[gains.argmax()] / 2) if full or gains.max() > 2 * TIE else None
