"""The steps at which the dynamics change.

A lasso leaves small spurious changes, and a harmonic Δ is never zero for a constant A, so the fit itself
cannot say which changes are real. Binary segmentation on the sums does: a cumulative score places the best
split of a stretch, and Wilks' test of one matrix against two decides it. The fit then gives each its size.

That test assumes steady Gaussian noise, and real noise comes in bursts. So the same score is also taken
between two halves of the data that differ only by chance, and the test is discounted by any excess there.
"""

from typing import NamedTuple

import numpy as np

from engine.data.series import Array, Indices
from engine.numerics.compiled import kernel
from engine.result import ChangePoint, PairChange
from engine.time_variant.design import Design
from engine.time_variant.sample import Sample
from engine.time_variant.sums import Sums

# The chance of any false change in a time-invariant system with steady noise is below this.
_FALSE_ALARM = 1e-3
_PAIRS = 5


class _Running(NamedTuple):
    """Totals over matrices 0 … k − 1, for each k."""

    moments: Array
    degrees: Array  # transitions, less intercepts
    half_moments: Array
    half_degrees: Array
    split_at: int  # where the responses begin
    regressors: int


def significant_splits(sums: Sums, half: Sums, design: Design) -> Indices:
    """The matrices that begin a new regime. `half` is the sums of a chance half of each one's transitions."""
    if len(design.counts) < 2:
        return np.zeros(0, dtype=np.int64)
    m, own, shared = sums.width, design.own_intercept, design.shared_intercept
    totals = (*_accumulate(sums.moments, own, m, shared), *_accumulate(half.moments, own, m, shared))
    return _segment(_Running(*totals, m + 1, m + shared), np.sqrt(2 * np.log(len(own) / _FALSE_ALARM)))


def describe_changes(splits: Indices, sample: Sample, matrices: Array) -> tuple[ChangePoint, ...]:
    """`matrices` (K, n, m) are in the units of the fit."""
    if len(splits) == 0:
        return ()
    design, units, sources, targets = sample.design, sample.units, sample.sources, sample.data.variables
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
def _accumulate(moments: Array, own_intercept: np.ndarray, one: int, keep_one: bool) -> tuple[Array, Array]:
    """Running totals of the moments and of their degrees of freedom, with each matrix's own intercept out."""
    size, running, degrees = moments.shape[1], np.zeros_like(moments), np.zeros(len(moments))
    means, varies = np.empty(size), np.empty(size)
    for k in range(len(own_intercept)):
        centred = own_intercept[k] and moments[k, one, one] > 0
        degrees[k + 1] = degrees[k] + moments[k, one, one] - centred
        for a in range(size):
            means[a] = moments[k, one, a] / moments[k, one, one] if centred else 0.0
            # Centring a column that is constant here leaves rounding noise, of either sign.
            varies[a] = moments[k, a, a] - means[a] * moments[k, one, a] > 1e-12 * moments[k, a, a]
        for a in range(size):
            for b in range(size):
                added = varies[a] * varies[b] * (moments[k, a, b] - means[a] * moments[k, one, b])
                running[k + 1, a, b] = running[k, a, b] + added
        for a in range(0 if keep_one else size):
            running[k + 1, a, one] = running[k + 1, one, a] = 0.0
    return running, degrees


@kernel
def _segment(running: _Running, critical: float) -> Indices:
    """Split while the test says so. Then move or drop each split, judged between its neighbours alone."""
    count = len(running.degrees) - 1
    is_edge, stretches = np.zeros(count + 1, dtype=np.bool_), [(0, count)]
    is_edge[0] = is_edge[count] = True
    judged_on = np.zeros(count + 1, dtype=np.int64)
    while stretches:
        first, stop = stretches.pop()
        split = _test(running, critical, first, stop)
        if split:
            is_edge[split], judged_on[split] = True, stop - first
            stretches.extend([(first, split), (split, stop)])
    edges = np.flatnonzero(is_edge)
    first = edges[0]
    for index in range(1, len(edges) - 1):
        stop = edges[index + 1]
        if judged_on[edges[index]] != stop - first:
            edges[index] = _test(running, critical, first, stop)
        first = edges[index] or first
    return edges[1:-1][edges[1:-1] > 0]


