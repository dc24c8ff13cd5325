"""Givens sweeps on ‖UᵀAU‖₁. Trying whole turns finds sparse coordinates that small steps would not reach."""

import numpy as np

from engine.data.series import Array
from engine.numerics.compiled import kernel

# A quarter turn only swaps two states, so these cover the circle.
_ANGLES = np.pi / 4 * np.array([1, 0.75, 0.5, 0.25, 0.1, 0.03, -0.03, -0.1, -0.25, -0.5, -0.75])
_MOST_SWEEPS = 20
_MOST_SEARCHES, _WORK = 6, 3e4  # a sweep costs d³


def sparsest_rotation(A: Array, random: np.random.Generator | None = None) -> Array:
    """The best of several searches. Unless `random` is given, one sets out from A as it is, and wins a near tie."""
    count = int(np.clip(_WORK / len(A) ** 3, 1, _MOST_SEARCHES))
    spins = np.linalg.qr((random or np.random.default_rng(0)).standard_normal((count, *A.shape))).Q
    if random is None:
        spins[0] = np.eye(len(A))
    found = [_search(A, spin) for spin in spins]
    sizes = np.array([np.abs(U.T @ A @ U).sum() for U in found])
    return found[np.argmax(sizes <= 1.005 * sizes.min())]


def _search(A: Array, first: Array) -> Array:
    turned, U = first.T @ A @ first, first.copy()
    for _ in range(_MOST_SWEEPS):
        if _sweep(turned, U, np.cos(_ANGLES), np.sin(_ANGLES)) <= 1e-3 * np.abs(turned).sum():
            break
    return U


@kernel
def _sweep(A: Array, U: Array, cosines: Array, sines: Array) -> float:
    """Turn each pair of states by its best angle, in place. Returns the fall in ‖A‖₁."""
    fall = 0.0
    for i in range(len(A)):
        for j in range(i):
            unturned = least = _cost(A, i, j, 1.0, 0.0)
            c, s = 1.0, 0.0
            for angle in range(len(sines)):
                cost = _cost(A, i, j, cosines[angle], sines[angle])
                if cost < least * (1 - 1e-9):
                    least, c, s = cost, cosines[angle], sines[angle]
            fall += unturned - least
            for k in range(len(A)):
                A[i, k], A[j, k] = c * A[i, k] + s * A[j, k], c * A[j, k] - s * A[i, k]
            for k in range(len(A)):
                A[k, i], A[k, j] = c * A[k, i] + s * A[k, j], c * A[k, j] - s * A[k, i]
                U[k, i], U[k, j] = c * U[k, i] + s * U[k, j], c * U[k, j] - s * U[k, i]
    return fall


@kernel
def _cost(A: Array, i: int, j: int, c: float, s: float) -> float:
    """The l1 norm of rows and columns i and j after a turn."""
    total = 0.0
    for k in range(len(A)):
        if k != i and k != j:
            total += abs(c * A[i, k] + s * A[j, k]) + abs(c * A[j, k] - s * A[i, k])
            total += abs(c * A[k, i] + s * A[k, j]) + abs(c * A[k, j] - s * A[k, i])
    for left, right in (
        (c * A[i, i] + s * A[j, i], c * A[i, j] + s * A[j, j]),
        (c * A[j, i] - s * A[i, i], c * A[j, j] - s * A[i, j]),
    ):
        total += abs(c * left + s * right) + abs(c * right - s * left)
    return total
