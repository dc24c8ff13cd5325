"""One small lasso with its Hessian in memory: minimise ½ xᵀ G x − bᵀx + Σ thresholds_j |x_j|.

A few sweeps of coordinate descent settle easy problems and find most of the support of hard ones. Newton
steps on the support then finish exactly, at a cost that does not depend on the conditioning of G.
"""

from typing import NamedTuple

import numpy as np

from engine.data.series import Array, Indices
from engine.numerics.compiled import kernel

# Added to the Newton matrix's diagonal. Where G is singular, the step then runs along the null space
# until a coordinate reaches zero. Gradients use the true G, so the optimum does not move.
_DAMPING = 1e-11


class Workspace(NamedTuple):
    """Scratch arrays for problems of up to `len(support)` coordinates."""

    factor: Array  # upper Cholesky factor of G on the support
    support: Indices
    signs: Array  # by position in `support`
    slope: Array  # of the objective on the support, given the signs
    step: Array


def solve_single(gram: Array, cross: Array, thresholds: Array, start: Array, tolerance: float) -> Array:
    """Solve one lasso for each row of `cross`, all sharing `gram`, to an absolute residual of `tolerance`."""
    gram, thresholds, x = (np.array(part, dtype=np.float64, order="C") for part in (gram, thresholds, start))
    gradient = x @ gram - cross
    solve_stack(gram[None], gradient[None], thresholds[None], x[None], np.ones(len(x)), float(tolerance))
    return x


@kernel
def solve_stack(
    grams: Array, gradient: Array, thresholds: Array, x: Array, row_weights: Array, tolerance: float
) -> None:
    """Solve, in place, the lasso of each x[k, i], whose Hessian is row_weights[i] · grams[k]."""
    size = grams.shape[1]
    work, own_gradient, own_thresholds = workspace(size), np.empty(size), np.empty(size)
    for k in range(x.shape[0]):
        for i in range(x.shape[1]):
            inverse = 1 / row_weights[i]
            for j in range(size):
                own_gradient[j] = gradient[k, i, j] * inverse
                own_thresholds[j] = thresholds[k, i, j] * inverse
            solve_dense(grams[k], own_gradient, own_thresholds, x[k, i], tolerance * inverse, work)


@kernel
def workspace(size: int) -> Workspace:
    support = np.empty(size, dtype=np.int64)
    return Workspace(np.empty((size, size)), support, np.empty(size), np.empty(size), np.empty(size))


@kernel
def violation(x: float, gradient: float, threshold: float) -> float:
    """How far one coordinate is from the optimality (KKT) condition."""
    return max(abs(gradient) - threshold, 0.0) if x == 0 else abs(gradient + np.copysign(threshold, x))


@kernel
def solve_dense(
    gram: Array, gradient: Array, thresholds: Array, x: Array, tolerance: float, work: Workspace
) -> None:
    """Move x to the optimum in place. `gradient` is G x − b on entry, and is kept so."""
    previous = np.inf
    for sweep in range(40):
        worst = _worst_violation(x, gradient, thresholds)
        if worst <= tolerance:
            return
        if sweep > 2 and worst > 0.6 * previous:
            break
        previous = worst
        _sweep(gram, gradient, thresholds, x)
    _newton(gram, gradient, thresholds, x, tolerance, work)


@kernel
def _worst_violation(x: Array, gradient: Array, thresholds: Array) -> float:
    worst = 0.0
    for j in range(len(x)):
        worst = max(worst, violation(x[j], gradient[j], thresholds[j]))
    return worst


@kernel
def _move(gram: Array, gradient: Array, j: int, change: float) -> None:
    for other in range(len(gradient)):
        gradient[other] += change * gram[j, other]


@kernel
def _sweep(gram: Array, gradient: Array, thresholds: Array, x: Array) -> None:
    for j in range(len(x)):
        pull = gram[j, j] * x[j] - gradient[j]
        excess = abs(pull) - thresholds[j]
        moved = np.copysign(excess, pull) / gram[j, j] if excess > 0 and gram[j, j] > 0 else 0.0
        if moved != x[j]:
            _move(gram, gradient, j, moved - x[j])
            x[j] = moved


@kernel
def _newton(
    gram: Array, gradient: Array, thresholds: Array, x: Array, tolerance: float, work: Workspace
) -> None:
    """Alternate exact solves on the support with admitting the coordinates that violate optimality."""
    size = factored = idle = 0
    for j in range(len(x)):
        if x[j] != 0:
            work.support[size], work.signs[size] = j, np.sign(x[j])
            size += 1
    before = x.copy()
    for _ in range(20 + 4 * len(x)):
        _extend_factor(gram, work, factored, size)
        for position in range(size):
            j = work.support[position]
            work.slope[position] = gradient[j] + thresholds[j] * work.signs[position]
        size = factored = _descend(x, thresholds, work, size)
        for j in range(len(x)):
            if x[j] != before[j]:
                _move(gram, gradient, j, x[j] - before[j])
                before[j] = x[j]
        if _worst_violation(x, gradient, thresholds) <= tolerance:
            return
        size = _admit(gram, gradient, thresholds, x, tolerance, work, size)
        # With nothing to admit, further steps only refine away the damping and rounding.
        idle = idle + 1 if size == factored else 0
        if idle > 4:
            return


