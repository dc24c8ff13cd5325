"""The noise precision: given, estimated together with A, or frozen from held-out residuals."""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array
from engine.errors import InputError
from engine.numerics.lasso.graphical import graphical_lasso
from engine.time_variant.pilot import HeldOutResiduals
from engine.time_variant.sums import Regression, Sums

# Weaker correlations than this change a variance by under 5%.
_TELLING = 0.2


@dataclass(frozen=True)
class Noise:
    """How the precision follows the residuals. All in the units of the fit."""

    precision: Array  # (n, n) its value; where it is `joint`, the one to start from
    estimated: bool = False
    joint: bool = False
    delta: float | None = None  # the l1 weight on a full precision
    floor: Array | float = 0.0

    def penalty(self, precision: Array) -> float:
        return self.delta * float(np.abs(precision).sum()) if self.delta else 0.0

    def at_zero(self, regression: Regression) -> Array:
        """The precision where Δ = 0, at which λ_max is taken. A joint one is that of the data themselves."""
        if not self.joint:
            return self.precision
        weights = regression.with_intercepts(np.zeros_like(regression.cross))
        return self.best_for(regression.sums, weights, regression.steps)

    def best_for(self, sums: Sums, weights: Array, steps: float, burden: Array | float = 0.0) -> Array:
        """The precision that minimises the objective. `burden` (n,) is a penalty proportional to it."""
        if self.delta is None:
            variances = (sums.residual_squares(weights) + 2 * steps * burden) / sums.rows
            return np.diag(1 / np.maximum(variances, self.floor))
        return self.from_covariance(sums.residual_products(weights) / sums.rows, steps / sums.rows)

    def from_covariance(self, covariance: Array, steps_per_row: float) -> Array:
        if self.delta is None:
            return np.diag(1 / np.maximum(covariance.diagonal(), self.floor))
        return graphical_lasso(_floored(covariance, self.floor), 2 * self.delta * steps_per_row)


def given_precision(precision: str | list[float] | list[list[float]], n: int) -> Array | None:
    """The user's Σ⁻¹ as a checked matrix, or None where it is to be estimated."""
    if isinstance(precision, str):
        return np.eye(n) if precision == "identity" else None
    lengths = {len(row) for row in precision if isinstance(row, list)}
    if len(precision) != n or lengths - {n}:
        given = f"{len(precision)} rows of {' or '.join(map(str, lengths))}" if lengths else len(precision)
        raise InputError(
            f"`precision` has the wrong shape: {given} entries. For these {n} variables give a {n} × {n} "
            f"matrix, or a diagonal of length {n}."
        )
    matrix = np.array(precision) if lengths else np.diag(precision)
    if not (usable := (matrix.diagonal() > 1e-200) & (matrix.diagonal() < 1e200)).all():
        i = int(usable.argmin())
        raise InputError(
            f"`precision` must be positive definite, but its diagonal entry {i} is {matrix[i, i]:g}. "
            "Each must lie between 1e-200 and 1e200."
        )
    size = np.sqrt(matrix.diagonal())
    unit = matrix / np.outer(size, size)
    if np.abs(unit - unit.T).max() > 1e-8:
        i, j = np.unravel_index(np.abs(unit - unit.T).argmax(), unit.shape)
        raise InputError(
            f"`precision` must be symmetric, but [{i}][{j}] is {matrix[i, j]:g} and [{j}][{i}] is "
            f"{matrix[j, i]:g}. Send (P + Pᵀ) / 2."
        )
    if lengths and not np.linalg.eigvalsh(unit)[0] > 1e-14:
        raise InputError(
            f"`precision` must be positive definite, but its least eigenvalue is "
            f"{np.linalg.eigvalsh(matrix)[0]:g}. Send the inverse of a full-rank noise covariance."
        )
    return (matrix + matrix.T) / 2


def are_correlated(products: Array, degrees: float, floor: Array) -> bool:
    """Whether residuals with these Σ r rᵀ go together by BIC, and by enough to matter."""
    size, n = np.sqrt(np.maximum(products.diagonal(), degrees * floor)), len(floor)
    correlation = products / np.outer(size, size)
    np.fill_diagonal(correlation, 0)
    if np.abs(correlation).max() < _TELLING:
        return False
    values = np.linalg.eigvalsh(correlation) + 1
    return bool(values[0] > 1e-8 and -degrees * np.log(values).sum() > n * (n - 1) / 2 * np.log(degrees))


def choose_delta(residuals: HeldOutResiduals, floor: Array, steps_per_row: float) -> float:
    """The δ whose precision, fitted to the other folds' residuals, best explains each fold's."""
    products, rows = residuals.products, residuals.rows
    covariance = _floored(residuals.covariance, floor)
    if len(rows) < 2:
        return float(np.median(covariance.diagonal()) / np.sqrt(rows.sum()) / steps_per_row)
    others = [
        _floored((products.sum(axis=0) - own) / (rows.sum() - size), floor)
        for own, size in zip(products, rows, strict=True)
    ]
    best, least = 0.0, np.inf
    for alpha in np.median(covariance.diagonal()) * np.logspace(0, -5, 11):
        precisions = np.array([graphical_lasso(training, alpha) for training in others])
        loss = np.vdot(precisions, products) - rows @ np.linalg.slogdet(precisions)[1]
        if loss >= least:
            break
        best, least = alpha, loss
    return float(best / 2 / steps_per_row)


def _floored(covariance: Array, floor: Array | float) -> Array:
    """Positive definite even where the residuals are collinear."""
    return covariance + np.diag(np.maximum(1e-10 * covariance.diagonal(), floor))
