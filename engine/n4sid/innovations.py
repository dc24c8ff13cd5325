"""A system's one-step errors over the record, the state in which each stretch starts, and the likelihood.

Only the steady predictor is ever run. If it starts ξ away from the right state, its errors are white noise
plus C Fᵗ ξ, with F = A − K C. So an unknown start is a small regression on the first errors, and
integrating ξ out gives the same likelihood as a Kalman filter whose gain has yet to settle.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from engine.data.series import Array
from engine.data.stretches import Stretches
from engine.data.weights import UNWEIGHTED
from engine.n4sid.linear import cholesky, invert_lower, log_determinant, observability, spectrum
from engine.n4sid.record import Record, Source, read_rows
from engine.n4sid.system import System
from engine.numerics.compiled import kernel
from engine.numerics.kalman.predictor import advance

LONGEST_TRANSIENT = 1 << 14
TRANSIENT_CELLS = 1 << 21
NEGLIGIBLE = 1e-7  # a start's effect on an error, in standard deviations
_BLOCK = 256


@dataclass(frozen=True)
class _Group:
    """The stretches that show equally much of their start, along the axes in which that is simplest."""

    members: np.ndarray | slice
    axes: Array  # (d, d) along these columns, the prior's covariance is I
    information: Array  # (d,) and what the errors add to its inverse is diagonal


class Innovations:
    """Runs the predictor over the stretches, each from its likeliest start within `prior` of zero."""

    def __init__(self, system: System, record: Record, stretches: Stretches, prior: Array):
        d = len(system.A)
        self._root = system.steady.root
        self._weights, self._firsts, self.peaks = record.weights, stretches.rows, record.peaks(stretches)
        weights = record.row_weights(stretches)
        self.rows = float(stretches.lengths.sum() if weights is None else weights.sum())
        self._even = weights is None or bool((weights == self.peaks.repeat(stretches.lengths)).all())
        # From here on, errors are whitened.
        self.predictor = system.predictor()
        self.predictor[d:] = invert_lower(self._root) @ self.predictor[d:]
        longest = int(stretches.lengths.max())
        steps = min(longest, LONGEST_TRANSIENT, TRANSIENT_CELLS // system.C.size + 1)
        self._transient = observability(self.predictor[:d, :d], -self.predictor[d:, :d], steps, NEGLIGIBLE)
        self.settled = steps == longest or len(self._transient) < steps
        self._shown = np.minimum(stretches.lengths, len(self._transient))

        self.starts = np.zeros((len(stretches.lengths), d))
        self.spent = 0.0  # degrees of freedom that went into the starts
        _, pulls = self._sweep(record, stretches._replace(lengths=self._shown))
        for group in self._groups(cholesky(prior)):
            kept = 1 / (1 + group.information)
            self.starts[group.members] = (pulls[group.members] @ group.axes * kept) @ group.axes.T
            self.spent += float(self.peaks[group.members].sum() * (d - kept.sum()))
        self._scatter, self._pulls = self._sweep(record, stretches)

    @property
    def covariance(self) -> Array:
        """(p, p) the mean of error · errorᵀ, in working units."""
        return self._root @ self._scatter @ self._root.T / self.rows

    def optimism(self) -> float:
        """The ratio of the noise to `covariance`, which the fitted starts flatter."""
        return 1 / max(1 - self.spent / (self.rows * len(self._root)), 0.1)

    def log_likelihood(self, mean: Array, spread: Array) -> float:
        """In working units, if each stretch starts in N(mean, P + spread). Exact when `settled`."""
        root = cholesky(spread)
        whiten = invert_lower(root)
        gaps = (mean - self.starts) @ whiten.T
        pulls = self._pulls + gaps @ whiten
        deviance = self.rows * (len(self._root) * np.log(2 * np.pi) + log_determinant(self._root))
        deviance += self._scatter.trace() + np.vdot(gaps, gaps * self.peaks[:, None])
        for group in self._groups(root):
            along, peaks = pulls[group.members] @ group.axes, self.peaks[group.members]
            deviance += peaks.sum() * np.log1p(group.information).sum()
            deviance -= peaks @ along**2 @ (1 / (1 + group.information))
        return -0.5 * float(deviance)

    def _sweep(self, record: Record, stretches: Stretches) -> tuple[Array, Array]:
        weights = UNWEIGHTED if self._weights is None else self._weights.rows
        scatter, pulls = _sweep(
            record.source, stretches, self.predictor, self._transient, self.starts, weights
        )
        return scatter, pulls / self.peaks[:, None]

    def _groups(self, root: Array) -> Iterator[_Group]:
        if self._weights is not None and not self._even:  # then each stretch shows its start in its own way
            shares = self._weights.shares
            for index, (first, shown) in enumerate(zip(self._firsts, self._shown, strict=True)):
                effects = self._transient[:shown] @ root * np.sqrt(shares[first : first + shown, None, None])
                values, vectors = spectrum(np.einsum("tpi,tpj->ij", effects, effects))
                yield _Group(slice(index, index + 1), root @ vectors, values)
            return
        d, single = len(root), len(self._shown) == 1
        information, done = np.zeros((d, d)), 0
        for length in self._shown if single else np.unique(self._shown):
            effects = self._transient[done:length].reshape(-1, d) @ root
            information, done = information + effects.T @ effects, length
            values, vectors = spectrum(information)
            yield _Group(slice(None) if single else self._shown == length, root @ vectors, values)


@kernel
def _sweep(
    source: Source, stretches: Stretches, predictor: Array, transient: Array, starts: Array, weights: Array
) -> tuple[Array, Array]:
    """Σ e eᵀ over all rows, and Σ (C Fᵗ)ᵀ e for each stretch, weighted unless `weights` is empty."""
    p, d = transient.shape[1:]
    seen, fed = _transposed(predictor[d:, :d]), _transposed(predictor[:, d:])
    scatter, pulls = np.zeros((p, p)), np.zeros_like(starts)
    rows, states = np.ones((_BLOCK, len(fed))), np.empty((_BLOCK + 1, d))
    for index, length in enumerate(stretches.lengths):
        for done in range(0, length, _BLOCK):
            count, first = min(_BLOCK, length - done), stretches.rows[index] + done
            for state in range(d):
                states[0, state] = states[_BLOCK, state] if done else starts[index, state]
            read_rows(source, first, stretches.steps[index] + done, rows[:count])
            drive = np.dot(rows[:count], fed)
            advance(predictor, drive, states)
            errors = np.dot(states[:count], seen)
            for output in range(p):
                for step in range(count):
                    errors[step, output] += drive[step, d + output]
            weighted = errors.copy() if len(weights) else errors
            for step in range(count if len(weights) else 0):
                for output in range(p):
                    weighted[step, output] *= weights[first + step]
            product = np.dot(weighted.T, errors)
            for output in range(p):
                for other in range(p):
                    scatter[output, other] += product[output, other]
            for step in range(min(count, len(transient) - done)):
                for output in range(p):
                    for state in range(d):
                        pulls[index, state] += transient[done + step, output, state] * weighted[step, output]
    return scatter, pulls


@kernel
def _transposed(matrix: Array) -> Array:
    """A C-ordered copy. numba's own takes far longer to compile."""
    rows, columns = matrix.shape
    copy = np.empty((columns, rows))
    for column in range(columns):
        for row in range(rows):
            copy[column, row] = matrix[row, column]
    return copy