@kernel
def _admit(
    gram: Array, gradient: Array, thresholds: Array, x: Array, tolerance: float, work: Workspace, size: int
) -> int:
    """Append the worst violators to the support, and return its new size."""
    gain = work.step
    for j in range(len(x)):
        excess = abs(gradient[j]) - thresholds[j]
        gain[j] = excess * excess / gram[j, j] if excess > tolerance and gram[j, j] > 0 else 0.0
    for position in range(size):
        gain[work.support[position]] = 0.0
    for _ in range(2 + size // 8):
        best = gain[: len(x)].argmax()
        if gain[best] == 0:
            break
        gain[best] = 0.0
        work.support[size], work.signs[size] = best, -np.sign(gradient[best])
        size += 1
    return size


@kernel
def _descend(x: Array, thresholds: Array, work: Workspace, size: int) -> int:
    """Follow Newton's direction, dropping each coordinate that reaches zero. Return the support's size."""
    _solve_lower(work.factor, work.slope, size)
    while size:
        _solve_upper(work.factor, work.slope, work.step, size)
        length, blocking = 1.0, -1
        for position in range(size):
            j = work.support[position]
            if work.step[position] * work.signs[position] > 0 and thresholds[j] > 0:
                reach = x[j] / work.step[position]
                if reach <= length:
                    length, blocking = max(reach, 0.0), position
        for position in range(size):
            x[work.support[position]] -= length * work.step[position]
            work.slope[position] *= 1 - length
        if blocking < 0:
            break
        x[work.support[blocking]] = 0.0
        _drop(work, blocking, size)
        size -= 1
    return size


@kernel
def _extend_factor(gram: Array, work: Workspace, old: int, size: int) -> None:
    """Add columns old … size − 1 to the Cholesky factor."""
    factor, support = work.factor, work.support
    for k in range(size if size > old else 0):
        # Unsigned bounds spare the loops a check for negative indices, so that they vectorise.
        columns = range(np.uint64(max(k, old)), np.uint64(size))
        for column in columns:
            factor[k, column] = gram[support[k], support[column]]
        for p in range(0, k - 3, 4):
            a, b, c, d = factor[p, k], factor[p + 1, k], factor[p + 2, k], factor[p + 3, k]
            for column in columns:
                factor[k, column] -= (
                    a * factor[p, column]
                    + b * factor[p + 1, column]
                    + c * factor[p + 2, column]
                    + d * factor[p + 3, column]
                )
        for p in range(k - k % 4, k):
            a = factor[p, k]
            for column in columns:
                factor[k, column] -= a * factor[p, column]
        pivot = factor[k, k]
        if k >= old:
            pivot = np.sqrt(abs(pivot) + _DAMPING * gram[support[k], support[k]])
        inverse = 1 / pivot
        for column in columns:
            factor[k, column] *= inverse
        factor[k, k] = pivot


@kernel
def _solve_lower(factor: Array, vector: Array, size: int) -> None:
    for k in range(size):
        value = vector[k] = vector[k] / factor[k, k]
        for column in range(np.uint64(k + 1), np.uint64(size)):
            vector[column] -= value * factor[k, column]


@kernel
def _solve_upper(factor: Array, vector: Array, solution: Array, size: int) -> None:
    for k in range(size - 1, -1, -1):
        total = 0.0
        for column in range(np.uint64(k + 1), np.uint64(size)):
            total += factor[k, column] * solution[column]
        solution[k] = (vector[k] - total) / factor[k, k]


@kernel
def _drop(work: Workspace, position: int, size: int) -> None:
    """Remove one coordinate. Givens rotations restore the factor, and carry the half-solved slope along."""
    factor, slope, one = work.factor, work.slope, np.uint64(1)
    for k in range(position + 1):
        for column in range(np.uint64(position), np.uint64(size - 1)):
            factor[k, column] = factor[k, column + one]
    for k in range(position, size - 1):
        work.support[k], work.signs[k] = work.support[k + 1], work.signs[k + 1]
        upper, lower = factor[k, k], factor[k + 1, k + 1]
        inverse = 1 / np.sqrt(upper * upper + lower * lower)
        cosine, sine = upper * inverse, lower * inverse
        for column in range(np.uint64(k), np.uint64(size - 1)):
            upper, lower = factor[k, column], factor[k + 1, column + one]
            factor[k, column] = cosine * upper + sine * lower
            factor[k + 1, column] = cosine * lower - sine * upper
        slope[k], slope[k + 1] = (
            cosine * slope[k] + sine * slope[k + 1],
            cosine * slope[k + 1] - sine * slope[k],
        )
