"""ADMM on the split difference(A) = Δ. For any M, and for supports too large to factorise.

The update of A would need the Hessian plus σ DᵀD, where D is `difference`. A block tridiagonal matrix that
bounds it from above serves as well (the semi-proximal form), and is exact for a diagonal M and a geometric
decay. So a step is a few matrix products for each k, and memory is that of the sums.

Each run of steps works on the move from the last checked point, so that rounding cannot limit the accuracy.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from engine.data.series import Array
from engine.numerics import threads
from engine.numerics.compiled import kernel
from engine.numerics.lasso.problem import Curvature, Point, Problem, mix_rows, subtract_shared
from engine.numerics.small import copy, invert

_RELAXATION = 1.7
# Eigenvalues of M within this factor share one factorisation.
_BAND = 3.0
# Unknowns that are worth a thread.
_PIECE = 15_000
_LAPACK_WIDTH = 100  # up to here a plain loop inverts faster


class _Band(NamedTuple):
    """A run of M's eigenvalues."""

    rows: slice
    level: float  # bounds them
    shift: float
    inverses: Array


class _Cells(NamedTuple):
    """Flat views of what a run of steps works on, entry by entry."""

    pull: Array  # difference(move) before `_shrink`, and gradient + dual + σ gap after it
    delta: Array
    dual: Array
    start: Array  # Δ at the last checked point
    gradient: Array  # there
    thresholds: Array


@dataclass(frozen=True)
class _Mixing:
    """A full M."""

    eigenvalues: Array
    to_basis: Array
    from_basis: Array