@kernel
def _test(running: _Running, critical: float, first: int, stop: int) -> int:
    """Where matrices first … stop − 1 significantly split, or 0."""
    moments, degrees, split_at, regressors = (
        running.moments,
        running.degrees,
        running.split_at,
        running.regressors,
    )
    n, earliest, latest = moments.shape[1] - split_at, first, stop
    while earliest < stop and degrees[earliest] - degrees[first] <= regressors:
        earliest += 1
    while latest > first and degrees[stop] - degrees[latest] <= regressors:
        latest -= 1
    left = degrees[stop] - degrees[first] - 2 * regressors
    if earliest > latest or left < n + 2:
        return 0
    whole = _factor(moments, first, stop)
    split, dispersion = _place(running, whole, first, stop, earliest, latest)
    before = np.ascontiguousarray(_factor(moments, first, split)[split_at:, split_at:])
    after = np.ascontiguousarray(_factor(moments, split, stop)[split_at:, split_at:])
    apart = np.linalg.cholesky(np.dot(before, before.T) + np.dot(after, after.T))
    log_ratio = 0.0
    for i in range(n):
        log_ratio += 2 * np.log(whole[split_at + i, split_at + i] / apart[i, i])
    # Excess dispersion comes from a few large terms, so it widens the statistic as well as raising it.
    return split if _normal_score(log_ratio / dispersion, n, regressors, left) > critical * dispersion else 0


@kernel
def _factor(running: Array, first: int, stop: int) -> Array:
    """The Cholesky factor of a stretch's moments. Its last block is that of the residuals' products."""
    moments = running[stop] - running[first]
    for a in range(len(moments)):
        # The ridge outweighs the rounding in the running totals, and keeps flat columns harmless.
        moments[a, a] += 1e-10 * running[-1, a, a] if running[-1, a, a] > 1e-200 else 1.0
    return np.ascontiguousarray(np.linalg.cholesky(moments))


@kernel
def _place(
    running: _Running, whole: Array, first: int, stop: int, earliest: int, latest: int
) -> tuple[int, float]:
    """The split with the largest cumulative score, and how far chance scores there exceed their due.

    A score is residuals times regressors, both whitened.
    """
    moments, split_at, inverse = running.moments, running.split_at, np.linalg.inv(whole)
    to_residuals = np.ascontiguousarray(inverse[split_at:])
    to_regressors = np.ascontiguousarray(inverse[:split_at, :split_at].T)
    leverage = np.dot(to_regressors, to_regressors.T)
    totals, rank = np.empty((len(whole), split_at)), 1e-300
    for a in range(split_at):
        rank += moments[-1, a, a] > 1e-200
    best, best_share, largest = earliest, 0.5, -1.0
    for split in range(earliest, latest + 1):
        totals[:] = 0.0
        _add_stretch(totals, moments, first, split, 1.0)
        share = np.dot(totals[:split_at].ravel(), leverage.ravel()) / rank
        score = np.dot(np.dot(to_residuals, totals), to_regressors).ravel()
        statistic = np.dot(score, score) / max(share * (1 - share), 1e-9)
        if statistic > largest:
            best, best_share, largest = split, share, statistic
    totals[:] = 0.0
    _add_contrast(totals, running, first, best, 1 - best_share)
    _add_contrast(totals, running, best, stop, -best_share)
    score = np.dot(np.dot(to_residuals, totals), to_regressors).ravel()
    due = best_share * (1 - best_share) * score.size * rank / split_at
    return best, max(
        np.dot(score, score) * (running.degrees[stop] - running.degrees[first]) / max(due, 1e-9), 1.0
    )


@kernel
def _add_contrast(totals: Array, running: _Running, first: int, stop: int, gain: float) -> None:
    """One half less the other, weighted to have no mean and the variance of their sum."""
    part = running.half_degrees[stop] - running.half_degrees[first]
    part /= running.degrees[stop] - running.degrees[first]
    if 0.01 < part < 0.99:
        gain /= np.sqrt(part * (1 - part))
        _add_stretch(totals, running.half_moments, first, stop, gain)
        _add_stretch(totals, running.moments, first, stop, -gain * part)


@kernel
def _add_stretch(totals: Array, running: Array, first: int, stop: int, gain: float) -> None:
    for a in range(totals.shape[0]):
        for b in range(totals.shape[1]):
            totals[a, b] += gain * (running[stop, a, b] - running[first, a, b])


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
