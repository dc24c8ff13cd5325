"""Carrying a time-variant model's centred states, and their covariances, forward with no new data."""

from itertools import pairwise

import numpy as np

from engine.data.series import Array, Indices, read_only, row_offsets
from engine.models import TimeVariantModel
from engine.numerics.compiled import kernel
from engine.numerics.kalman.autoregression import noise_of

# Series that take each step together, so that its matrix is read from memory once for them all.
_ABREAST = 32


def advance(model: TimeVariantModel, states: Array, matrices: Indices, u: Array | None = None) -> Array:
    """One step from each state, by its matrix. `matrices` ascends. Without u, only A acts."""
    n = len(model.variables)
    following = np.empty_like(states)
    following[:, n:] = states[:, :-n]
    if not len(states):
        return following
    changes = (matrices[1:] != matrices[:-1]).nonzero()[0] + 1
    for first, end in pairwise([0, *changes.tolist(), len(states)]):
        k, newest = matrices[first], following[first:end, :n]
        np.matmul(states[first:end], model.A[k].T, out=newest)
        if u is not None:
            newest += model.intercept[k]
            if model.B is not None:
                newest += u[first:end] @ model.B[k].T
    return following


def run_means(
    model: TimeVariantModel,
    states: Array,
    origins: Indices,
    lengths: Indices,
    u: Array,
    noise: Array | None = None,
) -> Array:
    """The `lengths` steps after each state, as stacked rows. u and `noise` have a row for each of those."""
    count, n, _ = model.A.shape
    values = np.zeros((len(u), n)) if noise is None else np.array(noise, order="C")
    _run_means(
        values,
        np.array(states, order="C"),
        read_only([origins, model.in_force(origins), row_offsets(lengths)[:-1], lengths], np.int64),
        read_only(u),
        read_only(model.A),
        read_only(np.empty((count, n, 0)) if model.B is None else model.B),
        read_only(model.intercept),
        read_only(model.starts, np.int64),
    )
    return values


def run_variances(
    model: TimeVariantModel,
    origins: Indices,
    lengths: Indices,
    deviations: Array | None = None,
    owners: Indices | None = None,
) -> Array:
    """The variances over `lengths` steps after each origin, as stacked rows.

    A run starts from a known state, unless it owns some of the `deviations`. `owners` ascends.
    """
    if deviations is None or owners is None:
        deviations, owners = np.empty((0, model.A.shape[2])), origins[:0]
    variances = np.empty((lengths.sum(), len(model.variables)))
    _run_variances(
        variances,
        read_only([origins, model.in_force(origins), lengths], np.int64),
        read_only(deviations),
        read_only(np.searchsorted(owners, np.arange(len(origins) + 1)), np.int64),
        read_only(model.A),
        read_only(model.starts, np.int64),
        read_only(noise_of(model).covariance),
    )
    return variances


@kernel
def _run_means(
    values: Array, states: Array, runs: Indices, u: Array, A: Array, B: Array, c: Array, starts: Indices
) -> None:
    _, n, size = A.shape
    origins, matrices, rows, lengths = runs[0], runs[1].copy(), runs[2], runs[3]
    for first in range(0, len(states), _ABREAST):
        position, going = 0, True
        while going:
            going = False
            for run in range(first, min(first + _ABREAST, len(states))):
                if position >= lengths[run]:
                    continue
                going, k, row = True, matrices[run], rows[run] + position
                if k + 1 < len(starts) and starts[k + 1] <= origins[run] + position:
                    matrices[run] = k = k + 1
                for i in range(n):
                    total = c[k, i]
                    for j in range(size):
                        total += A[k, i, j] * states[run, j]
                    for j in range(B.shape[2]):
                        total += B[k, i, j] * u[row, j]
                    values[row, i] += total
                for j in range(size - 1, -1, -1):
                    states[run, j] = states[run, j - n] if j >= n else values[row, j]
            position += 1


@kernel
def _run_variances(
    variances: Array,
    runs: Indices,
    deviations: Array,
    owned: Indices,
    A: Array,
    starts: Indices,
    noise: Array,
) -> None:
    _, n, size = A.shape
    P, cross, newest, row = np.empty((size, size)), np.empty((n, size)), np.empty((n, n)), 0
    for run in range(runs.shape[1]):
        P.fill(0.0)
        for index in range(owned[run], owned[run + 1]):
            for i in range(size):
                for j in range(size if deviations[index, i] != 0 else 0):
                    P[i, j] += deviations[index, i] * deviations[index, j]
        k, still = runs[1, run], 0
        for position in range(runs[2, run]):
            if k + 1 < len(starts) and starts[k + 1] <= runs[0, run] + position:
                k, still = k + 1, 0
            # Once no variance in the state has moved, P has settled until the matrix changes.
            if still * n <= size:
                np.dot(A[k], P, cross)
                np.dot(cross, A[k].T, newest)
                still += 1
                for i in range(n):
                    if not abs(newest[i, i] + noise[i, i] - P[i, i]) <= 1e-15 * P[i, i]:
                        still = 0
                for i in range(size - 1, n - 1, -1):
                    for j in range(size - 1, -1, -1):
                        P[i, j] = P[i - n, j - n] if j >= n else cross[j, i - n]
                for i in range(n):
                    for j in range(size):
                        P[i, j] = cross[i, j - n] if j >= n else newest[i, j] + noise[i, j]
            for i in range(n):
                variances[row, i] = P[i, i]
            row += 1
