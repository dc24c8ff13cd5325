"""The one problem that every solver here takes. With A = decay(Δ), minimise

    Σ_k ½ tr(M A[k] gram[k] A[k]ᵀ) − ½ aᵀ M a − ⟨linear, A⟩ + Σ thresholds ∘ |Δ|,   a = Σ_k A[k] shared[k].

M weighs the rows. The term in `shared` is what is left of one intercept for all k, once it is solved for.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.data.series import Array
from engine.numerics.compiled import kernel
from engine.numerics.lasso.decay import Decay
from engine.numerics.lasso.single import violation


@dataclass(frozen=True)
class Curvature:
    """The part of the Hessian that all rows share."""

    gram: Array  # (K, m, m)
    shared: Array | None  # (K, m)
    decay: Decay

    def times(self, matrices: Array, out: Array) -> Array:
        """The Hessian in A, before M, applied to `matrices` (K, n, m)."""
        _times_gram(matrices, self.gram, out)
        if self.shared is not None:
            subtract_shared(matrices, self.shared, out)
        return out


@dataclass(frozen=True)
class Point:
    """A value of Δ, and what one pass tells about it."""

    delta: Array  # (K, n, m)
    gradient: Array  # (K, n, m) of the smooth part, in Δ
    smooth: float
    penalty: float
    residual: float  # the largest violation of the optimality conditions

    @property
    def objective(self) -> float:
        return self.smooth + self.penalty


@dataclass(frozen=True)
class Problem:
    curvature: Curvature
    metric: Array  # M: (n, n), positive definite
    linear: Array  # (K, n, m)
    thresholds: Array  # (K, n, m); infinite where an entry is held at zero

    @cached_property
    def row_weights(self) -> Array:
        return self.metric.diagonal().copy()

    @cached_property
    def splits_by_row(self) -> bool:
        return is_diagonal(self.metric)

    @cached_property
    def linear_in_delta(self) -> Array:
        return self.curvature.decay.accumulate(self.linear.copy(), transposed=True)

    def evaluate(self, delta: Array) -> Point:
        decay = self.curvature.decay
        matrices = decay.accumulate(delta.copy())
        product = self.curvature.times(matrices, np.empty_like(delta))
        if self.splits_by_row:
            product *= self.row_weights[:, None]
        else:
            product = mix_rows(self.metric, product, matrices)
        gradient = decay.accumulate(product, transposed=True)
        smooth, penalty, residual = _finish_gradient(
            delta.ravel(), gradient.ravel(), self.linear_in_delta.ravel(), self.thresholds.ravel()
        )
        return Point(delta, gradient, smooth, penalty, residual)


def is_diagonal(definite: Array) -> bool:
    return bool(np.count_nonzero(definite) == len(definite))


@kernel
def mix_rows(mixer: Array, matrices: Array, out: Array) -> Array:
    """out[k] = mixer @ matrices[k]."""
    for k in range(len(matrices)):
        np.dot(mixer, matrices[k], out[k])
    return out


@kernel
def _times_gram(matrices: Array, gram: Array, out: Array) -> None:
    for k in range(len(matrices)):
        np.dot(matrices[k], gram[k], out[k])


@kernel
def subtract_shared(matrices: Array, shared: Array, out: Array) -> None:
    count, rows, width = matrices.shape
    totals = np.zeros(rows)
    for k in range(count):
        for i in range(rows):
            total = 0.0
            for j in range(width):
                total += matrices[k, i, j] * shared[k, j]
            totals[i] += total
    for k in range(count):
        for i in range(rows):
            total = totals[i]
            for j in range(width):
                out[k, i, j] -= total * shared[k, j]


@kernel
def _finish_gradient(
    delta: Array, gradient: Array, linear: Array, thresholds: Array
) -> tuple[float, float, float]:
    """Turn HΔ into the gradient. Return the smooth part, the penalty and the optimality residual."""
    smooth = penalty = residual = 0.0
    for entry in range(len(delta)):
        smooth += delta[entry] * (0.5 * gradient[entry] - linear[entry])
        gradient[entry] -= linear[entry]
        penalty += thresholds[entry] * abs(delta[entry]) if delta[entry] != 0 else 0.0
    for entry in range(len(delta)):
        residual = max(residual, violation(delta[entry], gradient[entry], thresholds[entry]))
    return smooth, penalty, residual
