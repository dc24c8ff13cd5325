"""Checking a record's couplings several steps ahead.

A coupling can help the next step and still spoil long forecasts: a long memory magnifies whatever error it has.
"""

import numpy as np

from engine.data.lags import Memory
from engine.data.series import Array, Indices, row_steps
from engine.numerics.compiled import kernel
from engine.time_variant.sample import Sample

_NEAREST, _FURTHEST, _ORIGINS = 8, 96, 64


def errors_ahead(sample: Sample, tested: list[np.ndarray], weights: list[Array]) -> Array:
    """(models, folds, horizons, n) Σ r² at 1, 2, 4, … steps, from origins among each fold's `tested` steps.

    Each of `weights` is (folds, n, m + 1): one matrix for all steps, less the memory, and its intercept.
    """
    data, layout, steps = sample.data, sample.design.layout, row_steps(sample.data.lengths)
    furthest = min(max(layout.reach, _NEAREST), _FURTHEST, max(int(tested[-1].sum()) // 2, 1))
    left = np.repeat(data.lengths, data.lengths) - steps
    (y, u), origins = sample.filled(), []
    for marked in tested:
        rows = np.flatnonzero(marked[steps] & (steps >= layout.reach) & (left >= furthest))
        origins.append(rows[:: -(-len(rows) // _ORIGINS) | 1].copy())
    horizons = np.unique(np.geomspace(1, furthest, 1 + furthest.bit_length()).round().astype(np.int64))
    squares = np.zeros((len(weights), len(tested), furthest, y.shape[1]))
    for index, fold in np.ndindex(squares.shape[:2]):
        own = np.ascontiguousarray(weights[index][fold])
        _add_squares(y, data.y, u, origins[fold], own, sample.memory, layout.reach, squares[index, fold])
    return squares[:, :, horizons - 1]


def best_ahead(squares: Array, seasonal: bool) -> int:
    """Of models from the one chosen so far to the sparsest, the first that the best does not beat by a standard error.

    Where the memory is `seasonal` the harm can be great, so the last such model is taken.
    """
    with np.errstate(all="ignore"):
        totals = np.nan_to_num(squares.sum(axis=1), nan=np.inf, posinf=np.inf)
        if squares.shape[1] < 2 or not (known := totals[0] > 0).any():
            return 0
        best = np.log(totals[:, known]).mean(axis=1).argmin()
        behind = ((squares - squares[best]) / (totals + totals[best])[:, None])[:, :, known].mean(axis=2)
        tied = np.flatnonzero(behind.sum(axis=1) <= behind.std(axis=1, ddof=1) * behind.shape[1] ** 0.5)
    return int(tied[-1 if seasonal else 0]) if len(tied) else 0


@kernel
def _add_squares(
    y: Array, seen: Array, u: Array, origins: Indices, weights: Array, memory: Memory, reach: int, out: Array
) -> None:
    """Each of `origins` is the first row to be predicted. `seen` is NaN where `y` was filled in."""
    horizon, n = out.shape
    lagged = weights.shape[1] - 1 - u.shape[1]
    path, z = np.empty((n, reach + horizon)), np.ones(weights.shape[1])
    for origin in origins:
        for back in range(reach):
            for i in range(n):
                path[i, back] = y[origin - reach + back, i]
        for step in range(horizon):
            for lag in range(lagged // n):
                for i in range(n):
                    z[lag * n + i] = path[i, reach + step - 1 - lag]
            for j in range(u.shape[1]):
                z[lagged + j] = u[origin + step - 1, j]
            for i in range(n):
                total = 0.0
                for j in range(len(z)):
                    total += weights[i, j] * z[j]
                for j in range(len(memory.lags)):
                    total += memory.weights[i, j] * path[i, reach + step - memory.lags[j]]
                path[i, reach + step] = total
                if not np.isnan(seen[origin + step, i]):
                    out[step, i] += (total - y[origin + step, i]) ** 2
