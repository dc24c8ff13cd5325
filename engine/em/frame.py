"""The part of the M-step that chooses A together with the *frame* z = M x in which Q = I. It needs no data.

    minimise  −n log det M + ½ Σ E‖M x[t] − A M x[t−1]‖² + λ₁‖A‖₁ + λ₂‖C M⁻¹‖²

With λ₁ = 0 this has a closed form. Otherwise A is a lasso for each M, and quasi-Newton steps M ← (I + E) M
minimise what is left. They scale and rotate the states at once, which the likelihood alone would never do.
"""

from dataclasses import dataclass

import numpy as np

from engine.compiled import kernel
from engine.em.parameters import Parameters
from engine.em.quasi_newton import Curvature
from engine.kalman.small import invert, product, transpose
from engine.lasso.single import solve_single
from engine.series import Array

_LATER, _CROSS, _EARLIER = range(3)
_MOST_STEPS = 30
_TRIALS = 8
# Keeps Q positive definite where the states are exactly predictable, as a share of their variance.
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Transitions:
    """Expected sums, with the inputs and the first state's mean regressed out."""

    moments: Array  # (3, d, d) Σ x[t] x[t]ᵀ, Σ x[t] x[t−1]ᵀ and Σ x[t−1] x[t−1]ᵀ
    steps: int  # n
    ridge: Array | None  # (d, d) λ₂ CᵀC


@dataclass(frozen=True)
class _Frame:
    M: Array
    inverse: Array
    A: Array
    earlier: Array  # in this frame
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


def sparse_frame(sums: Transitions, l1: float, old: Parameters, accuracy: float) -> tuple[Array, Array]:
    """The A that acts on z, and L = M⁻¹. Descends from `old` until a step promises less than `accuracy`."""
    ridge = None if sums.ridge is None else old.L.T @ sums.ridge @ old.L
    sums = Transitions(_congruent(old.L_inverse, sums.moments), sums.steps, ridge)
    d = len(old.L)
    here, curvature, origin = _try(sums, l1, np.eye(d), old.transition), Curvature(d * d, 20), np.zeros(d * d)
    turning = _turning_curvature(here.A, here.earlier, l1)
    step = _first_step(here.gradient, turning, sums.steps)
    enough = max(min(accuracy, -5e-3 * float(step @ here.gradient)), 1e-13 * sums.steps)
    for _ in range(_MOST_STEPS):
        move = curvature.improve(here.gradient, step)
        if not -0.5 * float(move @ here.gradient) > enough:
            break
        if (there := _line_search(sums, l1, here, move.reshape(d, d))) is None:
            break
        next_step = _first_step(there.gradient, turning, sums.steps)
        curvature.learn((origin, here.gradient, step), (move, there.gradient, next_step))
        here, step = there, next_step
    return here.A, old.L @ here.inverse


def _line_search(sums: Transitions, l1: float, here: _Frame, E: Array) -> _Frame | None:
    """Shortens E in place until the objective falls."""
    if (largest := np.abs(E).max()) > 0.3:
        E *= 0.3 / largest
    for _ in range(_TRIALS):
        there = _try(sums, l1, here.M + E @ here.M, here.A)
        if there.value < here.value:
            return there
        E *= 0.3
    return None


def _try(sums: Transitions, l1: float, M: Array, start: Array) -> _Frame:
    moments, tolerance = _congruent(M, sums.moments), 1e-7 * min(l1, sums.steps) + 1e-10 * sums.steps
    A = solve_single(moments[_EARLIER], moments[_CROSS], np.full(M.shape, l1), start, tolerance)
    value, gradient, inverse = _value(moments, A, M, sums.steps, l1)
    if sums.ridge is not None:
        ridge = inverse.T @ sums.ridge @ inverse
        value += ridge.trace()
        gradient -= 2 * ridge
    return _Frame(M, inverse, A, moments[_EARLIER], value, gradient.ravel())


@kernel
def _first_step(gradient: Array, turning: Array, steps: int) -> Array:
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
def _value(moments: Array, A: Array, M: Array, steps: int, l1: float) -> tuple[float, Array, Array]:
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
