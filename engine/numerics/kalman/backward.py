"""The smoother's pass from each series' last step to its first, which both forms of the filter share.

A filter leaves, for a state z in coordinates of its own choice,

    z[t] | z[t+1], y[:t+1]  ~  N(correction[t] + GAIN z[t+1], REMAINDER)

and a table of these matrices with one entry for each step until they settle.
"""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array, Indices
from engine.numerics.compiled import kernel
from engine.numerics.kalman.schedule import Schedule
from engine.numerics.small import add_symmetric, copy, doubled, product, settles, transpose

# The kinds of matrix in a filter's table. The last two are for the filter's own use.
FILTERED, GAIN, REMAINDER, PREDICTED, NEXT, PRECISION = range(6)
# The kinds in the smoother's table: cov(z[t]) and cov(z[t], z[t+1]).
SMOOTHED, LAGGED = range(2)


@dataclass(frozen=True)
class Forward:
    log_likelihood: float
    predicted: Array  # (rows, d) the mean of x[t] given the steps before t
    following: Array  # (rows, d) the mean of x[t+1] given the steps up to t
    correction: Array  # (rows, d) the mean of z[t] given the steps up to t
    table: Array  # (entries, kinds, d, d)
    entry: Indices  # (rows,)


@dataclass(frozen=True)
class Backward:
    means: Array  # (rows, d) of z, given the whole series
    table: Array  # (entries, 2, d, d); LAGGED is zero at a series' last step
    entry: Indices  # (rows,)


def smooth(forward: Forward, schedule: Schedule) -> Backward:
    walk = (forward.table, forward.entry, schedule.firsts, schedule.cohorts)
    return Backward(_means(forward.correction, *walk), *_covariances(*walk))


@kernel
def _means(correction: Array, table: Array, entry: Indices, firsts: Indices, cohorts: Indices) -> Array:
    means = correction.copy()
    size = means.shape[1]
    for cohort in range(len(cohorts)):
        for member in range(cohorts[cohort, 0], cohorts[cohort, 1]):
            for row in range(firsts[member] + cohorts[cohort, 2] - 2, firsts[member] - 1, -1):
                at = entry[row]
                for i in range(size):
                    total = 0.0
                    for j in range(size):
                        total += table[at, GAIN, i, j] * means[row + 1, j]
                    means[row, i] += total
    return means


@kernel
def _covariances(forward: Array, entry: Indices, firsts: Indices, cohorts: Indices) -> tuple[Array, Indices]:
    size = forward.shape[2]
    table: Array = np.empty((min(2 * len(forward), len(entry)), 2, size, size))
    used = 0
    smoothed_entry, gain_t = np.empty(len(entry), np.int64), np.empty((size, size))
    for cohort in range(len(cohorts)):
        first, length = firsts[cohorts[cohort, 0]], cohorts[cohort, 2]
        settled, move = False, np.inf
        for step in range(length - 1, -1, -1):
            at = entry[first + step]
            if not (settled and at == entry[first + step + 1]):
                if used == len(table):
                    table = doubled(table)
                smoothed, lagged = table[used, SMOOTHED], table[used, LAGGED]
                if step == length - 1:
                    copy(forward[at, FILTERED], smoothed)
                    lagged.fill(0.0)
                else:
                    later = table[used - 1, SMOOTHED]
                    product(forward[at, GAIN], later, lagged)
                    transpose(forward[at, GAIN], gain_t)
                    add_symmetric(forward[at, REMAINDER], 1.0, lagged, gain_t, smoothed)
                    settled, move = settles(smoothed, later, move)
                used += 1
            for member in range(cohorts[cohort, 0], cohorts[cohort, 1]):
                smoothed_entry[firsts[member] + step] = used - 1
    return table[:used], smoothed_entry
