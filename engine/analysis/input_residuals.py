"""Tests of one-step errors against the inputs. A model that has all of an input's effect leaves no correlation.

Only inputs at or before an error's step are tried, since under feedback later ones answer it. Each
correlation has the variance of Bartlett's formula, which allows for the colour of both.
"""

from dataclasses import replace

import numpy as np
from scipy import fft
from scipy.special import erfc

from engine.data.series import Array, Indices, listed, row_steps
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
    columns, table = np.full((n + m, size), np.nan), np.concatenate([errors.T, u.T])
    if len(lengths) == 1:
        table[:n, :given] = np.nan
        columns[:, :rows] = table
    else:
        table[:n, row_steps(lengths) < given] = np.nan
        columns[:, np.arange(rows) + np.repeat(np.arange(len(lengths)), lengths) * lags.stop] = table
    absent = np.isnan(columns)
    columns[absent] = 0.0
    counts = size - absent.sum(axis=1)
    columns -= (columns.sum(axis=1) / counts)[:, None]
    columns[absent] = 0.0
    columns /= np.sqrt(np.einsum("ij,ij->i", columns, columns))[:, None]
    spectra = fft.rfft(columns.astype(np.float32))
    # Σ_k ρ_e(k) ρ_u(k), by Parseval.
    powers = spectra.real**2 + spectra.imag**2
    variances = np.maximum(2 * powers[:n] @ powers[n:].T / size, 1) / counts[:n, None]

    strongest, where = np.empty((n, m)), np.empty((n, m))
    height = max(1, _MOST_CELLS // (m * size))
    for first in range(0, n, height):
        block = slice(first, min(first + height, n))
        sums = fft.irfft(spectra[block, None] * spectra[n:].conj(), size)[:, :, lags.start : lags.stop]
        where[block] = peaks = np.abs(sums).argmax(axis=2)
        strongest[block] = np.take_along_axis(sums, peaks[:, :, None], axis=2)[:, :, 0]
    p = np.minimum(len(lags) * erfc(np.abs(strongest) / np.sqrt(2 * variances)), 1)
    found = replace(
        residuals,
        input_correlation=strongest,
        input_lag=np.where(np.isnan(strongest), np.nan, where + lags.start),
        input_p=p,
    )
    flagged = (p < _FALSE_ALARMS / p.size) & (np.abs(strongest) > _LARGE)
    if not flagged.any() or not (flagged := flagged & (residuals.r_squared < 1 - _ROUNDING)[:, None]).any():
        return found, ()
    row, column = np.unravel_index(np.argmax(np.where(flagged, np.abs(strongest), 0)), flagged.shape)
    message = (
        f"The errors of {listed([residuals.variables[i] for i in np.flatnonzero(flagged.any(axis=1))], 5)} still "
        f"follow the input {listed([inputs[j] for j in np.flatnonzero(flagged.any(axis=0))], 5)} (a correlation of "
        f"{strongest[row, column]:.2f} at a lag of {where[row, column] + lags.start:.0f} steps), so the model misses "
        "some of its effect, and gains may be wrong. Allow for that lag by `delay` with n4sid or by `input_lags` "
        "with a time-variant method, or try more `states`."
    )
    return found, (Notice("input_correlated_residuals", message),)
