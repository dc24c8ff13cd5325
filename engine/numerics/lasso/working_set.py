"""Exact solves on a small part of each row: its support, and the entries that most want to join it.

For a diagonal M and a sparse Δ. A round costs the cube of the support, however ill-conditioned the data.
"""

from typing import NamedTuple

import numpy as np

from engine.data.series import Array, Indices
from engine.numerics.compiled import kernel
from engine.numerics.lasso.decay import Decay
from engine.numerics.lasso.problem import Curvature, Point, Problem
from engine.numerics.lasso.single import solve_dense, solve_stack, violation, workspace

# A row's Hessian and its factor then stay within about 250 MB.
LARGEST_SUPPORT = 2500


class _Hessian(NamedTuple):
    """Enough to give any entry of the Hessian in Δ, which is never formed."""

    harmonic: bool
    weights: Array  # (K,)
    table: Array  # harmonic: gram as (m, m, K). Otherwise (K, m, m), summed over later steps with weight w².
    shared: Array  # (K, m), in Δ


class WorkingSet:
    def __init__(self, curvature: Curvature):
        self._curvature = curvature
        self._splits_by_step = curvature.decay.ratio == 0 and curvature.shared is None
        self._hessian: _Hessian | None = None

    def cost(self, point: Point) -> float:
        """Rough nanoseconds to finish from this point."""
        support = np.count_nonzero(point.delta, axis=2 if self._splits_by_step else (0, 2)) + 4.0
        if support.max() > LARGEST_SUPPORT:
            return np.inf
        if self._splits_by_step:
            return float((support**2 * (12 + 0.1 * support)).sum())
        decay = self._curvature.decay
        if decay.harmonic:
            return float((support**2 * (60 + decay.count + 0.4 * support)).sum())
        return float((support**2 * (15 + 0.1 * support)).sum())

    def improve(self, problem: Problem, point: Point, tolerance: float) -> Array:
        delta = point.delta.copy()
        arguments = point.gradient, problem.thresholds, delta, problem.row_weights, 0.5 * tolerance
        if self._splits_by_step:
            solve_stack(self._curvature.gram, *arguments)
        else:
            self._hessian = self._hessian or _tabulate(self._curvature)
            _improve_rows(self._hessian, *arguments)
        return delta


def _tabulate(curvature: Curvature) -> _Hessian:
    decay, gram = curvature.decay, curvature.gram
    shared = np.zeros(gram.shape[:2]) if curvature.shared is None else curvature.shared.copy()
    if decay.harmonic:
        table = np.ascontiguousarray(gram.transpose(1, 2, 0))
    else:
        table = Decay(decay.ratio**2, decay.count).accumulate(gram.copy(), transposed=True)
    return _Hessian(decay.harmonic, decay.weights, table, decay.accumulate(shared, transposed=True))


@kernel
def _improve_rows(
    hessian: _Hessian, gradient: Array, thresholds: Array, delta: Array, row_weights: Array, tolerance: float
) -> None:
    for i in range(delta.shape[1]):
        steps, columns = _choose(delta, gradient, thresholds, i, tolerance, hessian.weights[1:2].sum() > 0)
        size, inverse = len(steps), 1 / row_weights[i]
        if size == 0:
            continue
        x, own_gradient, own_thresholds = np.empty(size), np.empty(size), np.empty(size)
        for a in range(size):
            x[a] = delta[steps[a], i, columns[a]]
            own_gradient[a] = gradient[steps[a], i, columns[a]] * inverse
            own_thresholds[a] = thresholds[steps[a], i, columns[a]] * inverse
        gram = _gather(hessian, steps, columns)
        solve_dense(gram, own_gradient, own_thresholds, x, tolerance * inverse, workspace(size))
        for a in range(size):
            delta[steps[a], i, columns[a]] = x[a]


@kernel
def _choose(
    delta: Array, gradient: Array, thresholds: Array, i: int, tolerance: float, peaks_only: bool
) -> tuple[Indices, Indices]:
    """The steps and columns of row i's working set, in order of step. Empty if the row is optimal."""
    count, _, width = delta.shape
    excess = np.zeros((count + 2, width))
    worst, support = 0.0, 0
    for k in range(count):
        for j in range(width):
            gap = violation(delta[k, i, j], gradient[k, i, j], thresholds[k, i, j])
            worst = max(worst, gap)
            support += delta[k, i, j] != 0
            excess[k + 1, j] = gap if delta[k, i, j] == 0 and gap > tolerance else 0.0
    steps, columns = np.empty(count * width, dtype=np.int64), np.empty(count * width, dtype=np.int64)
    if worst <= tolerance:
        return steps[:0], columns[:0]
    gains, size = np.empty(count * width), 0
    for k in range(count):
        for j in range(width):
            gain = excess[k + 1, j]
            # Changes at neighbouring steps are nearly the same direction, so one of a run is enough.
            if peaks_only and (gain < excess[k, j] or gain < excess[k + 2, j]):
                gain = 0.0
            if gain > 0 or delta[k, i, j] != 0:
                steps[size], columns[size], gains[size] = k, j, gain if gain > 0 else np.inf
                size += 1
    cut, kept = _least_gain(gains[:size], support, max(tolerance, 1e-3 * worst)), 0
    for a in range(size):
        if gains[a] > cut:
            steps[kept], columns[kept] = steps[a], columns[a]
            kept += 1
    return steps[:kept], columns[:kept]


@kernel
def _least_gain(gains: Array, support: int, lowest: float) -> float:
    """A cut that lets the support grow by about half, but admits at least one entry."""
    cut, size = 0.0, len(gains)
    while size > support + max(16, support // 2):
        higher, size = max(1.2 * cut, lowest), 0
        for gain in gains:
            size += gain > higher
        if size > support:
            cut = higher
    return cut


@kernel
def _gather(hessian: _Hessian, steps: Indices, columns: Indices) -> Array:
    """The Hessian among the given entries, which are in order of step."""
    weights, table, size = hessian.weights, hessian.table, len(steps)
    gram, shared = np.empty((size, size)), np.empty(size)
    for a in range(size):
        step, column = steps[a], columns[a]
        shared[a] = hessian.shared[step, column]
        for b in range(a + 1):
            lag = step - steps[b]
            if hessian.harmonic:
                other, value = columns[b], 0.0
                for t in range(np.uint64(len(weights) - step)):
                    value += (
                        weights[t] * weights[t + np.uint64(lag)] * table[column, other, t + np.uint64(step)]
                    )
            else:
                value = weights[lag] * table[step, column, columns[b]]
            gram[a, b] = gram[b, a] = value - shared[a] * shared[b]
    return gram
