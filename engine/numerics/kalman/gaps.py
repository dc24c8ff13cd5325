"""Exact smoothing of the missing cells of an autoregression.

The unknowns are the missing cells alone. Taken in row order, their precision matrix is banded: a cell is tied
only to those within reach of a lag. One banded factorisation gives their means, and the covariances within the
band follow from it (Takahashi's recursion). Rows with no gap nearby cost nothing.

A row's equation is written on v = (x[t], x[t−1], …, u[t], 1, x[t+1] − own memory). A row has no equation if it
is among the given ones of its series, or if its inputs are missing. Its missing cells are then N(0, spread²).

Where a long memory spans too many missing cells, the band is cut at `depth` steps, and those further back are
taken at a guess.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from engine.data.lags import Lags, Memory
from engine.data.series import Array, Data, Indices, row_steps
from engine.data.stretches import Stretches
from engine.data.weights import Weights
from engine.models import TimeVariantModel, mean_at
from engine.numerics.compiled import kernel, row_kernel
from engine.numerics.kalman.autoregression import affordable_depth, filter_stretches

_LOG_2PI = float(np.log(2 * np.pi))
# Arithmetic that the band may take for a long memory: when smoothing once, and in each round of a fit.
ONCE, REPEATEDLY = 5e8, 2e7


class _Band(NamedTuple):
    """The missing cells in row order. Cell a's entries with cells a … end − 1 start at pointers[a]."""

    lags: int
    depth: int
    memory: Memory
    steps: Indices  # (rows,)
    rows: Indices  # (cells,)
    columns: Indices  # (cells,)
    first_cell: Indices  # (rows + 1,) of each row
    pointers: Indices  # (cells + 1,)


class _Terms(NamedTuple):
    """How missing cells enter one row's v. A cell may do so more than once."""

    cells: Indices
    places: Indices
    gains: Array


@dataclass(frozen=True)
class Posterior:
    values: Array  # (rows, n) with each missing cell at its mean
    covariances: Array  # within the band
    # Add to the expected log-likelihood of the rows' equations to get that of the observed cells.
    log_likelihood_offset: float


@dataclass(frozen=True)
class Filled:
    values: Array  # (rows, n)
    variances: Array  # (rows, n); zero where observed
    log_likelihood: float


class Gaps:
    """The pattern of gaps in centred data, to be conditioned under one model after another.

    u is as B acts on it, and the memory is the same for all the models.
    """

    def __init__(
        self,
        y: Array,
        u: Array,
        lengths: Indices,
        starts: Indices,
        layout: Lags,
        memory: Memory,
        first_is_noise: bool,
        spread: Array,
        work: float,
        row_weights: Weights | None = None,
    ):
        count, steps = len(starts), row_steps(lengths)
        missing = np.isnan(y)
        self._y, self._u = np.where(missing, 0.0, y), np.nan_to_num(u)
        # Each row's equation: that of matrix k, of a first step (K), or none (K + 1).
        self.equations = np.searchsorted(starts, steps - 1, side="right") - 1
        self.equations[np.roll(np.isnan(u).any(axis=1), 1)] = count + 1
        self.equations[steps < layout.given] = count + 1
        self.equations[steps < layout.coupled * first_is_noise] = count
        self.counted = ~missing & (self.equations <= count)[:, None]  # cells that the likelihood is of

        rows, columns = (np.ascontiguousarray(index) for index in np.nonzero(missing))
        first_cell = np.concatenate([[0], np.cumsum(missing.sum(axis=1))])
        depth = band_depth(layout, np.diff(first_cell), work)
        self.is_exact = depth == layout.reach
        later = np.minimum(np.repeat(lengths, lengths) - steps - 1, depth)
        reach = first_cell[rows + later[rows] + 1] - np.arange(len(rows))
        pointers = np.concatenate([[0], np.cumsum(reach)])
        self._band = _Band(layout.coupled, depth, memory, steps, rows, columns, first_cell, pointers)
        self._spread = spread
        self._free = np.flatnonzero(self.equations[rows] > count)  # cells that have only their prior
        self._prior = spread[columns[self._free]] ** 2
        self._shares: Array = np.ones(len(y))  # by row
        self._peaks: Array = np.ones(len(rows))  # by cell
        if row_weights is not None:
            self._shares = np.where(self.equations <= count, row_weights.shares, 1.0)
            self._peaks = row_weights.peaks[rows]

    def condition(self, weights: Array, precision: Array, guess: Array | None = None) -> Posterior:
        """`weights` (K, n, m + 1) is each matrix with its B and its intercept. `guess` is filled data."""
        band, guess = self._band, self._y if guess is None else guess
        forms = _quadratic_forms(weights, precision, self._spread)
        entries, means = _assemble(band, self._y, guess, self._u, self.equations, forms, self._shares)
        _factorise(band.pointers, entries)
        entropy = 0.5 * self._peaks @ (1 + _LOG_2PI - np.log(entries[band.pointers[:-1]]))
        _solve(band.pointers, entries, means)
        _invert(band.pointers, entries)
        values = self._y.copy()
        values[band.rows, band.columns] = means
        squares = means[self._free] ** 2 + entries[band.pointers[self._free]]
        surprise = squares / self._prior + np.log(self._prior) + _LOG_2PI
        return Posterior(values, entries, float(entropy - 0.5 * surprise @ self._peaks[self._free]))

    def add_covariances(self, posterior: Posterior, used: Array, moments: Array) -> None:
        """Add cov(v) of each row, times its weight in `used`, to `moments` (K + 1, w, w), by equation."""
        _add_covariances(self._band, posterior.covariances, self.equations, used, self._y.shape[1], moments)

    def variances(self, posterior: Posterior) -> Array:
        variances = np.zeros_like(self._y)
        variances[self._band.rows, self._band.columns] = posterior.covariances[self._band.pointers[:-1]]
        return variances

    def log_likelihood(self, posterior: Posterior, weights: Array, precision: Array) -> float:
        residuals = _residuals(self._band, posterior.values, self._u, self.equations, weights)
        rows = int((self.equations <= len(weights)).sum())
        # The expected quadratic exceeds that at the means by one for each cell, less the priors' share.
        prior_share = posterior.covariances[self._band.pointers[self._free]] / self._prior
        quadratic = np.vdot(residuals @ precision, residuals) + len(self._band.rows) - prior_share.sum()
        constant = len(precision) * _LOG_2PI - np.linalg.slogdet(precision)[1]
        return float(posterior.log_likelihood_offset - 0.5 * (rows * constant + quadratic))


