"""The Gauss–Newton equations of the predictor's errors, by exact sensitivities.

The predictor is x[t+1] = (F G) v[t] and e[t] = (E H) v[t], with v = (x, u, y, 1). The derivative of e[t] in
column b of (F G) is the p × d matrix S_b[t], where S_b[t+1] = S_b[t] F + E v_b[t]. The derivative in the
first state obeys the same recursion from E, with no drive. That of e_j[t] in row j of (E H) is just v[t].
"""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array, Indices
from engine.data.stretches import Stretches
from engine.n4sid.estimate import Problem
from engine.n4sid.innovations import Innovations
from engine.n4sid.linear import cholesky, spectrum
from engine.numerics.compiled import kernel

BATCH_CELLS = 1 << 18


@dataclass(frozen=True)
class NormalEquations:
    """JᵀJ and Jᵀe. The unknowns are (F G) column by column, then (E H) row by row."""

    matrix: Array
    gradient: Array
    shape: tuple[int, int]  # of the predictor
    positions: Indices  # of the unknowns in the flattened predictor

    def as_predictor(self, change: Array) -> Array:
        whole = np.zeros(self.shape)
        whole.flat[self.positions] = change
        return whole


def normal_equations(
    problem: Problem, stretches: Stretches, errors: Innovations, prior: Array
) -> NormalEquations:
    record, predictor = problem.record, errors.predictor
    d, m, p, width = len(prior), record.inputs, record.outputs, predictor.shape[1]
    driving = width - (not record.centred)
    direct = np.r_[: d + m * problem.options.feedthrough, width - 1 : driving]
    cells = np.arange(predictor.size).reshape(predictor.shape)
    positions = np.concatenate([cells[:d, :driving].T, cells[d:, direct]], axis=None)

    size, root = len(positions), cholesky(prior)
    matrix, gradient = np.zeros((size, size)), np.zeros(size)
    rows_at_once = max(16, BATCH_CELLS // (p * d * driving))
    for index, start in enumerate(errors.starts):
        state, carried = start.copy(), np.zeros((p, driving + 1, d))
        carried[:, -1] = predictor[d:, :d]
        with_start = np.zeros((d, size + d))  # the first state's rows of JᵀJ
        for piece in stretches.take(slice(index, index + 1)).batches(1, rows_at_once):
            problem.monitor.check_deadline()
            S, v = _sensitivities(predictor, record.rows(piece), state, carried)
            if (weights := record.row_weights(piece)) is not None:
                S, v = S * np.sqrt(weights)[:, None, None, None], v * np.sqrt(weights)[:, None]
            _add_products(S, v[:, direct], v @ predictor[d:].T, matrix, gradient, with_start)
        information, vectors = spectrum(root.T @ with_start[:, size:] @ root)
        explained = (root @ vectors / np.sqrt(errors.peaks[index] + information)).T @ with_start[:, :size]
        matrix -= explained.T @ explained
    return NormalEquations(matrix, gradient, (d + p, width), positions)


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
    S, v = np.empty((len(rows), p, columns, d)), np.ones((len(rows), predictor.shape[1]))
    F = predictor[:d, :d].copy()
    now, following = S.reshape(len(rows), p * columns, d), carried.reshape(p * columns, d)
    for step in range(len(rows)):
        for column in range(d + rows.shape[1]):
            v[step, column] = state[column] if column < d else rows[step, column - d]
        for row in range(p * columns):
            for a in range(d):
                now[step, row, a] = following[row, a]
        np.dot(now[step], F, following)
        for output in range(p):
            for column in range(columns - 1):
                for a in range(d):
                    carried[output, column, a] += predictor[d + output, a] * v[step, column]
        for a in range(d):
            total = 0.0
            for column in range(v.shape[1]):
                total += predictor[a, column] * v[step, column]
            state[a] = total
    return S, v
