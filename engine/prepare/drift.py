"""Carrying a mean for each step along its trend, to steps that few series or none have reached."""

import numpy as np

from engine.data.series import Array

# A drift is kept if the mean's changes average this many standard errors from zero.
_SURE = 3.0
_FEWEST_CHANGES = 3


def drift_of(mean: Array) -> Array:
    """(n,) the change for each step of a mean (T, n) that trends steadily to its end, and otherwise 0.

    Both halves must trend the same way, so that neither a season nor a transient passes for a trend.
    """
    changes = np.diff(mean, axis=0)
    if len(changes) < 2 * _FEWEST_CHANGES:
        return np.zeros(mean.shape[1])
    early, late = (_steady_change(half) for half in np.array_split(changes, 2))
    return np.where((early * late > 0) & (2 * np.abs(late) > np.abs(early)), late, 0.0)


def along_trend(mean: Array, known: np.ndarray) -> Array:
    """`mean` (T, n), with the entries that are not `known` put in line with the rest in columns that trend."""
    end = int(np.flatnonzero(known.any(axis=1)).max(initial=0)) + 1
    if known.all() or not (enough := 2 * known.sum(axis=0) > end).any():
        return mean
    steps = np.arange(end)[:, None]
    before = np.maximum.accumulate(np.where(known[:end], steps, -1), axis=0)
    after = np.minimum.accumulate(np.where(known[:end], steps, end)[::-1], axis=0)[::-1]
    before, after = np.where(before < 0, after, before) % end, np.where(after == end, before, after)
    low, high = np.take_along_axis(mean, before, axis=0), np.take_along_axis(mean, after, axis=0)
    joined = low + (high - low) * (steps - before) / np.maximum(after - before, 1)
    drift = drift_of(joined)
    return np.where(enough & (drift != 0), _continued(joined, drift, len(mean)), mean)


def _continued(mean: Array, drift: Array, steps: int) -> Array:
    return np.concatenate([mean, mean[-1] + np.outer(np.arange(1, steps - len(mean) + 1), drift)])


def _steady_change(changes: Array) -> Array:
    average, spread = changes.mean(axis=0), changes.std(axis=0, ddof=1)
    return np.where(np.abs(average) * np.sqrt(len(changes)) > _SURE * spread, average, 0.0)
