"""Changes in a large panel, from the sums of each step. They hold every row, at no further pass over the data.

With so many series, each step's own least-squares weights are normal, with known variances, and a change is one
in their mean. Sums have no fourth moments, so a sample of rows says how far uneven noise widens those variances.
"""

from itertools import pairwise

import numpy as np
from scipy import special

from engine.data.series import Array
from engine.inference.changes import FALSE_ALARM, Cut
from engine.inference.regression import inverse
from engine.inference.scan import PLACE_RANGE, log_tail, whitener
from engine.inference.transitions import Transitions, centred

_ROWS_FOR_EACH = 10  # regressor, at every step


def are_ample(moments: Array, width: int) -> bool:
    return len(moments) > 1 and moments[:, width, width].min() >= _ROWS_FOR_EACH * (width + 10)


def share_a_level(moments: Array, width: int) -> bool:
    """Whether no step's mean of any column stands out from those of the others."""
    rows = moments[:, width, width, None]
    means = moments[:, width] / rows
    variances = np.maximum(np.einsum("kii->ki", moments) / rows - means**2, 1e-20)
    squares = (means - np.median(means, axis=0)) ** 2 * rows / variances
    return bool(log_tail(squares.max(), 1) + np.log(squares.size) > 2 * np.log(FALSE_ALARM))


def step_changes(moments: Array, sample: Transitions) -> list[Cut]:
    """`moments` (K, m + 1 + n, m + 1 + n) are of (z, 1, y) in spreads, at each step that has a matrix."""
    steps, strict = _Steps(moments, sample), np.log(FALSE_ALARM)
    edges, waiting = [], [(0, len(moments))]
    while waiting:
        first, stop = waiting.pop()
        if stop - first > 1 and (found := steps.best_cut(first, stop))[0] < strict:
            edges.append(found[1])
            waiting += [(first, found[1]), (found[1], stop)]
    cuts, first, offset = [], 0, sample.layout.lags.given - 1
    for _, stop in pairwise([*sorted(edges), len(moments)]):
        log_p, cut, earliest, latest = steps.best_cut(first, stop)
        if log_p < strict:
            (before, known), (after, sure) = (steps.each.mean(*side) for side in ((first, cut), (cut, stop)))
            each_p = special.erfc(np.abs(after - before) / np.sqrt(2 / known + 2 / sure)) * before.size
            sides = (each.reshape(steps.shape) for each in (before, after, each_p))
            places = cut + offset, earliest + offset, latest + offset
            cuts.append(Cut(*places, float(np.exp(log_p)), first + offset, stop + offset, *sides))
            first = cut
    return cuts


class _Means:
    """Running totals of (K, measures) values, weighted by their precisions."""

    def __init__(self, values: Array, variances: Array):
        self.sums, self.known = (
            np.cumsum(np.vstack([0 * each[:1], each]), axis=0) for each in (values / variances, 1 / variances)
        )

    def mean(self, first: int | slice, stop: int | slice) -> tuple[Array, Array]:
        known = self.known[stop] - self.known[first] + 1e-300
        return (self.sums[stop] - self.sums[first]) / known, known

    def squares(self, first: int, stop: int) -> Array:
        """(cuts, measures) the squared difference across each cut, in standard errors."""
        cuts = slice(first + 1, stop)
        (before, known), (after, sure) = self.mean(first, cuts), self.mean(cuts, stop)
        return (after - before) ** 2 / (1 / known + 1 / sure)


class _Steps:
    def __init__(self, moments: Array, sample: Transitions):
        count, m = len(moments), sample.z.shape[1]
        rows = moments[:, m, m]
        moments = moments - moments[:, m, :, None] * (moments[:, m] / rows[:, None])[:, None]
        cross, doubt = moments[:, m + 1 :, :m], inverse(moments[:, :m, :m])
        weights = cross @ doubt
        noise = (moments[:, m + 1 :, m + 1 :] - weights @ cross.mT) / (rows - m - 1)[:, None, None]
        noise += 1e-12 * np.eye(noise.shape[1])
        self.shape = weights.shape[1:]
        each, whole = _widening(sample)
        variances = (
            np.abs(np.einsum("kii->ki", noise)[:, :, None] * np.einsum("kjj->kj", doubt)[:, None]) * each
        )
        self.each = _Means(weights.reshape(count, -1), variances.reshape(count, -1))
        (to_e, of_e, degrees_e), (to_z, of_z, degrees_z) = _whitened(noise), _whitened(doubt)
        self.whole = _Means((to_e.T @ weights @ to_z).reshape(count, -1), (of_e * of_z * whole)[:, None])
        self.degrees = degrees_e * degrees_z

    def best_cut(self, first: int, stop: int) -> tuple[float, int, int, int]:
        """Its log p, allowing for the search, its step, and the range of that."""
        each, whole = self.each.squares(first, stop), self.whole.squares(first, stop)
        alone = each[:, each.max(axis=0).argmax()]
        together = whole.mean(axis=1) * self.degrees
        log_p, gain = min(
            (float(log_tail(alone.max(), 1)) + np.log(each.shape[1]), alone),
            (float(log_tail(together.max(), self.degrees)), together),
            key=lambda pair: pair[0],
        )
        near = first + 1 + np.flatnonzero(gain >= gain.max() - PLACE_RANGE)
        return log_p + np.log(2 * len(gain)), first + 1 + int(gain.argmax()), int(near[0]), int(near[-1])


def _whitened(covariances: Array) -> tuple[Array, Array, float]:
    """What whitens their mean, each one's mean variance after it, and the fewest degrees of freedom among them."""
    size = np.sqrt(np.abs(np.einsum("kii->i", covariances)) / len(covariances))
    white = whitener(covariances.mean(axis=0) / np.outer(size, size)) / size[:, None]
    each = white.T @ covariances @ white
    traces = np.einsum("kii->k", each)
    return white, traces / len(size), float((traces**2 / np.einsum("kij,kij->k", each, each)).min())


def _widening(sample: Transitions) -> tuple[Array, float]:
    """The variance of each weight over that under even noise, and an upper bound on the mean of those."""
    levels = np.zeros_like(sample.steps) if sample.levels is None else sample.levels
    z, y = centred(sample.z, levels), centred(sample.y, levels)
    v = z @ inverse(z.T @ z)
    e, v = (each**2 for each in (y - z @ (v.T @ y), v))
    e, v = (each / (each.mean(axis=0) + 1e-300) for each in (e, v))
    by_row = e.mean(axis=1) * v.mean(axis=1)
    whole = max(by_row.mean() + 2 * by_row.std() / np.sqrt(len(z)), 1)
    return np.maximum(e.T @ v / len(z), whole), float(whole)
