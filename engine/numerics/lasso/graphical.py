"""The graphical lasso: minimise tr(P E) − log det P + α Σ |P_ij|, with the diagonal in the penalty.

Block coordinate descent on W = P⁻¹, where each column is one small lasso (Friedman, Hastie and Tibshirani).
"""

import numpy as np

from engine.data.series import Array
from engine.numerics.compiled import kernel
from engine.numerics.lasso.single import solve_dense, workspace

_TOLERANCE = 1e-9
_MAX_SWEEPS = 500


def graphical_lasso(covariance: Array, alpha: float) -> Array:
    """A symmetric, positive definite P. `covariance` + α I must be positive definite."""
    shifted = covariance + alpha * np.eye(len(covariance))
    size = np.sqrt(shifted.diagonal())
    units = np.outer(size, size)
    fitted = shifted / units
    precision = _descend(fitted, alpha / units) if alpha > 0 else np.linalg.inv(fitted)
    precision = (precision + precision.T) / 2
    if np.linalg.eigvalsh(precision)[0] <= 0:  # only if the sweeps ran out; W is always definite
        precision = np.linalg.inv(fitted)
    return (precision + precision.T) / 2 / units


@kernel
def _descend(fitted: Array, thresholds: Array) -> Array:
    """Turn `fitted` from the correlations into W, and return P."""
    n = len(fitted)
    target, coefficients, work = fitted.copy(), np.zeros((n, n)), workspace(n)
    for i in range(n):
        thresholds[i, i] = np.inf  # no column is regressed on itself
    for _ in range(_MAX_SWEEPS):
        change = 0.0
        for i in range(n):
            gradient = np.dot(fitted, coefficients[i]) - target[i]
            solve_dense(fitted, gradient, thresholds[i], coefficients[i], 0.1 * _TOLERANCE, work)
            for j in range(n):
                if j != i:
                    change = max(change, abs(gradient[j] + target[i, j] - fitted[i, j]))
                    fitted[i, j] = fitted[j, i] = gradient[j] + target[i, j]
        if change < _TOLERANCE:
            break
    for i in range(n):
        diagonal = 1 / (fitted[i, i] - np.dot(fitted[i], coefficients[i]))
        for j in range(n):
            coefficients[i, j] = diagonal if j == i else -diagonal * coefficients[i, j] + 0.0
    return coefficients
