"""The steps at which the dynamics change.

A lasso leaves small spurious changes, and a harmonic Δ is never zero for a constant A, so the fit itself cannot
say which changes are real. Binary segmentation on the sums does: a cumulative score places the best split of a
stretch, and Wilks' test of one matrix against two decides it. The fit then gives each change its size.
"""

import numpy as np

from engine.compiled import kernel
from engine.result import ChangePoint, PairChange
from engine.series import Array, Indices
from engine.time_variant.design import Design
from engine.time_variant.sums import Sums

# The chance of any false change in a time-invariant system with steady noise is below this.
_FALSE_ALARM = 1e-3
_PAIRS = 5


def find_change_points(
    sums: Sums, design: Design, matrices: Array, units: Array, sources: list[str], targets: tuple[str, ...]
) -> tuple[ChangePoint, ...]:
    """`matrices` (K, n, m) are in the units of the fit, and `units` (n, m) brings them to the data's."""
    if len(matrices) < 2:
        return ()
    splits = _significant_splits(sums, design)
    jumps = _jumps(matrices, splits)
    if design.window > 1:
        splits = _without_halves(splits, jumps)
        jumps = _jumps(matrices, splits)
    points = []
    for split, jump in zip(splits, jumps.reshape(len(splits), matrices[0].size), strict=True):
        sizes = np.abs(jump)
        largest = np.argpartition(-sizes, min(_PAIRS, len(jump)) - 1)[:_PAIRS].tolist()
        pairs = tuple(
            PairChange(
                sources[entry % len(sources)],
                targets[entry // len(sources)],
                float(jump[entry] * units.flat[entry]),
            )
            for entry in sorted(largest, key=lambda entry: -sizes[entry])
            if sizes[entry] > 1e-12
        )
        if pairs:
            points.append(ChangePoint(int(design.starts[split]), float(np.sqrt(jump @ jump)), pairs))
    return tuple(points)


def _significant_splits(sums: Sums, design: Design) -> Indices:
    m, own, counts = sums.width, design.own_intercept, sums.counts
    running = np.zeros_like(sums.moments)
    _accumulate(sums.moments, own, m, design.shared_intercept, running)
    degrees = np.concatenate([[0], np.cumsum(counts - own)])
    critical = np.sqrt(2 * np.log(len(counts) / _FALSE_ALARM))
    return _segment(running, degrees, m + 1, m + design.shared_intercept, critical)


def _jumps(matrices: Array, splits: Indices) -> Array:
    """The change in the mean matrix from each stretch to the next."""
    edges = np.concatenate([[0], splits, [len(matrices)]])
    return np.diff(np.add.reduceat(matrices, edges[:-1]) / np.diff(edges)[:, None, None], axis=0)


def _without_halves(splits: Indices, jumps: Array) -> Indices:
    """A change inside a window shows as two jumps the same way, one at each end. Keep the larger."""
    kept, sizes = np.ones(len(splits), dtype=bool), np.linalg.norm(jumps, axis=(1, 2))
    for first in np.flatnonzero(np.diff(splits) == 1):
        if kept[first] and np.vdot(jumps[first], jumps[first + 1]) >= 0:
            kept[first + (sizes[first] > sizes[first + 1])] = False
    return splits[kept]


@kernel
def _accumulate(moments: Array, own_intercept: np.ndarray, one: int, keep_one: bool, running: Array) -> None:
    """Running totals of the moments, with each matrix's own intercept taken out."""
    size = moments.shape[1]
    for k in range(len(own_intercept)):
        for a in range(size):
            mean = moments[k, one, a] / moments[k, one, one] if own_intercept[k] else 0.0
            for b in range(size):
                running[k + 1, a, b] = running[k, a, b] + moments[k, a, b] - mean * moments[k, one, b]
        for a in range(0 if keep_one else size):
            running[k + 1, a, one] = running[k + 1, one, a] = 0.0


@kernel
def _segment(running: Array, degrees: Array, split_at: int, regressors: int, critical: float) -> Indices:
    """Split while the test says so. Then move or drop each split, judged between its neighbours alone."""
    count = len(running) - 1
    is_edge, stretches = np.zeros(count + 1, dtype=np.bool_), [(0, count)]
    is_edge[0] = is_edge[count] = True
    judged_on = np.zeros(count + 1, dtype=np.int64)
    while stretches:
        first, stop = stretches.pop()
        split = _test(running, degrees, split_at, regressors, critical, first, stop)
        if split:
            is_edge[split], judged_on[split] = True, stop - first
            stretches.extend([(first, split), (split, stop)])
    edges, first = np.flatnonzero(is_edge), 0
    for index in range(1, len(edges) - 1):
        stop = edges[index + 1]
        if judged_on[edges[index]] != stop - first:
            edges[index] = _test(running, degrees, split_at, regressors, critical, first, stop)
        first = edges[index] or first
    return edges[1:-1][edges[1:-1] > 0]


@kernel
def _test(
    running: Array, degrees: Array, split_at: int, regressors: int, critical: float, first: int, stop: int
) -> int:
    """Where matrices first … stop − 1 significantly split, or 0."""
    n = running.shape[1] - split_at
    earliest = np.searchsorted(degrees, degrees[first] + regressors + 1)
    latest = np.searchsorted(degrees, degrees[stop] - regressors - 1, side="right") - 1
    left = degrees[stop] - degrees[first] - 2 * regressors
    if earliest > latest or left < n + 2:
        return 0
    whole = _factor(running, first, stop)
    split = earliest if earliest == latest else _place(running, whole, split_at, first, earliest, latest)
    before = np.ascontiguousarray(_factor(running, first, split)[split_at:, split_at:])
    after = np.ascontiguousarray(_factor(running, split, stop)[split_at:, split_at:])
    apart = np.linalg.cholesky(np.dot(before, before.T) + np.dot(after, after.T))
    log_ratio = 0.0
    for i in range(n):
        log_ratio += 2 * np.log(whole[split_at + i, split_at + i] / apart[i, i])
    return split if _normal_score(log_ratio, n, regressors, left) > critical else 0


@kernel
def _factor(running: Array, first: int, stop: int) -> Array:
    """The Cholesky factor of a stretch's moments. Its last block is that of the residuals' products."""
    moments = running[stop] - running[first]
    for a in range(len(moments)):
        # The ridge outweighs the rounding in the running totals, and keeps flat columns harmless.
        moments[a, a] += 1e-10 * running[-1, a, a] if running[-1, a, a] > 1e-200 else 1.0
    return np.ascontiguousarray(np.linalg.cholesky(moments))


@kernel
def _place(running: Array, whole: Array, split_at: int, first: int, earliest: int, latest: int) -> int:
    """The split with the largest cumulative score: residuals times regressors, both whitened."""
    inverse = np.linalg.inv(whole)
    to_residuals = np.ascontiguousarray(inverse[split_at:])
    to_regressors = np.ascontiguousarray(inverse[:split_at, :split_at].T)
    leverage = np.dot(to_regressors, to_regressors.T)
    totals = np.empty((len(whole), split_at))
    rank = 1e-300
    for a in range(split_at):
        rank += running[-1, a, a] > 1e-200
    best, largest = earliest, -1.0
    for split in range(earliest, latest + 1):
        share = 0.0
        for a in range(len(whole)):
            for b in range(split_at):
                totals[a, b] = running[split, a, b] - running[first, a, b]
        for a in range(split_at):
            for b in range(split_at):
                share += totals[a, b] * leverage[a, b] / rank
        score = np.dot(np.dot(to_residuals, totals), to_regressors).ravel()
        statistic = np.dot(score, score) / max(share * (1 - share), 1e-9)
        if statistic > largest:
            best, largest = split, statistic
    return best


@kernel
def _normal_score(log_ratio: float, n: int, regressors: int, left: float) -> float:
    """−log Wilks' Λ as a standard normal deviate, by Rao's F and Paulson's cube root."""
    upper = n * regressors
    spread = n * n + regressors * regressors - 5
    power = np.sqrt((upper * upper - 4) / spread) if spread > 0 else 1.0
    lower = (left - (n - regressors + 1) / 2) * power - upper / 2 + 1
    root = (max(np.expm1(log_ratio / power), 0.0) * lower / upper) ** (1 / 3)
    a, b = 2 / (9 * upper), 2 / (9 * lower)
    return ((1 - b) * root - (1 - a)) / np.sqrt(a + b * root * root)
