"""Stand-ins for missing regressors that keep a test honest.

A cell is replaced by its expectation given the past and the rest of its own step. What that misses is news to
every regressor, so it adds noise and no bias. Smoothing would use the response, and confirm its own model.
"""

import numpy as np

from engine.data.lags import Lags
from engine.data.series import Array, Indices, row_steps

_ROUNDS = 5
_CLEAR = 3.5  # standard errors from which a weight marks a driver


def fill_from_the_past(x: Array, u: Array, lengths: Indices, layout: Lags) -> tuple[Array, np.ndarray]:
    """The centred and scaled x with its gaps filled, and the cells that may serve as responses.

    A cell may not if it is missing, follows a blank row, or has a driver that is deep in a gap.
    """
    missing, steps, n = np.isnan(x), row_steps(lengths), x.shape[1]
    filled, blank = np.where(missing, 0.0, x), missing.all(axis=1)
    lags = range(1, 1 + max(min(layout.coupled, len(x) // (5 * n)), 1))

    def earlier(values: np.ndarray, lag: int) -> np.ndarray:
        return np.roll(values, lag, axis=0) * (steps >= lag)[:, None]

    fitted = (steps > 0) & ~blank & ~np.roll(blank, 1)
    holes = [(j, np.flatnonzero(missing[:, j])) for j in np.flatnonzero(missing.any(axis=0))]
    for _ in range(_ROUNDS):
        z = np.hstack([*(earlier(filled, lag) for lag in lags), *(earlier(u, lag) for lag in layout.inputs)])
        known = z[fitted]
        inverse = np.linalg.inv(known.T @ known + z.shape[1] ** 2 / len(x) * np.eye(z.shape[1]))
        weights = inverse @ (known.T @ filled[fitted])
        expected = z @ weights
        errors = np.where(missing, 0.0, x - expected)
        covariance = errors[fitted].T @ errors[fitted] / max(fitted.sum(), 1)
        variances = covariance.diagonal() / np.maximum(1 - missing.mean(axis=0), 0.01) + 1e-12
        precision = np.linalg.inv(covariance + np.diag(variances * (1 + n / len(x)) - covariance.diagonal()))
        for j, rows in holes * 2:  # Gauss-Seidel sweeps towards the errors that the rest of the step implies
            errors[rows, j] -= errors[rows] @ precision[j] / precision[j, j]
        filled = np.where(missing, expected + errors, x)
    drives = weights[:n] ** 2 > _CLEAR**2 * np.outer(inverse.diagonal()[:n], variances)
    deep = missing & (earlier(missing, 1) | (steps == 0)[:, None])
    counted = ~missing & fitted[:, None]
    sound = counted & (earlier(deep, 1) @ drives.astype(float) == 0)
    return filled, np.where(4 * sound.sum(axis=0) >= counted.sum(axis=0), sound, counted)
