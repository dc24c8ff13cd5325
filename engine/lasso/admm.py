"""ADMM on the split difference(A) = Δ. For any M, and for supports too large to factorise.

The update of A would need the Hessian plus σ DᵀD, where D is `difference`. A block tridiagonal matrix that
bounds it from above serves as well (the semi-proximal form), and is exact for a diagonal M and a geometric
decay. So a step is three matrix products for each k, and memory is that of the sums.
"""

from functools import cached_property

import numpy as np

from engine.compiled import kernel
from engine.lasso.problem import Curvature, Point, Problem, mix_rows
from engine.series import Array

_RELAXATION = 1.7
# Eigenvalues of M within this factor share one factorisation.
_BAND = 3.0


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
        self._scale = np.outer(row_scale, self._column_scale)
        self._linear = problem.linear / self._scale
        self._thresholds = problem.thresholds / self._scale
        self._eigenvalues, self._basis = np.ones(len(row_scale)), None
        if not problem.splits_by_row:
            self._eigenvalues, basis = np.linalg.eigh(problem.metric / np.outer(row_scale, row_scale))
            self._basis = np.ascontiguousarray(basis), np.ascontiguousarray(basis.T)
        self._delta = point.delta * self._scale
        self._dual = np.clip(-point.gradient / self._scale, -self._thresholds, self._thresholds)
        self._matrices = self._curvature.decay.accumulate(self._delta.copy())
        self._pull = self._dual.copy()  # dual + σ (difference(A) − Δ)
        self._spare = np.empty_like(self._pull), np.empty_like(self._pull)
        self._anchor: tuple[Array, Array] | None = None
        self.sigma = self.sigma or self._first_sigma()

    def advance(self, steps: int) -> Array:
        """Take some steps, and return Δ in the problem's units."""
        self._adapt_sigma()
        bands = self._bands()
        for _ in range(steps):
            self._step(bands)
        return self._delta / self._scale

    def _step(self, bands: list[tuple[int, int, float, Array]]) -> None:
        decay, (slope, spare), pull = self._curvature.decay, self._spare, self._pull
        decay.difference(pull, transposed=True)
        self._curvature.times(self._matrices, slope)
        if self._basis is None:
            _add_difference(slope.ravel(), pull.ravel(), self._linear.ravel())
        else:
            pull -= self._linear
            mix_rows(self._basis[1], slope, spare)
            spare *= self._eigenvalues[:, None]
            mix_rows(self._basis[1], pull, slope)
            slope += spare
        for first, stop, level, inverses in bands:
            coupling = self.sigma * decay.difference_bound * decay.ratio / level
            _substitute(inverses, coupling, 1 / level, slope, first, stop)
        self._matrices -= slope if self._basis is None else mix_rows(self._basis[0], slope, spare)
        pull[:] = self._matrices
        decay.difference(pull)
        _shrink(pull.ravel(), self._delta.ravel(), self._dual.ravel(), self._thresholds.ravel(), self.sigma)

    def _bands(self) -> list[tuple[int, int, float, Array]]:
        """Runs of M's eigenvalues: first row, end, the value that bounds them, and their factorisation."""
        decay, bands, stop = self._curvature.decay, [], len(self._eigenvalues)
        factors = {}
        while stop:
            level = float(self._eigenvalues[stop - 1])
            first = min(int(np.searchsorted(self._eigenvalues, level / _BAND)), stop - 1)
            shift = self.sigma * decay.difference_bound / level
            known = self._factors.get(shift)
            factors[shift] = _factorise(self._curvature.gram, shift, decay.ratio) if known is None else known
            bands.append((first, stop, level, factors[shift]))
            stop = first
        self._factors = factors
        return bands

    def _first_sigma(self) -> float:
        decay = self._curvature.decay
        largest = np.abs(decay.accumulate(self._linear.copy(), transposed=True)).max()
        share = np.median(self._thresholds[-1]) / largest if largest else 1.0
        return float(np.clip(3 * np.sqrt(min(share, 1.0)), 1e-3, 3) * (decay.weights**2).sum() ** 0.5)

    def _adapt_sigma(self) -> None:
        """σ is best near the ratio of how far the dual and Δ still have to go; their last moves show it."""
        if self._anchor is not None:
            moved, dual_moved = (
                np.linalg.norm(now - then)
                for now, then in zip((self._delta, self._dual), self._anchor, strict=True)
            )
            if moved > 0 and dual_moved > 0:
                change = np.clip(np.sqrt(dual_moved / moved / self.sigma), 0.2, 5)
                if not 0.7 < change < 1.4:
                    self.sigma *= float(change)
                    self._pull = self._dual + change * (self._pull - self._dual)
        self._anchor = self._delta.copy(), self._dual.copy()


@kernel
def _factorise(gram: Array, shift: float, ratio: float) -> Array:
    """Inverse pivots of the block tridiagonal matrix gram + shift · DᵀD, where (DA)[k] = A[k] − ratio A[k−1]."""
    count, width, _ = gram.shape
    inverses, pivot = np.zeros_like(gram), np.empty((width, width))
    for k in range(count):
        for a in range(width):
            for b in range(width):
                pivot[a, b] = gram[k, a, b] - (shift * ratio) ** 2 * inverses[max(k - 1, 0), a, b]
            pivot[a, a] += shift * (1 + ratio * ratio if k < count - 1 else 1.0)
        inverse = np.linalg.inv(pivot)
        for a in range(width):
            for b in range(width):
                inverses[k, a, b] = inverse[b, a]
    return inverses


@kernel
def _substitute(inverses: Array, coupling: float, gain: float, x: Array, first: int, stop: int) -> None:
    """Solve the factorised system for rows first … stop − 1 of x, in place, and multiply by `gain`."""
    count, _, width = x.shape
    block = np.empty((stop - first, width))
    flat, size = block.reshape(-1), block.size
    rows = x.reshape(count, -1)
    for k in range(count):
        current, previous = rows[k, first * width :], rows[max(k - 1, 0), first * width :]
        carried = coupling if k else 0.0
        for entry in range(size):
            flat[entry] = gain * current[entry] + carried * previous[entry]
        np.dot(block, inverses[k], x[k, first:stop])
    for k in range(count - 2 if coupling else -1, -1, -1):
        np.dot(x[k + 1, first:stop], inverses[k], block)
        current = rows[k, first * width :]
        for entry in range(size):
            current[entry] += coupling * flat[entry]


@kernel
def _add_difference(total: Array, plus: Array, minus: Array) -> None:
    for entry in range(len(total)):
        total[entry] += plus[entry] - minus[entry]


@kernel
def _shrink(pull: Array, delta: Array, dual: Array, thresholds: Array, sigma: float) -> None:
    """Update Δ and the dual. `pull` comes in as difference(A)."""
    inverse = 1 / sigma
    for entry in range(len(pull)):
        target = dual[entry] + sigma * (_RELAXATION * pull[entry] + (1 - _RELAXATION) * delta[entry])
        held = min(max(target, -thresholds[entry]), thresholds[entry])
        excess = target - held
        dual[entry], delta[entry] = held, excess * inverse
        pull[entry] = held + sigma * pull[entry] - excess