def band_depth(layout: Lags, missing: Indices, work: float) -> int:
    """`missing` (rows,) counts cells."""
    return affordable_depth(
        layout.coupled, layout.reach, missing, lambda cells, _: float(missing @ cells**2) / work
    )


def fill_gaps(model: TimeVariantModel, data: Data, given: int | None = None) -> Filled:
    """Each missing cell's mean and variance given all observed cells, and the likelihood of those.

    The first `given` steps of a series have no equation: by default, as few as A needs.
    """
    mean, layout = (
        mean_at(model.mean, row_steps(data.lengths)),
        replace(model.layout, given=given or model.lags),
    )
    u = layout.acting(data.u if model.input_mean is None else data.u - model.input_mean, data.lengths)
    noise, memory = model.first_step == "noise", model.own_memory
    gaps = Gaps(data.y - mean, u, data.lengths, model.starts, layout, memory, noise, model.spread, ONCE)
    parts = [model.A, *([] if model.B is None else [model.B]), model.intercept[:, :, None]]
    weights = np.concatenate(parts, axis=2)
    guess = None if gaps.is_exact else filter_stretches(model, data, Stretches.whole(data)).filled
    posterior = gaps.condition(weights, model.precision, guess)
    values = np.where(np.isnan(data.y), posterior.values + mean, data.y)
    return Filled(values, gaps.variances(posterior), gaps.log_likelihood(posterior, weights, model.precision))


def _quadratic_forms(weights: Array, precision: Array, spread: Array) -> Array:
    """(K + 2, w, w): for each equation, W with vᵀ W v the row's weighted squared residual."""
    count, n, width = weights.shape
    residual = np.concatenate([-weights, np.broadcast_to(np.eye(n), (count, n, n))], axis=2)
    forms = np.zeros((count + 2, width + n, width + n))
    np.matmul(residual.transpose(0, 2, 1), precision @ residual, out=forms[:count])
    forms[count, width:, width:] = precision
    forms[count + 1, width:, width:] = np.diag(spread**-2.0)
    return forms


@row_kernel
def _gather(band: _Band, y: Array, guess: Array, u: Array, row: int, linked: bool, v: Array) -> None:
    n, lags, memory = y.shape[1], band.lags, band.memory
    for place in range(len(v) - n):
        v[place] = 0.0
    for j in range(n):
        v[len(v) - n + j] = y[row, j]
    if linked:
        for lag in range(lags):
            for j in range(n):
                v[lag * n + j] = y[row - 1 - lag, j]
        for j in range(u.shape[1]):
            v[lags * n + j] = u[row - 1, j]
        v[len(v) - n - 1] = 1.0
        for index in range(len(memory.lags)):
            back = min(memory.lags[index], band.steps[row])
            for j in range(n):
                value = y[row - back, j] if back <= band.depth else guess[row - back, j]
                v[len(v) - n + j] -= memory.weights[j, index] * value


@kernel
def _room_for_terms(band: _Band, n: int) -> _Terms:
    most = n * (1 + band.lags + len(band.memory.lags))
    return _Terms(np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most))


