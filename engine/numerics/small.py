"""Compiled algebra on the d × d matrices of one step. Results go into arrays that the caller owns."""

import numpy as np

from engine.data.series import Array
from engine.numerics.compiled import kernel

# From this size on, BLAS repays the cost of calling it.
_BLAS_SIZE = 6
# A covariance that moves by less than this share of itself in a step has settled.
SETTLED = 1e-12
# So has one whose moves are below this and no longer shrink: in an ill-conditioned model they are rounding.
_JITTER = 1e-9


@kernel
def product(left: Array, right: Array, out: Array) -> None:
    """out = left · right."""
    size = len(left)
    if size >= _BLAS_SIZE:
        np.dot(left, right, out)
        return
    for i in range(size):
        for j in range(size):
            total = 0.0
            for k in range(size):
                total += left[i, k] * right[k, j]
            out[i, j] = total


@kernel
def add_symmetric(base: Array, sign: float, left: Array, right: Array, out: Array) -> None:
    """out = base + sign · left · right, for a result known to be symmetric. It comes out exactly so."""
    product(left, right, out)
    for i in range(len(out)):
        for j in range(i + 1):
            out[i, j] = out[j, i] = base[i, j] + sign * 0.5 * (out[i, j] + out[j, i])


@kernel
def copy(source: Array, out: Array) -> None:
    for i in range(len(out)):
        for j in range(len(out)):
            out[i, j] = source[i, j]


@kernel
def transpose(source: Array, out: Array) -> None:
    for i in range(len(out)):
        for j in range(len(out)):
            out[i, j] = source[j, i]


@kernel
def invert(matrix: Array) -> float:
    """Invert a positive definite matrix in place. Returns its log-determinant, or NaN if it is not one."""
    size = len(matrix)
    log_determinant, pivots = 0.0, 1.0
    for k in range(size):
        pivot = matrix[k, k]
        if not pivot > 0:
            return np.nan
        pivots *= pivot
        if not 1e-100 < pivots < 1e100:
            log_determinant += np.log(pivots)
            pivots = 1.0
        matrix[k, k] = 1.0
        reciprocal = 1 / pivot
        for j in range(size):
            matrix[k, j] *= reciprocal
        for i in range(size):
            if i != k:
                factor = matrix[i, k]
                matrix[i, k] = 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]
    for i in range(size):
        for j in range(i):
            matrix[i, j] = matrix[j, i] = 0.5 * (matrix[i, j] + matrix[j, i])
    return log_determinant + np.log(pivots)


@kernel
def settles(new: Array, old: Array, last_move: float) -> tuple[bool, float]:
    """Whether a covariance has settled, and its squared relative move, for the next call."""
    move = 0.0
    for i in range(len(new)):
        for j in range(i + 1):
            change, size = (new[i, j] - old[i, j]) ** 2, new[i, i] * new[j, j]
            if not change <= _JITTER**2 * size:
                return False, np.inf
            if change > move * size:
                move = change / size
    return move <= SETTLED**2 or move >= last_move, move


@kernel
def doubled(table: Array) -> Array:
    """A table of matrices, (entries, kinds, d, d), with room for as many entries again."""
    larger = np.empty((2 * len(table), table.shape[1], table.shape[2], table.shape[3]))
    source, target = table.ravel(), larger.ravel()
    for cell in range(len(source)):
        target[cell] = source[cell]
    return larger
