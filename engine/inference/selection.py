"""Double selection, for more regressors than least squares can bear.

A regressor is tested beside those that a lasso finds for the response, and only by the part of it that a lasso
on the other regressors leaves. A driver then has to escape both lassos to bias the test.
"""

import numpy as np

from engine.data.series import Array
from engine.numerics.lasso.direct import divide
from engine.numerics.lasso.single import solve_single

_ROUNDS = 3


def selected(z: Array, y: Array, rows: float, barred: np.ndarray | None = None) -> np.ndarray:
    """(n, m) the regressors of each column of y, by a lasso whose penalty follows its own noise."""
    size = np.sqrt(np.einsum("tj,tj->j", z, z)) + 1e-9
    z = z / size
    gram, cross, left = z.T @ z, y.T @ z, np.einsum("ti,ti->i", y, y) + 1e-18
    floor, weights = 1e-6 * left, np.zeros_like(cross)
    for _ in range(_ROUNDS):
        thresholds = np.sqrt(2 * np.log(z.shape[1] + 1) * left / rows)[:, None] * np.ones(z.shape[1])
        if barred is not None:
            thresholds[barred] = 1e100
        weights = solve_single(gram, cross, thresholds, weights, 1e-3)
        left = np.maximum(((y - z @ weights.T) ** 2).sum(axis=0), floor)
    # However many a lasso keeps, the test needs rows to spare.
    ranks = np.argsort(np.argsort(-np.abs(weights), axis=1), axis=1)
    return (weights != 0) & (ranks < rows / 3)


def unexplained(z: Array, instruments: Array, rows: float) -> Array:
    """Each regressor's instrument, less what its chosen neighbours explain of it."""
    left = instruments.copy()
    for j, chosen in enumerate(selected(z, z, rows, np.eye(z.shape[1], dtype=bool))):
        if chosen.any():
            others = z[:, chosen]
            left[:, j] -= (
                instruments[:, chosen]
                @ divide((z[:, j] @ others)[None, None], (others.T @ others)[None])[0, 0]
            )
    return left
