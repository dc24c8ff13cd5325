"""The part of the M-step that chooses A together with the *frame* z = M x in which Q = I. It needs no data.

    minimise  −n log det M + ½ Σ E‖M x[t] − A M x[t−1]‖² + λ₁‖A‖₁ + λ₂‖C M⁻¹‖²

With λ₁ = 0 this has a closed form. Otherwise A is a lasso for each M, and quasi-Newton steps M ← (I + E) M
minimise what is left. They scale and rotate the states at once, which the likelihood alone would never do.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.data.series import Array
from engine.em.parameters import Parameters
from engine.em.quasi_newton import remember, two_loops
from engine.numerics.compiled import kernel
from engine.numerics.lasso.single import solve_dense, workspace
from engine.numerics.small import invert, product, transpose

_LATER, _CROSS, _EARLIER = range(3)
# A step costs d³. With very many states, the next iteration goes on from where this one stops.
_MOST_STEPS, _FEWEST_STEPS, _WORK = 120, 20, 1e7
_LONGEST_STEP = 0.3
_TRIALS = 8
# Keeps Q positive definite where the states are exactly predictable, as a share of their variance.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Transitions:
    """Expected sums, with the inputs and the first state's mean regressed out."""

    moments: Array  # (3, d, d) Σ x[t] x[t]ᵀ, Σ x[t] x[t−1]ᵀ and Σ x[t−1] x[t−1]ᵀ
    steps: float  # n
    ridge: Array | None  # (d, d) λ₂ CᵀC


class _Objective(NamedTuple):
    moments: Array
    ridge: Array  # (1, d, d), or (0, d, d) where there is none
    steps: float
    l1: float


class _Frame(NamedTuple):
    M: Array
    inverse: Array
    A: Array
    moments: Array  # in this frame
    value: float
    gradient: Array  # (d·d,) in E


def least_squares_frame(sums: Transitions) -> tuple[Array, Array]:
    """For λ₁ = 0: the A that acts on x, and a triangular L = M⁻¹."""
    later, cross, earlier = sums.moments
    A = np.linalg.solve(earlier, cross.T).T
    L = np.linalg.cholesky((later * (1 + _ROUNDING) - A @ cross.T) / sums.steps)
    if sums.ridge is None:
        return A, L
    # Q + (2/n) Q λ₂CᵀC Q equals the residuals' covariance: one quadratic for each state, in the right basis.
    pull, basis = np.linalg.eigh(L.T @ sums.ridge @ L / sums.steps)
    shrunk = basis * (2 / (1 + np.sqrt(1 + 8 * np.maximum(pull, 0)))) @ basis.T
    return A, L @ np.linalg.cholesky(shrunk)


def sparse_frame(
    sums: Transitions, l1: float, old: Parameters, accuracy: float
) -> tuple[Array, Array, Array]:
    """The A that acts on z, M⁻¹, and the l1 term's slope in A.

    Descends from `old` until a step promises less than `accuracy`.
    """
    d = len(old.L)
    ridge = np.empty((0, d, d)) if sums.ridge is None else (old.frame.T @ sums.ridge @ old.frame)[None]
    objective = _Objective(_congruent(old.frame_inverse, sums.moments), ridge, sums.steps, l1)
    most = min(_MOST_STEPS, max(_FEWEST_STEPS, int(_WORK / d**3)))
    found = _descend(objective, np.eye(d), old.reported_A, accuracy, most)
    return found.A, old.frame @ found.inverse, found.moments[_CROSS] - found.A @ found.moments[_EARLIER]


@kernel
def _descend(objective: _Objective, M: Array, A: Array, accuracy: float, most: int) -> _Frame:
    here, size = _frame_at(objective, M, A), M.size
    pairs, curvatures, count = (
        np.empty((most, 3, size), np.float32),
        np.empty(most),
        np.int64(0),
    )
    turning, origin = _turning_curvature(here.A, here.moments[_EARLIER], objective.l1), np.zeros(size)
    step = _first_step(here.gradient, turning, objective.steps)
    enough = max(min(accuracy, -5e-3 * np.dot(step, here.gradient)), 1e-13 * objective.steps)
    for _ in range(most):
        move = two_loops(pairs, curvatures, count, here.gradient.copy(), step.copy())
        if not -0.5 * np.dot(move, here.gradient) > enough:
            break
        there = _line_search(objective, here, move)
        if not there.value < here.value:
            break
        next_step = _first_step(there.gradient, turning, objective.steps)
        count += remember(
            pairs, curvatures, count, (origin, here.gradient, step), (move, there.gradient, next_step)
        )
        here, step = there, next_step
    return here


