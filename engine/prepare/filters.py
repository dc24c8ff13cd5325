"""Each column's lag filter, w[t] = z[t] − Σ_k weights[k] z[t − lags[k]], and the way back."""

from dataclasses import replace

import numpy as np

from engine.data.preparation import Filter
from engine.data.series import Array, Data, Indices, read_only, row_steps
from engine.errors import InputError
from engine.numerics.compiled import kernel

_MOST_LEANING = 0.2  # the sum of the squared weights on missing lags


def spacings(data: Data) -> Indices:
    """(n,) the steps between a column's values: 3 for a quarterly one among monthly ones, and 1 for most."""
    found, steps = np.ones(len(data.variables), dtype=np.int64), row_steps(data.lengths)
    series = np.cumsum(steps == 0)
    for column in np.flatnonzero(3 * data.missing_y > len(data.y)):
        rows = np.flatnonzero(~np.isnan(data.y[:, column]))
        found[column] = max(np.gcd.reduce(np.diff(rows)[np.diff(series[rows]) == 0], initial=0), 1)
    return found


def differences(spacing: Indices) -> tuple[Indices, Array]:
    """The lags and weights that difference each column over its `spacing`, where that is not 0."""
    lags = np.unique(spacing[spacing > 0])
    return lags, (lags[:, None] == spacing).astype(float)


def composed(first: tuple[Indices, Array], second: tuple[Indices, Array]) -> tuple[Indices, Array]:
    """The lags and weights of one filter after another."""
    (a, of_a), (b, of_b) = first, second
    lags, place = np.unique(np.concatenate([a, b, np.add.outer(a, b).ravel()]), return_inverse=True)
    weights = np.zeros((len(lags), of_a.shape[1]))
    np.add.at(
        weights, place, np.concatenate([of_a, of_b, -(of_a[:, None] * of_b).reshape(-1, of_a.shape[1])])
    )
    return lags, weights


def filter_of(data: Data, lags: Indices, weights: Array, spacing: Indices) -> Filter:
    """The record of a filter that acts on these data."""
    lead, mean, spread = int(lags[-1]), np.nanmean(data.y, axis=0), np.nanstd(data.y, axis=0)
    longest = data.offsets[data.lengths.argmax()]
    z = data.y[longest : longest + data.steps]
    opening = z[np.isnan(z).argmin(axis=0), np.arange(len(mean))]
    first = np.where(np.isnan(z[:lead]), np.where(np.isnan(opening), mean, opening), z[:lead])
    spread = np.where(spread > 0, spread, np.maximum(np.abs(mean), 1.0))
    return Filter(lags=lags, weights=weights, spacing=spacing, first=first, mean=mean, spread=spread)


def filtered(data: Data, lags: Indices, weights: Array, about: Array | None = None) -> Data:
    """w, without the first rows of each series, which the filter uses up.

    A missing lag blanks the cell or, with a mean to act `about`, is taken at the filter's own prediction
    unless it weighs heavily.
    """
    if (lead := int(lags[-1])) >= data.steps:
        raise InputError(
            f"Differences and lags use up {lead} steps, and the longest series has {data.steps}."
        )
    z = data.y
    if about is not None and data.missing_y.any():
        z = about + continued(z - about, data.lengths, lags, weights)
    w = np.array(data.y)
    for lag, each in zip(lags, weights, strict=True):
        w[lag:] -= np.where(each == 0, 0.0, each * z[:-lag]) if data.missing_y.any() else each * z[:-lag]
    if z is not data.y:
        w[_guessed(np.isnan(data.y), lags, weights)] = np.nan
    return replace(data, y=w).from_step(lead)


def _guessed(missing: np.ndarray, lags: Indices, weights: Array) -> np.ndarray:
    """Where w leans so hard on predicted lags that it would inflate the noise, if its column can spare the cell."""
    leaning = np.zeros(missing.shape)
    for lag, each in zip(lags, weights, strict=True):
        leaning[lag:] += each**2 * missing[:-lag]
    guessed = (leaning > _MOST_LEANING) & ~missing
    return guessed & (2 * guessed.sum(axis=0) < (~missing).sum(axis=0))


def continued(z: Array, lengths: Indices, lags: Indices, weights: Array) -> Array:
    """z (rows, n), which is about its mean, with each gap filled from the rows before it."""
    z = np.array(z, order="C")
    _continue(z, read_only(row_steps(lengths), np.int64), read_only(lags, np.int64), read_only(weights))
    return z


def integrated(lags: Indices, weights: Array, w: Array, first: Array | None = None) -> Array:
    """z from w (steps, n, …). With `first` (largest lag, n), z begins with those rows, and else from rest."""
    columns = int(np.prod(w.shape[2:]))
    z = np.array(w.reshape(len(w), w.shape[1] * columns), order="C")
    if first is not None:
        z = np.vstack([np.repeat(first, columns, axis=1), z])
    _integrate(z, len(z) - len(w), read_only(lags, np.int64), read_only(np.repeat(weights, columns, axis=1)))
    return z.reshape(len(z), *w.shape[1:])


@kernel
def _integrate(z: Array, given: int, lags: Indices, weights: Array) -> None:
    for row in range(given, len(z)):
        for k in range(len(lags)):
            for i in range(z.shape[1] if lags[k] <= row else 0):
                z[row, i] += weights[k, i] * z[row - lags[k], i]


@kernel
def _continue(z: Array, steps: Indices, lags: Indices, weights: Array) -> None:
    """Fill each gap from the rows before it."""
    for row in range(len(z)):
        for i in range(z.shape[1]):
            if np.isnan(z[row, i]):
                z[row, i] = 0.0
                for k in range(len(lags)):
                    if lags[k] <= steps[row]:
                        z[row, i] += weights[k, i] * z[row - lags[k], i]
