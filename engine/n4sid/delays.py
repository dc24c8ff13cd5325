"""A first guess at each input's dead time, by sliding a few of its lags through an ARX model.

One FFT gives the gain of every position at once. The best one lies where the response is steepest, so the
lags before it are then added for as long as they pay.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, linalg

from engine.data.series import Array, Indices, row_steps
from engine.n4sid.limits import MOST_DELAY
from engine.n4sid.linear import cholesky, divide_by_lower
from engine.n4sid.record import Record
from engine.n4sid.system import with_floor

MOST_ROWS = 1 << 15
MOST_OUTPUT_LAGS, MOST_REGRESSORS = 10, 60
INPUT_LAGS = 3
BEFORE, AFTER = 15, 6  # the lags about the best position among which the onset is sought


def find_delays(record: Record, steps: int, first_lag: int) -> Indices:
    """(m,) up to a tenth of `steps`. Lags before `first_lag` are ignored: in a loop, lag 0 shows the controller."""
    m, p, stretches = record.inputs, record.outputs, record.stretches
    delays = np.zeros(m, dtype=np.int64)
    reach = min(steps // 10 + INPUT_LAGS, int(stretches.lengths.max()) // 3, MOST_DELAY)
    stretches = stretches.take(stretches.lengths > reach + AFTER)
    if not len(stretches.lengths) or reach <= INPUT_LAGS:
        return delays
    stretches = record.spread(stretches, MOST_ROWS, MOST_ROWS)
    roots = np.sqrt(record.peaks(stretches)).repeat(stretches.lengths)[:, None]
    rows = record.rows(stretches) * roots
    targets = np.flatnonzero(row_steps(stretches.lengths) >= max(reach + AFTER, MOST_OUTPUT_LAGS))
    count = float(np.sum(roots[targets] ** 2))
    lags = min(
        MOST_OUTPUT_LAGS,
        max(MOST_REGRESSORS // p, 1),
        (min(int(count), 3 * len(targets)) // 4 - INPUT_LAGS * m) // p,
    )
    if lags < 1:
        return delays
    own = np.hstack([roots[targets], *(rows[targets - lag, m:] for lag in range(1, lags + 1))])
    peaks, span = np.full(m, first_lag), np.arange(INPUT_LAGS)
    for _ in range(1 + (m > 1)):  # again, once the other inputs are in their places
        for column in np.flatnonzero(record.source.gain[:m]):
            others = [rows[targets[:, None] - peaks[j] - span, j] for j in range(m) if j != column]
            basis = linalg.orth(np.hstack([own, *others]), 1e-9)
            errors = _whitened(rows[targets, m:] - basis @ (basis.T @ rows[targets, m:]), count)
            gains = _gains(rows[:, column], targets, basis, errors, reach)[first_lag:]
            if gains.max() < 4 * np.log(reach) + 3 * INPUT_LAGS * p:
                peaks[column], delays[column] = first_lag, 0
                continue
            # A periodic input fits as well a whole period later.
            rise = int(np.argmax(gains >= 0.9 * gains.max()))
            peak = peaks[column] = first_lag + rise + int(gains[rise : rise + BEFORE].argmax())
            near = np.arange(peak + AFTER, max(peak - BEFORE, first_lag) - 1, -1)
            onset = near[_paying(rows[targets[:, None] - near, column], basis, errors, count)]
            delays[column] = max(onset - 1, 0)
    return np.where(np.cumsum(delays) <= MOST_DELAY, delays, 0)


def _whitened(errors: Array, count: float) -> Array:
    covariance = with_floor(errors.T @ errors / count, np.ones(errors.shape[1]))
    return divide_by_lower(errors[:, ::-1], cholesky(covariance).T[::-1, ::-1])


def _gains(u: Array, targets: Indices, basis: Array, errors: Array, reach: int) -> Array:
    """(reach + 1,) the fall in the sum of squared `errors` from lags k … k + INPUT_LAGS − 1 of u, beside `basis`."""
    size, count = fft.next_fast_len(len(u), real=True), reach + INPUT_LAGS

    def lagged_sums(columns: Array, signals: Array) -> Array:
        """Σ_t columns[t] · signals[t − k] over the targets, for each k."""
        placed = np.zeros((size, columns.shape[1]))
        placed[targets] = columns
        return fft.irfft(fft.rfft(placed, axis=0) * fft.rfft(signals, size, axis=0).conj(), size, axis=0)[
            :count
        ]

    sums = sliding_window_view(lagged_sums(np.hstack([errors, basis]), u[:, None]), INPUT_LAGS, axis=0)
    cross, known = sums[:, : errors.shape[1]], sums[:, errors.shape[1] :]
    products = np.column_stack([u * np.roll(u, gap) for gap in range(INPUT_LAGS)])
    squares, span = lagged_sums(np.ones((len(targets), 1)), products), np.arange(INPUT_LAGS)
    gram = squares[
        np.arange(reach + 1)[:, None, None] + np.minimum.outer(span, span), np.abs(span[:, None] - span)
    ]
    gram += 1e-9 * len(targets) * np.eye(INPUT_LAGS) - known.mT @ known
    return np.einsum("kpi,kip->k", cross, np.linalg.solve(gram, cross.mT))


def _paying(columns: Array, basis: Array, errors: Array, count: float) -> int:
    """The index of the last of the columns that is worth taking, with all those before it."""
    axes, triangle = np.linalg.qr(columns - basis @ (basis.T @ columns))
    axes = axes * (np.abs(triangle.diagonal()) > 1e-6)
    left = errors - axes @ (axes.T @ errors)
    noise = np.maximum(np.sum(left**2, axis=0) / count, 1e-9)
    gains = ((axes.T @ errors) ** 2 / noise).sum(axis=1)
    return int(np.argmax(np.cumsum(gains - 2 * errors.shape[1] - 4)))