@kernel
def _line_search(objective: _Objective, here: _Frame, move: Array) -> _Frame:
    """Shortens `move`, which holds E, in place until the objective falls."""
    d, largest, there = len(here.M), _LONGEST_STEP, here
    for entry in move:
        largest = max(largest, abs(entry))
    factor, stretch = _LONGEST_STEP / largest, np.empty((d, d))
    for _ in range(_TRIALS):
        for i in range(d):
            for j in range(d):
                move[i * d + j] *= factor
                stretch[i, j] = move[i * d + j] + (i == j)
        M, factor = np.empty((d, d)), 0.3
        product(stretch, here.M, M)
        there = _frame_at(objective, M, here.A)
        if there.value < here.value:
            break
    return there


@kernel
def _frame_at(objective: _Objective, M: Array, start: Array) -> _Frame:
    moments = _congruent(M, objective.moments)
    A = _lasso(
        moments, start, objective.l1, 1e-7 * min(objective.l1, objective.steps) + 1e-10 * objective.steps
    )
    value, gradient, inverse = _value(moments, A, M, objective.steps, objective.l1)
    inverse_t = np.empty(M.shape)
    transpose(inverse, inverse_t)
    for ridge in _congruent(inverse_t, objective.ridge):
        for i in range(len(M)):
            value += ridge[i, i]
            for j in range(len(M)):
                gradient[i, j] -= 2 * ridge[i, j]
    return _Frame(M, inverse, A, moments, value, gradient.ravel())


@kernel
def _lasso(moments: Array, start: Array, l1: float, tolerance: float) -> Array:
    d = len(start)
    A, gradient, thresholds, work = start.copy(), np.empty((d, d)), np.full(d, l1), workspace(d)
    product(A, moments[_EARLIER], gradient)
    for i in range(d):
        for j in range(d):
            gradient[i, j] -= moments[_CROSS, i, j]
        solve_dense(moments[_EARLIER], gradient[i], thresholds, A[i], tolerance, work)
    return A


@kernel
def _first_step(gradient: Array, turning: Array, steps: float) -> Array:
    """Newton's step if stretching and rotating each pair of states were independent."""
    d, step = len(turning), np.empty(len(gradient))
    for i in range(d):
        for j in range(d):
            own, mirror = gradient[i * d + j], gradient[j * d + i]
            step[i * d + j] = -(own + mirror) / (4 * steps) - (own - mirror) / turning[i, j]
    return step


@kernel
def _congruent(M: Array, matrices: Array) -> Array:
    """M X Mᵀ for each X."""
    moved, half, M_t = np.empty(matrices.shape), np.empty(M.shape), np.empty(M.shape)
    transpose(M, M_t)
    for k in range(len(matrices)):
        product(M, matrices[k], half)
        product(half, M_t, moved[k])
    return moved


@kernel
def _value(moments: Array, A: Array, M: Array, steps: float, l1: float) -> tuple[float, Array, Array]:
    """The objective without its ridge, its gradient in E, and M⁻¹, from the moments in M's frame."""
    slope, gradient, inverse = np.empty(M.shape), np.empty(M.shape), np.empty(M.shape)
    turned, square = np.empty(M.shape), np.empty(M.shape)
    transpose(M, turned)
    product(turned, M, square)
    value = -0.5 * steps * invert(square)
    product(square, turned, inverse)
    product(A, moments[_EARLIER], slope)
    transpose(moments[_CROSS], turned)
    product(A, turned, square)
    for i in range(len(A)):
        value += 0.5 * (moments[_LATER, i, i] - square[i, i])
        for j in range(len(A)):
            slope[i, j] -= moments[_CROSS, i, j]
            value += 0.5 * A[i, j] * slope[i, j] + l1 * abs(A[i, j])
    transpose(A, turned)
    product(turned, slope, gradient)
    for i in range(len(A)):
        gradient[i, i] -= steps
        for j in range(len(A)):
            gradient[i, j] += moments[_LATER, i, j] - square[i, j]
    return value, gradient, inverse


@kernel
def _turning_curvature(A: Array, earlier: Array, l1: float) -> Array:
    """Roughly how hard it is to rotate each pair of states: the misfit of keeping A's zeros at zero."""
    d = len(A)
    curvature = np.empty((d, d))
    for i in range(d):
        for j in range(i + 1):
            total = l1 + 1e-9 * earlier[i, i]
            for k in range(d):
                if k != i and k != j:
                    if (A[i, k] == 0) != (A[j, k] == 0):
                        total += (A[i, k] + A[j, k]) ** 2 * earlier[k, k]
                    if (A[k, i] == 0) != (A[k, j] == 0):
                        total += A[k, i] ** 2 * earlier[j, j] + A[k, j] ** 2 * earlier[i, i]
            gap = (A[i, i] - A[j, j]) ** 2
            total += gap * ((A[i, j] == 0) * earlier[j, j] + (A[j, i] == 0) * earlier[i, i])
            curvature[i, j] = curvature[j, i] = total
    return curvature
