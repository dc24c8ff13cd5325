"""Each column's own sparse autoregression, by forward selection on its Gram matrix. Time is linear in the columns."""

import numpy as np

from engine.data.series import Array, Data, Indices, row_steps
from engine.prepare.filters import continued

_NEAR_LAGS, _MOST_SEASONS = 26, 7
# The rows before the largest lag are lost, in each series. A new trial must be predicted from its first steps on.
_STEPS_FOR_A_LAG, _STEPS_FOR_A_LAG_IN_TRIALS, _TRIALS = 5, 40, 5
_VALUES_FOR_A_WEIGHT = 10
_MOST_ROWS, _BLOCK_CELLS = 16_384, 1 << 20
_EXACT = 1e-10  # of a sum of squares, the share that is only rounding


def likely_lags(data: Data) -> Indices:
    """The near ones, and those about each multiple of a season that the stamps imply."""
    length, lags = int(np.median(data.lengths)), set(range(1, _NEAR_LAGS + 1))
    seasons = () if data.axis is None else data.axis.seasons
    for season in seasons:
        # The days of a week, say, but only the last two weeks.
        for multiple in range(1, 1 + (_MOST_SEASONS if _MOST_SEASONS * season in seasons else 2)):
            lags.update(multiple * season + np.arange(-1, 3))
    reach = length // _STEPS_FOR_A_LAG
    if len(data.lengths) >= _TRIALS:
        reach = min(reach, max(length // _STEPS_FOR_A_LAG_IN_TRIALS, 1))
    if data.missing_y.any():  # a column that ends early must keep some values
        reach = min(
            reach, np.where(np.isnan(data.y), 0, row_steps(data.lengths)[:, None]).max(axis=0).min() // 2
        )
    return np.array(sorted(lag for lag in lags if 0 < lag <= reach), dtype=np.int64)


def own_weights(
    y: Array, lengths: Indices, lags: Indices, shared: Array | None = None, counts: Array | None = None
) -> Array:
    """(lags, n) for y (rows, n), which is about its mean and NaN in gaps. Most are 0.

    The `shared` (rows, k) regressors compete with the lags, and their weights are left out. `counts` weigh rows.
    """
    rows, weights = _responses(lengths, lags), np.empty((len(lags), y.shape[1]))
    shared = np.empty((len(y), 0)) if shared is None else shared
    width = max(1, _BLOCK_CELLS // (len(rows) * (len(lags) + shared.shape[1] + 1)))
    for first in range(0, y.shape[1], width):
        block = y[:, first : first + width]
        seen = np.isfinite(block[rows].T) * (1.0 if counts is None else counts[rows])
        past = np.nan_to_num(block)
        found = _select(_grams(past, rows, lags, shared, seen), seen.sum(axis=1), lags)
        if np.isnan(
            block
        ).any():  # the mean is a poor stand-in for a missing lag, and a prediction a good one
            past = continued(block, lengths, lags, found)
            found = _select(_grams(past, rows, lags, shared, seen), seen.sum(axis=1), lags)
        weights[:, first : first + width] = found
    return weights


def held_out_gain(errors: Array, lengths: Indices, lags: Indices) -> tuple[float, float]:
    """The `gain_of` foretelling errors by their own past, as fitted to one half of the rows and scored on the other."""
    rows, past = _responses(lengths, lags), np.nan_to_num(errors)
    before, after = np.zeros((2, errors.shape[1]))
    width, none = max(1, _BLOCK_CELLS // (len(rows) * (len(lags) + 1))), np.empty((len(past), 0))
    for block in (slice(first, first + width) for first in range(0, errors.shape[1], width)):
        halves = [(half, np.isfinite(errors[half, block].T)) for half in np.array_split(rows, 2)]
        grams = [_grams(past[:, block], half, lags, none, seen) for half, seen in halves]
        for fitted, (_, seen), scored in zip(grams, halves, grams[::-1], strict=True):
            weights = _select(fitted.copy(), seen.sum(axis=1), lags)
            error = np.vstack([weights, -np.ones(len(seen))]).T
            before[block] += scored[:, -1, -1]
            after[block] += np.einsum("ij,ijk,ik->i", error, scored, error)
    # A column that loses would have been given no memory by all the rows, so it must not hide one that gains.
    return gain_of(
        before, np.clip(after, _EXACT * before, 1.02 * before), np.isfinite(errors[rows]).sum(axis=0)
    )


def gain_of(before: Array, after: Array, values: Array) -> tuple[float, float]:
    """From each column's sums of squares: the mean fall in their logarithm, and the nats gained in all."""
    gains = np.log((before + 1e-300) / (after + 1e-300))
    return float(gains.mean()), float(gains @ values / 2)


def _responses(lengths: Indices, lags: Indices) -> Indices:
    rows = np.flatnonzero(row_steps(lengths) >= lags[-1])
    return rows[-_MOST_ROWS:]


def _grams(past: Array, rows: Indices, lags: Indices, shared: Array, seen: Array) -> Array:
    """(n, m, m) of each column's (lags, shared, response), over the rows in which it is `seen`."""
    table = np.ascontiguousarray(past.T)[:, rows - np.append(lags, [0] * (1 + shared.shape[1]))[:, None]]
    table[:, len(lags) : -1] = shared[rows].T
    if not (seen == 1).all():
        table *= np.sqrt(seen, dtype=float)[:, None]
    return table @ table.mT


def _select(gram: Array, values: Array, lags: Indices) -> Array:
    """(lags, n) the first few lags, as many as BIC asks for, and then whichever others stand out. Overwrites `gram`.

    The run of first lags finds weights that act only together, as they do after a needless difference.
    """
    (n, size, _), every, values = gram.shape, np.arange(len(gram)), np.maximum(values, 2)
    floors, taken = _EXACT * np.einsum("ijj->ij", gram), np.zeros((n, size - 1), dtype=bool)
    run = _run_lengths(gram, values, int(np.count_nonzero(lags <= _NEAR_LAGS)))
    least = -np.expm1(-np.log(values) / values)  # the share of the error that a lag must remove
    for count in range(size - 1):
        diagonal = np.einsum("ijj->ij", gram)
        free = ~taken & (diagonal[:, :-1] > floors[:, :-1])
        falls = np.where(free, gram[:, -1, :-1] ** 2 / np.where(free, diagonal[:, :-1], 1), 0.0)
        best, left = np.where(count < run, count, falls.argmax(axis=1)), diagonal[:, -1]
        worth = (falls[every, best] > least * left) & (taken.sum(axis=1) + 1 <= values / _VALUES_FOR_A_WEIGHT)
        going = np.flatnonzero((worth | (count < run)) & free[every, best] & (left > floors[:, -1]))
        if not len(going) and count >= run.max():
            break
        pivot = best[going]
        row = gram[going, pivot] / gram[going, pivot, pivot][:, None]
        gram[going] -= gram[going, :, pivot][:, :, None] * row[:, None]
        gram[going, pivot], taken[going, pivot] = row, True
    return np.where(taken, gram[:, :-1, -1], 0.0)[:, : len(lags)].T


def _run_lengths(gram: Array, values: Array, most: int) -> Indices:
    """(n,) one Cholesky factor holds the errors of every run. A lag that never has a value is free of charge."""
    kept = np.append(np.arange(most), -1)
    near = gram[:, kept][:, :, kept]
    sizes = np.sqrt(np.einsum("ijj->ij", near))
    weights = np.cumsum(np.column_stack([np.zeros(len(gram)), sizes[:, :-1] > 0]), axis=1)
    sizes[sizes == 0] = 1.0
    shares = np.linalg.cholesky(near / sizes[:, :, None] / sizes[:, None] + _EXACT * np.eye(most + 1))[:, -1]
    left, values = np.cumsum(shares[:, ::-1] ** 2, axis=1)[:, ::-1], values[:, None]
    bic = values * np.log(left) + weights * np.log(values)
    return np.where(weights * _VALUES_FOR_A_WEIGHT / 2 <= values, bic, np.inf).argmin(axis=1)
