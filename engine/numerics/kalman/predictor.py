"""The steady linear recursion x[t+1] = F x[t] + drive[t].

With F = A it simulates a model, and with F = A − K C it is the steady one-step predictor. Whatever does not
depend on the state goes into `drive` first, by one matrix product.
"""

import numpy as np

from engine.data.series import Array, read_only
from engine.numerics.compiled import kernel


def predictor_matrix(
    AB: Array, CD: Array, K: Array, intercept: Array | float, offset: Array | float
) -> Array:
    """The matrix that takes (x, u, y, 1) to the next predicted state and the one-step error.

    The model is x[t+1] = intercept + (A B)(x, u) + K e and y = offset + (C D)(x, u) + e.
    """
    (d, known), p = AB.shape, len(CD)
    matrix = np.zeros((d + p, known + p + 1))
    state, error = matrix[:d], matrix[d:]
    error[:, :known], error[:, known:-1], error[:, -1] = -CD, np.eye(p), -offset
    state[:, :known], state[:, -1] = AB, intercept
    state += K @ error
    return matrix


def steady_errors(predictor: Array, rows: Array, start: Array) -> Array:
    """(T, p) the one-step errors over `rows` of (u, y), from the state `start`. A gap makes the rest NaN."""
    d = len(start)
    fed = rows @ predictor[:, d:-1].T + predictor[:, -1]
    return fed[:, d:] + propagate(predictor[:d, :d], fed[:-1, :d], start) @ predictor[d:, :d].T


def propagate(F: Array, drive: Array, start: Array) -> Array:
    """The states (T + 1, d) from x[0] = `start` (d,), for F (d, d) and `drive` (T, d).

    An unstable F may overflow to infinity or NaN, with no warning.
    """
    size = len(start)
    if F.shape != (size, size) or drive.shape[1:] != (size,):
        raise ValueError(f"F {F.shape} and drive {drive.shape} do not match a state of size {size}.")
    states = np.empty((len(drive) + 1, size))
    states[0] = start
    advance(read_only(F), read_only(drive), states)
    return states


@kernel
def advance(F: Array, drive: Array, states: Array) -> None:
    """Fill `states` from its first row. Further rows and columns of F, and columns of `drive`, are ignored."""
    size = states.shape[1]
    for step in range(len(drive)):
        for row in range(size):
            total = drive[step, row]
            for column in range(size):
                total += F[row, column] * states[step, column]
            states[step + 1, row] = total