class Admm:
    """Keeps σ and its factorisations from one problem to the next, as along a path of λ."""

    def __init__(self, curvature: Curvature, sigma: float = 0.0):
        self._unscaled, self.sigma = curvature, sigma
        self._factors: dict[float, Array] = {}

    @cached_property
    def _column_scale(self) -> Array:
        size = np.einsum("kjj->j", self._unscaled.gram) / len(self._unscaled.gram)
        return np.sqrt(np.where(size > 0, size, 1.0))

    @cached_property
    def _curvature(self) -> Curvature:
        given, scale = self._unscaled, self._column_scale
        shared = None if given.shared is None else given.shared / scale
        return Curvature(given.gram / np.outer(scale, scale), shared, given.decay)

    def restart(self, problem: Problem, point: Point) -> None:
        """Begin at `point`, in units where M and the mean of `gram` have a unit diagonal."""
        row_scale = np.sqrt(problem.row_weights)
        scale, pieces = np.outer(row_scale, self._column_scale), 1
        self._mixing: _Mixing | None = None
        if problem.splits_by_row:
            pieces = max(min(threads.available(), point.delta.size // _PIECE, len(scale)), 1)
        else:
            eigenvalues, basis = np.linalg.eigh(problem.metric / np.outer(row_scale, row_scale))
            self._mixing = _Mixing(eigenvalues, np.ascontiguousarray(basis.T), np.ascontiguousarray(basis))
        self._pieces = [
            _Rows(self._curvature, self._mixing, problem, point, scale, slice(*ends))
            for ends in pairwise(len(scale) * piece // pieces for piece in range(pieces + 1))
        ]
        self.sigma = self.sigma or self._first_sigma(problem, scale)

    def advance(self, point: Point, steps: int) -> Array:
        """Take some steps from the point that the last call led to, and return Δ."""
        bands, delta = self._bands(), np.empty_like(point.delta)
        moves = threads.side_by_side(
            lambda rows: rows.advance(point, steps, self.sigma, bands, delta), self._pieces, worthwhile=True
        )
        self._adapt_sigma(*np.sqrt(np.sum(moves, axis=0)))
        return delta

    def _bands(self) -> list[_Band]:
        decay, bands, factors = self._curvature.decay, [], {}
        eigenvalues = np.ones(1) if self._mixing is None else self._mixing.eigenvalues
        stop = len(eigenvalues)
        while stop:
            level = float(eigenvalues[stop - 1])
            first = min(int(np.searchsorted(eigenvalues, level / _BAND)), stop - 1)
            shift = self.sigma * decay.difference_bound / level
            known = self._factors.get(shift)
            factors[shift] = _factorise(self._curvature.gram, shift, decay.ratio) if known is None else known
            rows = slice(None) if self._mixing is None else slice(first, stop)
            bands.append(_Band(rows, level, shift, factors[shift]))
            stop = first
        self._factors = factors
        return bands

    def _first_sigma(self, problem: Problem, scale: Array) -> float:
        largest = (np.abs(problem.linear_in_delta).max(axis=0) / scale).max()
        share = np.median(problem.thresholds[-1] / scale) / largest if largest else 1.0
        length = (self._curvature.decay.weights**2).sum() ** 0.5
        return float(np.clip(3 * np.sqrt(min(share, 1.0)), 1e-3, 3) * length)

    def _adapt_sigma(self, moved: float, dual_moved: float) -> None:
        """σ is best near the ratio of how far the dual and Δ still have to go; their last moves show it."""
        if moved > 0 and dual_moved > 0:
            change = min(max((dual_moved / moved / self.sigma) ** 0.5, 0.2), 5)
            if not 0.7 < change < 1.4:
                self.sigma *= float(change)


class _Rows:
    """The iterates for some rows, which need nothing from the others."""

    def __init__(
        self,
        curvature: Curvature,
        mixing: _Mixing | None,
        problem: Problem,
        point: Point,
        scale: Array,
        rows: slice,
    ):
        self._curvature, self._mixing, self._rows, self._scale = curvature, mixing, rows, scale[rows]
        self._thresholds = problem.thresholds[:, rows] / self._scale
        self._dual = np.clip(point.gradient[:, rows] / -self._scale, -self._thresholds, self._thresholds)
        self._gap = np.zeros_like(self._dual)  # difference(A) − Δ

    def advance(
        self, point: Point, steps: int, sigma: float, bands: list[_Band], out: Array
    ) -> tuple[float, float]:
        """Write the new Δ to `out`. Return the squared moves of Δ and of the dual."""
        decay, dual, gap = self._curvature.decay, self._dual, self._gap
        start, gradient = (
            point.delta[:, self._rows] * self._scale,
            point.gradient[:, self._rows] / self._scale,
        )
        delta, old_dual, pull = start.copy(), dual.copy(), sigma * gap
        pull += dual
        pull += gradient
        move = decay.accumulate(gap)  # of A, from where `start` puts it
        if self._mixing is not None:
            move = mix_rows(self._mixing.to_basis, move, np.empty_like(move))
        cells = _Cells(*(array.ravel() for array in (pull, delta, dual, start, gradient, self._thresholds)))
        for _ in range(steps):
            self._update(decay.difference(pull, transposed=True), move, bands)
            decay.difference(pull)
            _shrink(cells, sigma)
        np.divide(delta, self._scale, out=out[:, self._rows])
        return _finish(cells, sigma, old_dual.ravel(), gap.ravel())

    def _update(self, pull: Array, move: Array, bands: list[_Band]) -> None:
        """Replace `move` by the next one, and `pull` by the same outside M's basis."""
        curvature, mixing = self._curvature, self._mixing
        slope, weighted = pull, move
        if mixing is not None:
            levels = np.empty(len(mixing.eigenvalues))
            for band in bands:
                levels[band.rows] = band.level
            slope = mix_rows(mixing.to_basis, pull, np.empty_like(pull))
            slope += curvature.times(move, pull) * (mixing.eigenvalues - levels)[:, None]
            weighted = move if curvature.shared is None else move * levels[:, None]
        if curvature.shared is not None:
            subtract_shared(weighted, curvature.shared, slope)
        for rows, level, shift, inverses in bands:
            first, stop, _ = rows.indices(move.shape[1])
            _substitute(inverses, shift, curvature.decay.ratio, 1 / level, slope, move, first, stop)
        if mixing is not None:
            mix_rows(mixing.from_basis, move, pull)


@kernel
def _factorise(gram: Array, shift: float, ratio: float) -> Array:
    """Inverse pivots of the block tridiagonal matrix gram + shift · DᵀD, where (DA)[k] = A[k] − ratio A[k−1]."""
    count, width, _ = gram.shape
    inverses = np.zeros_like(gram)
    for k in range(count):
        pivot, earlier = inverses[k], inverses[max(k - 1, 0)]
        for a in range(width):
            for b in range(width):
                pivot[a, b] = gram[k, a, b] - (shift * ratio) ** 2 * earlier[a, b]
            pivot[a, a] += shift * (1 + ratio * ratio if k < count - 1 else 1.0) + 1e-13 * gram[k, a, a]
        if width > _LAPACK_WIDTH:
            copy(np.linalg.inv(pivot).T, pivot)
        else:
            invert(pivot)
    return inverses


@kernel
def _substitute(
    inverses: Array, shift: float, ratio: float, gain: float, x: Array, move: Array, first: int, stop: int
) -> None:
    """In rows first … stop − 1, solve the factorised system for shift · DᵀD move − gain · x, into both."""
    count, _, width = x.shape
    block, coupling = np.empty((stop - first, width)), shift * ratio
    flat, size, at = block.reshape(-1), block.size, first * width
    solved, old = x.reshape(count, -1), move.reshape(count, -1)
    for k in range(count):
        earlier, later = max(k - 1, 0), min(k + 1, count - 1)
        back, ahead = coupling * (k - earlier), coupling * (later - k)
        own, own_before = solved[k, at:], solved[earlier, at:]
        before, now, after = old[earlier, at:], old[k, at:], old[later, at:]
        for entry in range(size):
            flat[entry] = (
                (shift + ratio * ahead) * now[entry]
                - ahead * after[entry]
                + back * (own_before[entry] - before[entry])
                - gain * own[entry]
            )
        np.dot(block, inverses[k], x[k, first:stop])
    for k in range(count - 1, -1, -1):
        own, now = solved[k, at:], old[k, at:]
        if coupling and k < count - 1:
            np.dot(x[k + 1, first:stop], inverses[k], block)
            for entry in range(size):
                own[entry] += coupling * flat[entry]
        for entry in range(size):
            now[entry] = own[entry]


@kernel
def _shrink(cells: _Cells, sigma: float) -> None:
    """Update Δ and the dual."""
    pull, delta, dual, start, gradient, thresholds = cells
    inverse = 1 / sigma
    for entry in range(len(pull)):
        wanted = start[entry] + pull[entry]
        target = dual[entry] + sigma * (_RELAXATION * wanted + (1 - _RELAXATION) * delta[entry])
        held = min(max(target, -thresholds[entry]), thresholds[entry])
        excess = target - held
        dual[entry], delta[entry] = held, excess * inverse
        pull[entry] = gradient[entry] + held + sigma * wanted - excess


@kernel
def _finish(cells: _Cells, sigma: float, old_dual: Array, gap: Array) -> tuple[float, float]:
    pull, delta, dual, start, gradient, _ = cells
    moved = dual_moved = 0.0
    for entry in range(len(gap)):
        gap[entry] = (pull[entry] - gradient[entry] - dual[entry]) / sigma
        moved += (delta[entry] - start[entry]) ** 2
        dual_moved += (dual[entry] - old_dual[entry]) ** 2
    return moved, dual_moved
