"""The Kalman filter for many channels: R diagonal, S = 0, and Q and the first covariance positive definite.

The data enter only through J = CᵀR⁻¹C and b[t] = CᵀR⁻¹y[t], so nothing is p × p. A missing cell takes its
channel out of both. The smoother's z is the state less its prediction.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from engine.data.series import Array, Indices
from engine.numerics.compiled import kernel
from engine.numerics.kalman.backward import FILTERED, GAIN, NEXT, PRECISION, PREDICTED, REMAINDER, Forward
from engine.numerics.kalman.schedule import Schedule
from engine.numerics.small import add_symmetric, copy, doubled, invert, product, settles, transpose


@dataclass(frozen=True)
class Evidence:
    """All that the filter needs of the data, C and R."""

    J: Array  # (patterns, d, d)
    b: Array  # (rows, d)
    deviance: float  # Σ y²/r + log 2πr over the observed cells


@cache
def triangle(size: int) -> tuple[Indices, Indices, Indices]:
    """The rows and columns of a packed lower triangle, and the (size, size) positions that unpack it."""
    rows, columns = np.tril_indices(size)
    positions = np.empty((size, size), dtype=np.int64)
    positions[rows, columns] = positions[columns, rows] = np.arange(len(rows))
    return rows, columns, positions


def pattern_products(whitened: Array, schedule: Schedule) -> Array:
    """(patterns, k, k) the sum of w wᵀ over each pattern's channels, for the rows w of `whitened` (p, k)."""
    if not len(schedule.gappy):
        return (whitened.T @ whitened)[None]
    rows, columns, positions = triangle(whitened.shape[1])
    complete = np.delete(whitened, schedule.gappy, axis=0)
    packed = (complete.T @ complete)[rows, columns]
    for channels, seen in schedule.gappy_blocks(len(rows)):
        block = whitened[channels]
        packed = packed + seen @ (block[:, rows] * block[:, columns])
    return packed.take(positions, axis=1)


def run_filter(
    A: Array, Q: Array, mean: Array, covariance: Array, drive: Array, evidence: Evidence, schedule: Schedule
) -> Forward:
    """Filter x[t+1] = A x[t] + drive[t] + N(0, Q) from x[0] ~ N(mean, covariance)."""
    walk = (schedule.pattern, schedule.firsts, schedule.cohorts)
    room = np.empty((schedule.likely_entries, 6, *A.shape))
    table, entry, log_determinant = _covariances(A, Q, covariance, evidence.J, room, *walk)
    predicted, following, correction, misfits = _means(
        A, mean, drive, evidence.J, evidence.b, table, entry, *walk
    )
    if schedule.weights is not None:
        terms = np.linalg.slogdet(table[:, PREDICTED])[1] - np.linalg.slogdet(table[:, FILTERED])[1]
        log_determinant = float(terms[entry] @ schedule.weights.peaks)
        misfits *= schedule.weights.peaks
    log_likelihood = -0.5 * (evidence.deviance + float(misfits.sum()) + log_determinant)
    return Forward(log_likelihood, predicted, following, correction, table, entry)


@kernel
def _covariances(
    A: Array,
    Q: Array,
    start: Array,
    J: Array,
    table: Array,
    pattern: Indices,
    firsts: Indices,
    cohorts: Indices,
) -> tuple[Array, Indices, float]:
    """The table, grown if need be, each row's entry in it, and Σ log det(I + P J) over the rows."""
    size, used = len(A), 0
    entry = np.empty(len(pattern), np.int64)
    A_t, moved, moved_t = np.empty((size, size)), np.empty((size, size)), np.empty((size, size))
    predicted, precision = np.empty((size, size)), np.empty((size, size))
    transpose(A, A_t)
    total = step_term = 0.0
    for cohort in range(len(cohorts)):
        first, settled, move = firsts[cohorts[cohort, 0]], False, np.inf
        copy(start, predicted)
        copy(start, precision)
        prior_term = invert(precision)
        for step in range(cohorts[cohort, 2]):
            seen = pattern[first + step]
            if not (settled and seen == pattern[first + step - 1]):
                if used == len(table):
                    table = doubled(table)
                filtered, gain = table[used, FILTERED], table[used, GAIN]
                for i in range(size):
                    for j in range(size):
                        table[used, PREDICTED, i, j] = predicted[i, j]
                        table[used, PRECISION, i, j] = precision[i, j]
                        filtered[i, j] = precision[i, j] + J[seen, i, j]
                step_term = prior_term + invert(filtered)
                product(A, filtered, moved)
                add_symmetric(Q, 1.0, moved, A_t, predicted)
                for i in range(size):
                    for j in range(size):
                        table[used, NEXT, i, j] = precision[i, j] = predicted[i, j]
                        moved_t[i, j] = moved[j, i]
                prior_term = invert(precision)
                product(moved_t, precision, gain)
                add_symmetric(filtered, -1.0, gain, moved, table[used, REMAINDER])
                settled, move = settles(predicted, table[used, PREDICTED], move)
                used += 1
            for member in range(cohorts[cohort, 0], cohorts[cohort, 1]):
                entry[firsts[member] + step] = used - 1
                total += step_term
    return table[:used], entry, total


@kernel
def _means(
    A: Array,
    start: Array,
    drive: Array,
    J: Array,
    b: Array,
    table: Array,
    entry: Indices,
    pattern: Indices,
    firsts: Indices,
    cohorts: Indices,
) -> tuple[Array, Array, Array, Array]:
    """The means, and each row's squared innovation in its own metric less Σ y²/r.

    That is taken as the cost that the filtered mean minimises, so an error in the mean enters only squared.
    Where r is tiny the terms are huge, and a running total would lose more digits than numpy's pairwise sum.
    """
    rows, size = b.shape
    predicted, following, correction = np.empty((rows, size)), np.empty((rows, size)), np.empty((rows, size))
    surprise, state = np.empty(size), np.empty(size)
    misfits = np.empty(rows)
    for cohort in range(len(cohorts)):
        for member in range(cohorts[cohort, 0], cohorts[cohort, 1]):
            for row in range(firsts[member], firsts[member] + cohorts[cohort, 2]):
                at, seen = entry[row], pattern[row]
                for i in range(size):
                    predicted[row, i] = start[i] if row == firsts[member] else following[row - 1, i]
                for i in range(size):
                    total = b[row, i]
                    for j in range(size):
                        total -= J[seen, i, j] * predicted[row, j]
                    surprise[i] = total
                for i in range(size):
                    total = 0.0
                    for j in range(size):
                        total += table[at, FILTERED, i, j] * surprise[j]
                    correction[row, i] = total
                    state[i] = predicted[row, i] + total
                cost = 0.0
                for i in range(size):
                    ahead, fitted, prior = drive[row, i], -2 * b[row, i], 0.0
                    for j in range(size):
                        ahead += A[i, j] * state[j]
                        fitted += J[seen, i, j] * state[j]
                        prior += table[at, PRECISION, i, j] * correction[row, j]
                    following[row, i] = ahead
                    cost += fitted * state[i] + prior * correction[row, i]
                misfits[row] = cost
    return predicted, following, correction, misfits
