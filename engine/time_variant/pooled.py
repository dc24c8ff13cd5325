"""A quick fit of one matrix for all steps, with no λ: least squares on each variable's own lags, and on those
other regressors that stand out beyond doubt. It sets the memory, and gives missing cells their first model.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.data.lags import Lags, Memory, earlier_rows
from engine.data.series import Array, Indices, row_steps
from engine.models import mean_at
from engine.numerics.compiled import kernel
from engine.prepare import Prepared
from engine.time_variant.design import Design

# A sample of this many rows, or cells if that is more, leaves errors far below the noise.
_ROWS, _CELLS = 8192, 1 << 18
_ROWS_FOR_A_WEIGHT = 5
_STRETCHES = 12
# The least noise variance, as a share of the variable's: below it the sums cannot tell noise from rounding.
_VARIANCE_FLOOR = 1e-12


class Equation(NamedTuple):
    columns: Indices  # of a `Table`, in the order taken
    weights: Array
    squares: Array  # Σ r² with none of the forced columns, then with each further one, and at the end


@dataclass(frozen=True)
class Pooled:
    memory: Memory
    used: np.ndarray  # (n, L) which of the memory's lags each variable has
    weights: Array  # (n, m + 1) the rest of [A | B], then the intercept
    variances: Array  # (n,) of the noise

    def within(self, by_lag: np.ndarray, design: Design) -> np.ndarray:
        """(n, m) the part of `by_lag` (n, L) that lies on A's diagonals."""
        n, near = len(by_lag), self.memory.lags <= design.lags
        own, placed = np.arange(n)[:, None], np.zeros((n, design.width), dtype=by_lag.dtype)
        placed[own, n * (self.memory.lags[near] - 1) + own] = by_lag[:, near]
        return placed