@row_kernel
def _locate(band: _Band, row: int, linked: bool, n: int, response: int, terms: _Terms) -> int:
    """List a row's terms and count them. v's last part begins at `response`."""
    size, memory = 0, band.memory
    for index in range(len(memory.lags) if linked else 0):
        back = min(memory.lags[index], band.steps[row])
        for cell in range(band.first_cell[row - back], band.first_cell[row - back + 1]):
            gain = -memory.weights[band.columns[cell], index]
            if gain != 0 and back <= band.depth:
                terms.cells[size], terms.gains[size] = cell, gain
                terms.places[size] = response + band.columns[cell]
                size += 1
    for cell in range(band.first_cell[row - band.lags if linked else row], band.first_cell[row + 1]):
        lag = row - 1 - band.rows[cell]
        terms.cells[size], terms.gains[size] = cell, 1.0
        terms.places[size] = (lag * n if lag >= 0 else response) + band.columns[cell]
        size += 1
    return size


@kernel
def _assemble(
    band: _Band, y: Array, guess: Array, u: Array, equations: Indices, forms: Array, shares: Array
) -> tuple[Array, Array]:
    """The precision of the missing cells, and the right-hand side of the equations for their means."""
    entries, right = np.zeros(band.pointers[-1]), np.zeros(len(band.rows))
    n, v, terms = y.shape[1], np.empty(forms.shape[1]), _room_for_terms(band, y.shape[1])
    cells, places, gains = terms
    for row in range(len(y)):
        k = equations[row]
        size = _locate(band, row, k < len(forms) - 2, n, len(v) - n, terms)
        if size:
            _gather(band, y, guess, u, row, k < len(forms) - 2, v)
        for a in range(size):
            total, gain, own = 0.0, shares[row] * gains[a], places[a]
            for place in range(len(v)):
                total += forms[k, own, place] * v[place]
            right[cells[a]] -= gain * total
            for b in range(size):
                if cells[b] >= cells[a]:
                    entries[band.pointers[cells[a]] + cells[b] - cells[a]] += (
                        gain * gains[b] * forms[k, own, places[b]]
                    )
    return entries, right


@kernel
def _factorise(pointers: Indices, entries: Array) -> None:
    """L D Lᵀ in place, with D first in each cell's entries."""
    for a in range(len(pointers) - 1):
        pivot, ties = entries[pointers[a]], entries[pointers[a] + 1 : pointers[a + 1]]
        for b in range(len(ties)):
            multiplier, source, target = ties[b] / pivot, ties[b:], entries[pointers[a + 1 + b] :]
            for c in range(len(source)):
                target[c] -= multiplier * source[c]
            ties[b] = multiplier


@kernel
def _solve(pointers: Indices, entries: Array, x: Array) -> None:
    for a in range(len(x)):
        for b in range(1, pointers[a + 1] - pointers[a]):
            x[a + b] -= entries[pointers[a] + b] * x[a]
    for a in range(len(x) - 1, -1, -1):
        total = x[a] / entries[pointers[a]]
        for b in range(1, pointers[a + 1] - pointers[a]):
            total -= entries[pointers[a] + b] * x[a + b]
        x[a] = total


@kernel
def _invert(pointers: Indices, entries: Array) -> None:
    """Replace the factor by the inverse's entries within the band, from the last cell back."""
    scratch = np.empty(len(pointers))
    for a in range(len(pointers) - 2, -1, -1):
        ties = entries[pointers[a] + 1 : pointers[a + 1]]
        scratch[: len(ties)] = 0.0
        for b in range(len(ties)):
            known, later, sums = entries[pointers[a + 1 + b] + 1 :], ties[b + 1 :], scratch[b + 1 :]
            tie = ties[b]
            total = entries[pointers[a + 1 + b]] * tie
            for c in range(len(later)):
                total += known[c] * later[c]
                sums[c] += known[c] * tie
            scratch[b] += total
        variance = 1 / entries[pointers[a]]
        for b in range(len(ties)):
            variance += ties[b] * scratch[b]
            ties[b] = -scratch[b]
        entries[pointers[a]] = variance


@kernel
def _add_covariances(
    band: _Band, covariances: Array, equations: Indices, used: Array, n: int, moments: Array
) -> None:
    terms = _room_for_terms(band, n)
    cells, places, gains = terms
    for row in range(len(equations)):
        k = equations[row]
        if used[row] and k < len(moments):
            size = _locate(band, row, k < len(moments) - 1, n, moments.shape[1] - n, terms)
            for a in range(size):
                for b in range(size):
                    entry = band.pointers[min(cells[a], cells[b])] + abs(cells[b] - cells[a])
                    moments[k, places[a], places[b]] += used[row] * gains[a] * gains[b] * covariances[entry]


@kernel
def _residuals(band: _Band, y: Array, u: Array, equations: Indices, weights: Array) -> Array:
    count, n, width = weights.shape
    residuals, v = np.zeros_like(y), np.empty(width + n)
    for row in range(len(y)):
        k = equations[row]
        if k <= count:
            _gather(band, y, y, u, row, k < count, v)
            for i in range(n):
                prediction = 0.0
                for place in range(width if k < count else 0):
                    prediction += weights[k, i, place] * v[place]
                residuals[row, i] = v[width + i] - prediction
    return residuals
