"""Small dense linear algebra. LAPACK is called directly: at these sizes its wrappers cost more than it."""

import math

import numpy as np
from scipy.linalg import lapack

from engine.data.series import Array, read_only
from engine.numerics.compiled import kernel


def least_squares(design: Array, targets: Array) -> Array:
    """The X of least norm that minimises ‖design X − targets‖. The design may lack rank."""
    rows, columns = design.shape
    if rows < columns:  # LAPACK returns X in the place of the targets
        targets = np.vstack([targets, np.zeros((columns - rows, targets.shape[1]))])
    pivots = np.zeros(columns, dtype=np.int32)
    workspace = 64 * (columns + targets.shape[1] + 1)
    return lapack.dgelsy(design, targets, pivots, 1e-13, workspace)[1][:columns]


def pseudo_inverse(matrix: Array) -> Array:
    return least_squares(matrix, np.eye(len(matrix)))


def cholesky(matrix: Array) -> Array:
    """The lower triangular L with L Lᵀ = matrix."""
    lower, failed = lapack.dpotrf(matrix, lower=1)
    if failed:
        raise np.linalg.LinAlgError("a covariance is not positive definite")
    return lower


def invert_lower(lower: Array) -> Array:
    return lapack.dtrtri(lower, lower=1)[0]


def divide_by_lower(matrix: Array, lower: Array) -> Array:
    """matrix · lower⁻¹."""
    return lapack.dtrtrs(lower, matrix.T, lower=1, trans=1)[0].T


def log_determinant(lower: Array) -> float:
    """Of L Lᵀ, given L."""
    return 2 * float(np.log(lower.diagonal()).sum())


def spectrum(covariance: Array) -> tuple[Array, Array]:
    """Eigenvalues, rising and never negative, and eigenvectors as columns."""
    if not math.isfinite(covariance.trace()):
        raise np.linalg.LinAlgError("a covariance overflows")
    values, vectors, failed = lapack.dsyevd(covariance)
    if failed:
        raise np.linalg.LinAlgError("an eigendecomposition did not converge")
    return np.maximum(values, 0), vectors


def spectral_radius(square: Array) -> float:
    return float(np.abs(np.linalg.eigvals(square)).max())


def diagonal(square: Array) -> Array:
    """The diagonal, as a view that can be written to."""
    return np.einsum("ii->i", square)


def observability(A: Array, C: Array, steps: int, negligible: float = 0.0) -> Array:
    """C, C A, C A², … as (steps, p, d). It ends early at the first whose size is below `negligible`."""
    return _powers(read_only(A), read_only(C), steps, negligible)


@kernel
def _powers(A: Array, C: Array, steps: int, negligible: float) -> Array:
    outputs, states = C.shape
    powers = np.empty((steps, outputs, states))
    for step in range(steps):
        size = 0.0
        for row in range(outputs):
            for column in range(states):
                powers[step, row, column] = 0.0 if step else C[row, column]
            for inner in range(states if step else 0):
                weight = powers[step - 1, row, inner]
                for column in range(states):
                    powers[step, row, column] += weight * A[inner, column]
            for column in range(states):
                size += abs(powers[step, row, column])
        if size < negligible:
            return powers[: step + 1]
    return powers
