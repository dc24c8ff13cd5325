"""The Gauss–Newton equations of a steady predictor's errors, by exact sensitivities.

The model is x[t+1] = (A B K c) v[t] and e[t] = y[t] + (E H 0 h) v[t], with v = (x, u, e, 1) and e whitened.
Its parameters are those two matrices, one above the other. A drive v_b[t] on the state moves e[t] by the p × d
matrix S_b[t], where S_b[t+1] = S_b[t] F + E v_b[t] and F = A + K E. The derivative in the first state obeys the
same recursion from E, with no drive. A change in (E H h) moves e at once, and drives the state through K.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.data.series import Array
from engine.numerics.compiled import kernel

BATCH_CELLS = 1 << 18


class Run(NamedTuple):
    """An unbroken stretch."""

    start: Array  # (d,) its likeliest first state
    weight: float
    pieces: Iterable[tuple[Array, Array | None]]  # consecutive rows of (u, y), and any weights of theirs


@dataclass(frozen=True)
class NormalEquations:
    """JᵀJ and Jᵀe over the `free` parameters, row by row."""

    matrix: Array
    gradient: Array
    free: np.ndarray  # (d + p, d + m + p + 1)

    def as_parameters(self, change: Array) -> Array:
        whole = np.zeros(self.free.shape)
        whole[self.free] = change
        return whole


def free_parameters(d: int, m: int, p: int, feedthrough: bool, constants: bool, drifting: int) -> np.ndarray:
    """The last `drifting` states are random walks on the outputs, which replace the constants. Only K moves them."""
    free, own = np.zeros((d + p, d + m + p + 1), dtype=bool), d - drifting
    free[:own, :own] = free[d:, :own] = free[:own, d : d + m] = free[:d, d + m : -1] = True
    free[d:, d : d + m] = feedthrough
    free[:, -1] = constants and not drifting
    return free


def rows_at_once(predictor: Array, d: int) -> int:
    return max(16, BATCH_CELLS // ((len(predictor) - d) * d * predictor.shape[1]))


def normal_equations(predictor: Array, runs: Iterable[Run], free: np.ndarray, root: Array) -> NormalEquations:
    """For a `predictor_matrix` with whitened errors. First states, with a prior of root · rootᵀ, are eliminated."""
    d, width = len(root), predictor.shape[1]
    p = len(predictor) - d
    outputs, direct = slice(width - 1 - p, width - 1), np.r_[: width - 1 - p, width - 1]
    size = width * d + p * len(direct)
    matrix, gradient = np.zeros((size, size)), np.zeros(size)
    for run in runs:
        state, carried = run.start.copy(), np.zeros((p, width + 1, d))
        carried[:, -1] = predictor[d:, :d]
        with_start = np.zeros((d, size + d))  # the first state's rows of JᵀJ
        for rows, weights in run.pieces:
            S, v = _sensitivities(predictor, rows, state, carried)
            if weights is not None:
                S, v = S * np.sqrt(weights)[:, None, None, None], v * np.sqrt(weights)[:, None]
            _add_products(S, v[:, direct], v[:, outputs], matrix, gradient, with_start)
        information, vectors = np.linalg.eigh(root.T @ with_start[:, size:] @ root)
        explained = (root @ vectors / np.sqrt(run.weight + information.clip(0))).T @ with_start[:, :size]
        matrix -= explained.T @ explained

    gain = np.linalg.solve(
        predictor[d:, outputs].T, predictor[:d, outputs].T
    )  # (p, d): K for whitened errors

    def by_parameter(columns: Array) -> Array:
        drives, whole = columns[: width * d].reshape(width, d, -1), np.zeros((*free.shape, columns.shape[1]))
        whole[:d] = drives.swapaxes(0, 1)
        whole[d:, direct] = columns[width * d :].reshape(p, len(direct), -1) + (
            gain @ drives[direct]
        ).swapaxes(0, 1)
        return whole[free]

    return NormalEquations(by_parameter(by_parameter(matrix).T), by_parameter(gradient[:, None])[:, 0], free)


def moved_by(change: Array, root: Array) -> dict[str, Array]:
    """What a change of the parameters adds to each matrix, for errors that were whitened by `root`."""
    p = len(root)
    d = len(change) - p
    state, output = change[:d], -root @ change[d:]
    return {
        "A": state[:, :d],
        "B": state[:, d : -p - 1],
        "K": np.linalg.solve(root.T, state[:, -p - 1 : -1].T).T,
        "intercept": state[:, -1],
        "C": output[:, :d],
        "D": output[:, d : -p - 1],
        "offset": output[:, -1],
    }


def _add_products(S: Array, v: Array, e: Array, matrix: Array, gradient: Array, with_start: Array) -> None:
    """S is (rows, p, columns + 1, d). Each unknown of (E H) touches one output, so its zeros are skipped."""
    rows, p, _, d = S.shape
    J = S.reshape(rows * p, -1)
    k = J.shape[1] - d
    own = J.T @ J
    mixed = (v.T @ S.reshape(rows, -1)).reshape(-1, p, k + d).swapaxes(0, 1).reshape(-1, k + d)
    matrix[:k, :k] += own[:k, :k]
    matrix[k:, :k] += mixed[:, :k]
    matrix[:k, k:] += mixed[:, :k].T
    plain, count = v.T @ v, v.shape[1]
    for first in range(k, len(matrix), count):
        matrix[first : first + count, first : first + count] += plain
    gradient[:k] += (e.ravel() @ J)[:k]
    gradient[k:] += (e.T @ v).ravel()
    with_start += np.hstack([own[k:, :k], mixed[:, k:].T, own[k:, k:]])


@kernel
def _sensitivities(predictor: Array, rows: Array, state: Array, carried: Array) -> tuple[Array, Array]:
    """S and v at each row. `state` and `carried`, the next row's x and S, are moved on in place."""
    p, columns, d = carried.shape
    width = predictor.shape[1]
    S, v = np.empty((len(rows), p, columns, d)), np.ones((len(rows), width))
    F, result = predictor[:d, :d].copy(), np.empty(d + p)
    now, following = S.reshape(len(rows), p * columns, d), carried.reshape(p * columns, d)
    for step in range(len(rows)):
        for column in range(width - 1):
            v[step, column] = state[column] if column < d else rows[step, column - d]
        for a in range(d + p):
            total = 0.0
            for column in range(width):
                total += predictor[a, column] * v[step, column]
            result[a] = total
        for a in range(d):
            state[a] = result[a]
        for output in range(p):
            v[step, width - 1 - p + output] = result[d + output]
        for row in range(p * columns):
            for a in range(d):
                now[step, row, a] = following[row, a]
        np.dot(now[step], F, following)
        for output in range(p):
            for column in range(width):
                for a in range(d):
                    carried[output, column, a] += predictor[d + output, a] * v[step, column]
    return S, v
