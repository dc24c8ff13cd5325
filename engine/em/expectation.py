"""The E-step: the likelihood from the filter, then the expected sums from the smoother.

The data are read twice, once in each, by one matrix product.
"""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array, Indices
from engine.data.weights import UNWEIGHTED
from engine.em.panel import Panel
from engine.em.parameters import Parameters
from engine.numerics.compiled import kernel
from engine.numerics.kalman import backward, information
from engine.numerics.kalman.backward import LAGGED, SMOOTHED, Forward

_LOG_2PI = float(np.log(2 * np.pi))


@dataclass(frozen=True)
class Sums:
    """Expected sums over the steps, with z[t] = (x[t], u[t])."""

    data: Array  # (p, d + m) Σ y[t] z[t]ᵀ
    complete: Array  # (d + m, d + m) Σ z[t] z[t]ᵀ, for the channels with no gap
    by_pattern: Array | None  # (patterns, packed triangle) Σ z[t] z[t]ᵀ, where there are gaps
    # The Gram matrix of (z[t], z[t−1], [t is a first step]), with z[t−1] = 0 at a first step.
    gram: Array


def run_filter(panel: Panel, parameters: Parameters) -> Forward:
    d, inputs = parameters.B.shape
    schedule, precision = panel.schedule, np.exp(-parameters.log_noise)
    root = np.sqrt(precision)
    weighted = parameters.loadings * root[:, None]
    with panel.threaded():
        J = information.pattern_products(weighted, schedule)
    b = panel.times(weighted, root)
    if schedule.shares is not None:
        J, b = J * schedule.shares[:, None, None], b * schedule.shares[schedule.pattern, None]
    deviance = panel.squares @ precision + schedule.counts @ (parameters.log_noise + _LOG_2PI)
    if inputs:
        direct = _by_pattern(J, schedule.pattern, panel.u)
        u = panel.u if panel.weights is None else panel.u * panel.weights.peaks[:, None]
        deviance += np.vdot(direct[:, d:] - 2 * b[:, d:], u)
        b, J = b[:, :d] - direct[:, :d], np.ascontiguousarray(J[:, :d, :d])
    drive = panel.u @ parameters.B.T if inputs else np.zeros_like(b)
    evidence, Q = information.Evidence(J, b, float(deviance)), parameters.L @ parameters.L.T
    return information.run_filter(parameters.A, Q, parameters.initial, Q, drive, evidence, schedule)


def _by_pattern(J: Array, pattern: Indices, u: Array) -> Array:
    """(rows, d + m) the inputs' columns of each row's J, times its u."""
    first = J.shape[1] - u.shape[1]
    if len(J) == 1:
        return u @ J[0, first:]
    total = np.zeros((len(u), J.shape[1]))
    for column in range(u.shape[1]):
        total += J[pattern, first + column] * u[:, column, None]
    return total


def expected_sums(panel: Panel, forward: Forward) -> Sums:
    smoothed = backward.smooth(forward, panel.schedule)
    return sums_of(panel, forward.predicted + smoothed.means, smoothed.table, smoothed.entry)


def sums_of(panel: Panel, states: Array, table: Array, entry: Indices) -> Sums:
    """The sums for states of the given means (rows, d), whose covariances are in a smoother's table."""
    z = np.hstack([states, panel.u]) if panel.u.size else states
    schedule, width, by_pattern = panel.schedule, z.shape[1], None
    own, peaks = (
        (UNWEIGHTED, UNWEIGHTED) if panel.weights is None else (panel.weights.rows, panel.weights.peaks)
    )
    if len(schedule.gappy):
        by_pattern = _pattern_sums(z, table, entry, schedule.pattern, len(schedule.observed), own)

    def gram_under(weights: Array) -> Array:
        steps, gram = _lay_out(z, table, entry, panel.offsets, weights)
        return gram + (steps.T * weights if len(weights) else steps.T) @ steps

    gram = gram_under(peaks)
    complete = gram if schedule.shares is None else gram_under(own)
    return Sums(panel.transposed_times(z), complete[:width, :width], by_pattern, gram)


def laid_out(panel: Panel, states: Array, table: Array, entry: Indices) -> tuple[Array, Array]:
    """The unweighted `Sums.gram` in two parts: the rows of means, and the sum of their covariances."""
    return _lay_out(np.hstack([states, panel.u]), table, entry, panel.offsets, UNWEIGHTED)


@kernel
def _lay_out(z: Array, table: Array, entry: Indices, offsets: Indices, weights: Array) -> tuple[Array, Array]:
    """The mean of (z[t], z[t−1], [t is a first step]) by row, and the weighted sum of its covariances."""
    width, d = z.shape[1], table.shape[2]
    steps, gram = np.zeros((len(z), 2 * width + 1)), np.zeros((2 * width + 1, 2 * width + 1))
    uses, followed = np.zeros(len(table)), np.zeros(len(table))
    for series in range(len(offsets) - 1):
        steps[offsets[series], 2 * width] = 1.0
        for row in range(offsets[series], offsets[series + 1]):
            weight = weights[row] if len(weights) else 1.0
            uses[entry[row]] += weight
            for i in range(width):
                steps[row, i] = z[row, i]
            if row + 1 < offsets[series + 1]:
                followed[entry[row]] += weight
                for i in range(width):
                    steps[row + 1, width + i] = z[row, i]
    for at in range(len(table)):
        for i in range(d):
            for j in range(d):
                gram[i, j] += uses[at] * table[at, SMOOTHED, i, j]
                gram[width + i, width + j] += followed[at] * table[at, SMOOTHED, i, j]
                gram[width + i, j] += followed[at] * table[at, LAGGED, i, j]
    for i in range(d):
        for j in range(d):
            gram[j, width + i] = gram[width + i, j]
    return steps, gram


@kernel
def _pattern_sums(
    z: Array, table: Array, entry: Indices, pattern: Indices, patterns: int, weights: Array
) -> Array:
    width, d = z.shape[1], table.shape[2]
    sums = np.zeros((patterns, width * (width + 1) // 2))
    for row in range(len(z)):
        seen, at, weight = pattern[row], entry[row], weights[row] if len(weights) else 1.0
        for i in range(width):
            first = np.uint64(i * (i + 1) // 2)
            for j in range(np.uint64(i + 1)):
                product = z[row, i] * z[row, j] + (table[at, SMOOTHED, i, j] if i < d else 0.0)
                sums[seen, first + j] += weight * product
    return sums
