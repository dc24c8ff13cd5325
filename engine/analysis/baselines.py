"""Predictions that need no model: the last value, and each variable's own autoregression."""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array, Data, Indices, row_steps
from engine.numerics.compiled import kernel

MOST_LAGS = 26
_ROWS_FOR_A_LAG, _STEPS_FOR_A_LAG = 10, 3
_MOST_ROWS = 8192  # past this, the error of 27 coefficients is under 0.2% of the noise
_RUN = 127  # adjacent rows in a sample; a prime, so that it keeps in time with no season
_BLOCK_CELLS = 1 << 17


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
        rows = rows[np.arange(len(rows)) // _RUN % (-(-len(rows) // _MOST_ROWS) | 1) == 0]
        past, n = carried_forward(data, mean), len(mean)
        width = max(8, _BLOCK_CELLS // len(past))
        blocks, parts = [slice(first, first + width) for first in range(0, n, width)], []
        for block in blocks:
            centred = np.ascontiguousarray(past[:, block].T - mean[block, None])
            seen = np.ascontiguousarray(~np.isnan(data.y[rows, block].T))
            parts.append(_nested_fits(centred, rows, seen, lags))
        size = max(part.shape[1] for part in parts)
        weights = np.zeros((n, size, size))
        for block, part in zip(blocks, parts, strict=True):
            terms = part.shape[1]  # knowing more steps than its order changes nothing
            weights[block, :terms, :terms], weights[block, terms:, :terms] = part, part[:, -1:]
        return cls(mean, weights)

    def one_step(self, data: Data) -> Array:
        """(rows, n) every row from those before it."""
        centred = carried_forward(data, self.mean) - self.mean
        return _predicted(
            centred, row_steps(data.lengths), np.ascontiguousarray(self.weights.transpose(1, 2, 0)), self.mean
        )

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


@kernel
def _nested_fits(centred: Array, rows: Indices, seen: np.ndarray, lags: int) -> Array:
    """For variables (count, all rows). One Cholesky factor of (1, lags, response) holds the fit of every order."""
    last, terms = lags + 1, 1
    weights = np.empty((len(centred), last, last))
    root, sizes, inverse = np.empty((last + 1, last + 1)), np.empty(last + 1), np.zeros((last, last))
    for variable in range(len(centred)):
        count = max(_gram(centred[variable], rows, seen[variable], root), 1)
        for i in range(last + 1):
            sizes[i] = np.sqrt(root[i, i]) if root[i, i] > 0 else 1.0
            for j in range(i + 1):
                total = root[i, j] / (sizes[i] * sizes[j])
                for k in range(j):
                    total -= root[i, k] * root[j, k]
                # The ridge lets a constant or exactly periodic variable through.
                root[i, j] = total / root[j, j] if j < i else np.sqrt(max(total, 0.0) + 1e-13)
        order, least, left = 0, np.inf, 0.0
        for k in range(lags, -1, -1):
            left += root[last, k + 1] ** 2
            bic = count * np.log(left) + k * np.log(count)
            if bic <= least and k * _ROWS_FOR_A_LAG // 2 <= count:
                order, least = k, bic
        terms = max(terms, order + 1)
        for i in range(last):
            for j in range(last):
                weights[variable, i, j] = weights[variable, i - 1, j] if i else 0.0
            for j in range(i + 1 if i <= order else 0):
                total = 1.0 if i == j else 0.0
                for k in range(j, i):
                    total -= root[i, k] * inverse[k, j]
                inverse[i, j] = total / root[i, i]
                weights[variable, i, j] += root[last, i] * inverse[i, j] * sizes[last] / sizes[j]
    return weights[:, :terms, :terms].copy()


@kernel
def _gram(x: Array, rows: Indices, seen: np.ndarray, gram: Array) -> int:
    """The lower triangle for (1, lags, response) over the `seen` rows, and their number.

    Over a run of adjacent rows, a sum one lag further back differs only by a term at each end.
    """
    last, count, at = len(gram) - 1, 0, 0
    gram.fill(0.0)
    while at < len(rows):
        begin = end = rows[at]
        while at < len(rows) and rows[at] == end and seen[at]:
            at, end = at + 1, end + 1
        if begin == end:
            at += 1
            continue
        count += end - begin
        total = 0.0
        for row in range(begin, end):
            total += x[row]
        gram[last, 0] += total
        for lag in range(1, last):
            total += x[begin - lag] - x[end - lag]
            gram[lag, 0] += total
        for apart in range(last):
            total = np.dot(x[begin:end], x[begin - apart : end - apart])
            gram[last, apart if apart else last] += total
            for lag in range(1, last - apart):
                total += x[begin - lag] * x[begin - lag - apart] - x[end - lag] * x[end - lag - apart]
                gram[lag + apart, lag] += total
    gram[0, 0] = count
    return count


@kernel
def _predicted(centred: Array, steps: Indices, weights: Array, mean: Array) -> Array:
    """`weights` are (steps known, term, n)."""
    predicted = np.empty(centred.shape)
    for row in range(len(centred)):
        known, own = min(steps[row], len(weights) - 1), predicted[row]
        for i in range(len(own)):
            own[i] = mean[i] + weights[known, 0, i]
        for lag in range(1, known + 1):
            each, past = weights[known, lag], centred[row - lag]
            for i in range(len(own)):
                own[i] += each[i] * past[i]
    return predicted