class Table:
    """Sums of products of each variable's (z, 1, own lags, response), in `parts` that alternate in time.

    A row counts where the response is seen. A missing regressor takes the value before it.
    """

    def __init__(self, prepared: Prepared, layout: Lags, parts: int = 1):
        data, y, u = prepared.data, prepared.y, prepared.u
        steps, n = row_steps(data.lengths), len(data.variables)
        rows = np.flatnonzero(steps >= layout.given)
        if len(rows) > (most := max(_ROWS, _CELLS // n)):
            rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
        values = (data.y - mean_at(y.mean, steps)) / y.scale
        self._missing = np.isnan(values).T.copy()
        if data.missing_y.any():
            skipped = self._missing.T & (steps > 0)[:, None]
            latest = np.maximum.accumulate(np.where(skipped, 0, np.arange(len(values))[:, None]), axis=0)
            values = np.nan_to_num(np.take_along_axis(values, latest, axis=0))
        part = steps[rows] * _STRETCHES // data.steps % parts
        rows, self._ends = rows[np.argsort(part, kind="stable")], np.cumsum(np.bincount(part, None, parts))
        plain = Lags(layout.coupled, (), layout.inputs)
        z = plain.regressors(values, (data.u - u.mean) / u.scale, rows, steps[rows])[0]
        roots = np.ones(len(rows)) if prepared.weights is None else np.sqrt(prepared.weights.rows[rows])
        if 2 * (unknown := np.isnan(z).any(axis=1)).sum() < len(rows):
            roots[unknown] = 0
        one = np.full((len(rows), 1), float(prepared.record.center != "none"))
        self._z, self._roots = np.hstack([np.nan_to_num(z), one]) * roots[:, None], roots
        self._shared = np.array([each.T @ each for each in np.split(self._z, self._ends[:-1])])
        self._values, self._places = values.T.copy(), earlier_rows(rows, steps[rows], (*layout.own, 0))
        self.layout, self.width = layout, z.shape[1]
        self.sources, self.lags = layout.columns(n, len(data.inputs))
        seen = 2 * np.concatenate([data.missing_y, data.missing_u]) <= len(data.y)
        self._usable = seen[self.sources]

    def known_lags(self, variable: int) -> list[int]:
        """The own lags that are mostly seen where the response is: every third, for a quarterly column."""
        if not self._missing[variable].any():
            return list(self.layout.own)
        seen = ~self._missing[variable][self._places]
        both = seen[seen[:, -1]].sum(axis=0)
        return [lag for lag, count in zip(self.layout.own, both, strict=False) if 2 * count > both[-1]]

    def products(self, variable: int, lags: list[int]) -> tuple[Array, Array]:
        """(parts, w, w), and (parts,) rows by weight. Rows are left out to have as many `lags` seen as half allow."""
        places = self._places[:, [*np.searchsorted(self.layout.own, lags), -1]]
        own, roots, split = self._values[variable].take(places), self._roots, self.width + 1
        products = np.empty((len(self._ends), split + len(lags) + 1, split + len(lags) + 1))
        products[:, :split, :split] = self._shared
        if self._missing[variable].any():
            seen = np.logical_and.accumulate(~np.roll(self._missing[variable][places], 1, axis=1), axis=1)
            counts = seen.sum(axis=0)
            kept = seen[:, np.count_nonzero(2 * counts >= counts[0]) - 1]
            roots = roots * kept
            for part, rows in enumerate(np.split(np.arange(len(kept)), self._ends[:-1])):
                dropped = self._z[rows[~kept[rows]]]
                products[part, :split, :split] -= dropped.T @ dropped
        own *= roots[:, None]
        sides = (np.split(each, self._ends[:-1]) for each in (own, self._z))
        for out, mine, z in zip(products, *sides, strict=True):
            out[split:, :split], out[split:, split:] = mine.T @ z, mine.T @ mine
            out[:split, split:] = out[split:, :split].T
        return products, np.array([each @ each for each in np.split(roots, self._ends[:-1])])

    def others(self, variable: int) -> np.ndarray:
        """(m,) the columns that are well enough seen, and are not this variable's own."""
        return self._usable & (self.sources != variable)

    def solve(
        self, products: Array, rows: float, forced: Indices | list[int], allowed: np.ndarray | None = None
    ) -> Equation:
        """On the intercept, the `forced` columns, and those `allowed` that pass an extended BIC."""
        allowed = np.zeros(0, dtype=bool) if allowed is None else allowed
        price = np.log(max(rows, 2)) + 2 * np.log(max(allowed.sum(), 1))
        columns = np.array([self.width, *forced], dtype=np.int64)
        most = max(int(rows) // _ROWS_FOR_A_WEIGHT, len(columns))
        return Equation(*_forward(products, columns, allowed, -np.expm1(-price / max(rows, 1)), most))

    def own_columns(self, count: int) -> Indices:
        return self.width + 1 + np.arange(count)


def variance_floor(prepared: Prepared) -> Array:
    return _VARIANCE_FLOOR * (prepared.y.spread / prepared.y.scale) ** 2


def fit_pooled(prepared: Prepared, layout: Lags, memory: list[list[int]]) -> Pooled:
    """`memory` has each variable's own lags."""
    table, n = Table(prepared, layout), len(memory)
    own, used = np.zeros((n, len(layout.own))), np.zeros((n, len(layout.own)), dtype=bool)
    weights, variances = np.zeros((n, table.width + 1)), np.empty(n)
    for i, lags in enumerate(memory):
        (products,), (rows,) = table.products(i, lags)
        allowed = table.others(i) | ((table.sources == i) & ~np.isin(table.lags, lags))
        found = table.solve(products, rows, table.own_columns(len(lags)), allowed)
        every = np.zeros(len(products) - 1)
        every[found.columns] = found.weights
        places = np.searchsorted(layout.own, lags)
        weights[i], own[i, places], used[i, places] = every[: table.width + 1], every[table.width + 1 :], True
        left = rows - len(found.columns)
        variances[i] = (
            found.squares[-1] / left if left >= 1 else (prepared.y.spread / prepared.y.scale)[i] ** 2
        )
    return Pooled(Memory.of(layout.own, own), used, weights, np.maximum(variances, variance_floor(prepared)))


@kernel
def _forward(
    products: Array, forced: Indices, allowed: np.ndarray, share: float, most: int
) -> tuple[Indices, Array, Array]:
    """A pivoted Cholesky factor. After the forced columns, each must explain this `share` of what is left."""
    size = len(products)
    last, most = size - 1, min(most, size - 1)
    factor, taken = np.empty((most + 1, size)), np.empty(most + 1, np.int64)
    left, pull, squares = np.empty(size), products[last].copy(), np.empty(len(forced) + 1)
    for j in range(size):
        left[j] = products[j, j]
    count, turn, rounding = 0, 0, 1e-13 * products[last, last]
    while turn < len(forced) or count < most:
        best, gain = -1, share * left[last]
        if turn < len(forced):
            best = forced[turn] if left[forced[turn]] > 1e-10 * products[forced[turn], forced[turn]] else -1
        elif left[last] > rounding:
            for j in range(len(allowed)):
                if allowed[j] and left[j] > 1e-10 * products[j, j] + 1e-14 and pull[j] ** 2 > gain * left[j]:
                    best, gain = j, pull[j] ** 2 / left[j]
        if best >= 0:
            row, inverse = factor[count], 1 / np.sqrt(left[best])
            for j in range(size):
                row[j] = products[best, j] * inverse
            for earlier in range(count):
                along = factor[earlier, best] * inverse
                for j in range(size):
                    row[j] -= along * factor[earlier, j]
            for j in range(size):
                left[j] -= row[j] * row[j]
                pull[j] -= row[j] * row[last]
            taken[count] = best
            count += 1
        if turn < len(forced):
            squares[turn] = max(left[last], rounding, 1e-300)
        elif best < 0:
            break
        turn += 1
    squares[-1] = max(left[last], rounding, 1e-300)
    weights = np.empty(count)
    for a in range(count - 1, -1, -1):
        total = factor[a, last]
        for b in range(a + 1, count):
            total -= factor[a, taken[b]] * weights[b]
        weights[a] = total / factor[a, taken[a]]
    return taken[:count].copy(), weights, squares
