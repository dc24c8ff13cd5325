"""The data as EM sees them: centred, in units of each channel's spread, and zero in the gaps."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from engine.data.series import Array, Indices, row_steps
from engine.data.weights import Weights
from engine.models import mean_at
from engine.numerics import threads
from engine.numerics.kalman.schedule import Schedule, plan
from engine.prepare import Prepared

# Below this many cells, a standardised copy is cheaper than standardising within each product.
COPY_CELLS = 1 << 22
# Taking off a mean of more spreads than this after a product would lose too many digits.
_LARGEST_SHIFT = 1e4
_THREADED_CELLS = 1_000_000
_BLOCK_CELLS = 1 << 17  # of a product that is turned while it is still in cache


@dataclass(frozen=True)
class Panel:
    """Y = (values − shift) / unit. Large, complete data are not copied: the products apply both."""

    values: Array  # (rows, p)
    shift: Array | None  # (p,)
    unit: Array | None  # (p,)
    squares: Array  # (p,) Σ Y² by channel, weighted
    u: Array  # (rows, m) uncorrelated combinations of the inputs, of unit spread
    mixing: Array  # (inputs, m) from the centred inputs to u
    offsets: Indices  # (N + 1,)
    schedule: Schedule
    rows: float  # by weight
    state_rows: float  # by their series' weight, which is that of the states' equations

    @property
    def weights(self) -> Weights | None:
        return self.schedule.weights

    def mean(self, columns: Array) -> Array:
        return _weighted(columns, self.weights).sum(axis=0) / self.rows

    def mean_products(self, left: Array, right: Array) -> Array:
        """leftᵀ right, as a weighted mean over the rows."""
        return left.T @ _weighted(right, self.weights) / self.rows

    def whitened(self, columns: Array) -> Array:
        return columns @ _whitening(self.mean_products(columns, columns))

    @property
    def channels(self) -> int:
        return self.values.shape[1]

    def some_channels(self, most: int) -> tuple[slice, Array]:
        """An even spread of the channels, and their columns of Y."""
        chosen = slice(None, None, 1 + (self.channels - 1) // most)
        if self.shift is None or self.unit is None:
            return chosen, self.values[:, chosen]
        return chosen, (self.values[:, chosen] - self.shift[chosen]) / self.unit[chosen]

    def threaded(self) -> AbstractContextManager[None]:
        """For products that run over all the channels."""
        return threads.threaded_blas(self.values.size >= _THREADED_CELLS)

    def times(self, right: Array, weights: Array) -> Array:
        """Y · diag(weights) · right. Overwrites `right`."""
        right *= (weights if self.unit is None else weights / self.unit)[:, None]
        with self.threaded():
            product = self.values @ right
        if self.shift is not None:
            product -= self.shift @ right
        return product

    def transposed_times(self, right: Array) -> Array:
        """Yᵀ · right, weighted. BLAS is up to three times faster at its transpose."""
        right = _weighted(right, self.weights)
        if self.shift is not None and self.shift.any():
            right = right - right.mean(axis=0)  # takes off the same term, since Y's columns then sum to zero
        product, width = np.empty((self.channels, right.shape[1])), 1 + _BLOCK_CELLS // (1 + right.shape[1])
        with self.threaded():
            for block in (slice(first, first + width) for first in range(0, self.channels, width)):
                gain = 1.0 if self.unit is None else 1 / self.unit[block, None]
                np.multiply((right.T @ self.values[:, block]).T, gain, out=product[block])
        return product


def panel_of(prepared: Prepared, constant: bool = False) -> Panel:
    """With `constant`, one more input is always 1, and `mixing` has a last row for it."""
    data, y, u, weights = prepared.data, prepared.y, prepared.u, prepared.weights
    schedule = plan(data.y, data.lengths, complete=not data.missing_y.any(), weights=weights)
    inputs, spread = (data.u - u.mean) / u.spread, u.spread
    if constant:
        inputs, spread = np.column_stack([inputs, np.ones(len(inputs))]), np.append(spread, 1.0)
    mixing = _whitening(inputs.T @ _weighted(inputs, weights) / prepared.rows)
    rows = float(prepared.rows), float(len(data.y) if weights is None else weights.peaks.sum())
    shared = (inputs @ mixing, mixing / spread[:, None], data.offsets, schedule, *rows)
    mild = y.mean.ndim == 1 and (np.abs(y.mean) <= _LARGEST_SHIFT * y.spread).all()
    if data.y.size > COPY_CELLS and mild and not (weights or len(schedule.gappy)):
        return Panel(data.y, y.mean, y.spread, np.where(y.flat, 0.0, len(data.y)), *shared)
    values = data.y - mean_at(y.mean, row_steps(data.lengths))
    values /= y.spread
    if len(schedule.gappy):
        values[np.isnan(values)] = 0.0
    return Panel(values, None, None, np.einsum("ij,ij->j", values, _weighted(values, weights)), *shared)


def _weighted(columns: Array, weights: Weights | None) -> Array:
    return columns if weights is None else columns * weights.rows[:, None]


def _whitening(mean_products: Array) -> Array:
    """W such that the columns · W are orthogonal with a mean square of 1, the strongest direction first.

    Directions that hold only rounding error are left out.
    """
    values, vectors = np.linalg.eigh(mean_products)
    kept = np.flatnonzero(values > 1e-13 * values.max(initial=1e-7))[::-1]
    return vectors[:, kept] / np.sqrt(values[kept])
