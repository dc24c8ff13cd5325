"""Tests of one-step errors against the inputs. A model that has all of an input's effect leaves no correlation.

Only inputs at or before an error's step are tried, since under feedback later ones answer it. Each
correlation has the variance of Bartlett's formula, which allows for the colour of both.
"""

from dataclasses import replace

import numpy as np
from scipy import fft
from scipy.special import erfc

from engine.data.series import Array, Indices, listed, read_only
from engine.numerics.compiled import kernel
from engine.result import Notice, Residuals

_MOST_CELLS = 1 << 21
# A warning needs a fault that is both sure and large.
_FALSE_ALARMS, _LARGE = 1e-4, 0.1
_ROUNDING = 1e-10


def against_inputs(
    residuals: Residuals,
    errors: Array,
    u: Array,
    lengths: Indices,
    given: int,
    lags: range,
    inputs: tuple[str, ...],
) -> tuple[Residuals, tuple[Notice, ...]]:
    """`errors` (rows, variables) and u cover stretches of these `lengths`, whose first `given` errors do not count."""
    n, m, rows = errors.shape[1], u.shape[1], len(u)
    lags = range(lags.start, min(lags.stop, int(lengths.max()) - given))
    if not len(lags):
        return residuals, ()
    # Zeros keep the stretches apart, so no lag reaches across.
    size = fft.next_fast_len(rows + len(lengths) * lags.stop, real=True)
    columns, counts = np.zeros((n + m, size), dtype=np.float32), np.empty(n + m)
    _lay_out(read_only(errors), read_only(lengths, np.int64), given, lags.stop, columns[:n], counts[:n])
    _lay_out(read_only(u), read_only(lengths, np.int64), 0, lags.stop, columns[n:], counts[n:])
    spectra = fft.rfft(columns)
    # Σ_k ρ_e(k) ρ_u(k), by Parseval.
    powers, backwards = np.abs(spectra) ** 2, spectra[n:].conj()
    variances = np.maximum(powers[:n] @ powers[n:].T * (2 / size), 1) / counts[:n, None]

    strongest, where = np.empty((2, n, m))
    height = max(1, _MOST_CELLS // (m * size))
    for first in range(0, n, height):
        block = slice(first, min(first + height, n))
        _peaks(
            fft.irfft(spectra[block, None] * backwards, size),
            lags.start,
            lags.stop,
            strongest[block],
            where[block],
        )
    p = np.minimum(len(lags) * erfc(np.abs(strongest) / np.sqrt(2 * variances)), 1)
    found = replace(residuals, input_correlation=strongest, input_lag=where, input_p=p)
    flagged = (p < _FALSE_ALARMS / p.size) & (np.abs(strongest) > _LARGE)
    if not flagged.any() or not (flagged := flagged & (residuals.r_squared < 1 - _ROUNDING)[:, None]).any():
        return found, ()
    row, column = np.unravel_index(np.argmax(np.where(flagged, np.abs(strongest), 0)), flagged.shape)
    message = (
        f"The errors of {listed([residuals.variables[i] for i in np.flatnonzero(flagged.any(axis=1))], 5)} still "
        f"follow the input {listed([inputs[j] for j in np.flatnonzero(flagged.any(axis=0))], 5)} (a correlation of "
        f"{strongest[row, column]:.2f} at a lag of {where[row, column]:.0f} steps), so the model misses "
        "some of its effect, and gains may be wrong. Allow for that lag by `delay` with n4sid or by `input_lags` "
        "with a time-variant method, or try more `states`."
    )
    return found, (Notice("input_correlated_residuals", message),)


@kernel
def _lay_out(values: Array, lengths: Indices, skipped: int, gap: int, columns: Array, counts: Array) -> None:
    """Each column centred and of unit length, with zeros for gaps, for skipped rows and between the stretches."""
    for column in range(len(columns)):
        count, total, squares, origin = 0, 0.0, 0.0, np.nan
        for writing in (False, True):
            first, mean = 0, total / max(count, 1)
            scale = 1 / np.sqrt(squares - mean * total) if writing else 1.0
            for index, length in enumerate(lengths):
                for row in range(first + skipped, first + length):
                    value = values[row, column]
                    if np.isnan(value):
                        continue
                    if writing:
                        columns[column, row + index * gap] = (value - origin - mean) * scale
                    else:
                        origin = origin if count else value
                        count, total, squares = (
                            count + 1,
                            total + (value - origin),
                            squares + (value - origin) ** 2,
                        )
                first += length
        counts[column] = count


@kernel
def _peaks(sums: Array, first: int, end: int, strongest: Array, where: Array) -> None:
    for i in range(len(sums)):
        for j in range(sums.shape[1]):
            best = first
            for lag in range(first, end):
                best = lag if abs(sums[i, j, lag]) > abs(sums[i, j, best]) else best
            strongest[i, j], where[i, j] = sums[i, j, best], np.nan if np.isnan(sums[i, j, best]) else best
