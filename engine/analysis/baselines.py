"""Predictions that need no model: the last value, and each variable's own autoregression."""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array, Data, Indices, row_steps

MOST_LAGS = 26
_ROWS_FOR_A_LAG, _STEPS_FOR_A_LAG = 10, 3
_MOST_ROWS = 8192  # past this, the error of 27 coefficients is under 0.2% of the noise
_BLOCK_CELLS = 1 << 19


def carried_forward(data: Data, default: Array) -> Array:
    """(rows, n) each cell, or the latest before it in its series that is not missing, or else `default`."""
    if not data.missing_y.any():
        return data.y
    rows = np.arange(len(data.y))[:, None]
    skipped = np.isnan(data.y) & (row_steps(data.lengths) > 0)[:, None]
    latest = np.take_along_axis(data.y, np.maximum.accumulate(np.where(skipped, 0, rows), axis=0), axis=0)
    return np.where(np.isnan(latest), default, latest)


@dataclass(frozen=True)
class OwnAR:
    """Least squares on each variable's own past, with its order by BIC. A missing lag takes the value before."""

    mean: Array  # (n,)
    # (n, K + 1, K + 1): [i, k] holds the intercept and the lags' weights for when k steps are known.
    weights: Array

    @classmethod
    def fit(cls, data: Data) -> "OwnAR":
        seen = np.maximum(len(data.y) - data.missing_y, 1)
        mean = np.nansum(data.y, axis=0) / seen if data.missing_y.any() else data.y.mean(axis=0)
        lags = min(
            MOST_LAGS, len(data.y) // _ROWS_FOR_A_LAG, max(data.steps // _STEPS_FOR_A_LAG, 1), data.steps - 1
        )
        rows = np.flatnonzero(row_steps(data.lengths) >= lags)
        rows = rows[:: -(-len(rows) // _MOST_ROWS) | 1]
        past, n = carried_forward(data, mean), len(mean)
        weights, width = np.empty((n, lags + 1, lags + 1)), max(1, _BLOCK_CELLS // (len(rows) * (lags + 2)))
        for first in range(0, n, width):
            block = slice(first, first + width)
            centred = np.ascontiguousarray(past[:, block].T - mean[block, None])
            weights[block] = _nested_fits(centred, rows, ~np.isnan(data.y[rows, block].T), lags)
        order = int(np.flatnonzero(weights.any(axis=(0, 1))).max(initial=0))
        return cls(mean, weights[:, : order + 1, : order + 1])

    def one_step(self, data: Data) -> Array:
        """(rows, n) every row from those before it."""
        centred, full = (carried_forward(data, self.mean) - self.mean).T, self.weights[:, -1]
        order, rows = full.shape[1] - 1, len(data.y)
        predicted = np.repeat(full[:, :1], rows, axis=1)
        if len(full) < rows and order:
            for own, values, weights in zip(predicted, centred, full, strict=True):
                own[1:] += np.convolve(values, weights[1:])[: rows - 1]
        else:
            for lag in range(1, min(order + 1, rows)):
                predicted[:, lag:] += full[:, lag, None] * centred[:, :-lag]
        for known in range(min(order, data.steps)):
            early, weights = data.offsets[:-1][data.lengths > known] + known, self.weights[:, known]
            past = centred[:, early[:, None] - np.arange(1, known + 1)]
            predicted[:, early] = weights[:, :1] + np.einsum("irk,ik->ir", past, weights[:, 1 : known + 1])
        return predicted.T + self.mean

    def forecast(self, data: Data, horizon: int) -> Array:
        """(N, horizon, n) after each series' end."""
        order = self.weights.shape[1] - 1
        latest = np.maximum(data.offsets[1:, None] - np.arange(order, 0, -1), 0)
        values = np.empty((len(data.lengths), order + horizon, len(self.mean)))
        values[:, :order] = carried_forward(data, self.mean)[latest] - self.mean
        for step in range(horizon):
            weights = self.weights[:, np.minimum(data.lengths + step, order)]
            past = values[:, step : order + step][:, ::-1]
            values[:, order + step] = weights[:, :, 0].T + np.einsum("isk,ski->si", weights[:, :, 1:], past)
        return values[:, order:] + self.mean


def _nested_fits(centred: Array, rows: Indices, seen: np.ndarray, lags: int) -> Array:
    """For variables (count, all rows). One Cholesky factor of (1, lags, response) holds the fit of every order."""
    table = centred[:, rows[:, None] - np.array([0, *range(1, lags + 1), 0])]
    table[:, :, 0] = 1.0
    if not seen.all():
        table *= seen[:, :, None]
    gram = table.mT @ table
    sizes = np.sqrt(np.einsum("ijj->ij", gram))
    sizes[sizes == 0] = 1.0
    # The ridge lets a constant or exactly periodic variable through.
    root = np.linalg.cholesky(gram / sizes[:, :, None] / sizes[:, None, :] + 1e-13 * np.eye(lags + 2))
    shares, count = root[:, -1], np.maximum(seen.sum(axis=1), 1)[:, None]
    left = np.cumsum(shares[:, ::-1] ** 2, axis=1)[:, -2::-1]
    orders = np.arange(lags + 1)
    bic = count * np.log(left) + orders * np.log(count)
    bic[orders * _ROWS_FOR_A_LAG // 2 > count] = np.inf
    gains = shares[:, :-1] * (orders <= bic.argmin(axis=1)[:, None])
    weights = np.cumsum(gains[:, :, None] * np.tril(np.linalg.inv(root[:, :-1, :-1])), axis=1)
    return weights * (sizes[:, -1:] / sizes[:, :-1])[:, None, :]
