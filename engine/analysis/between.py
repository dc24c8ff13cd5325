"""The steps between the values of a coarser column, such as two months in three of a quarterly one.

Differences over its spacing tie those steps to each other and to no value, so the model has no level for them.
"""

import numpy as np

from engine.analysis.moments import Moments
from engine.data.series import Array, Data, Indices


def bridged(moments: Moments, data: Data, spacing: Indices, change: Array, place: str) -> Moments:
    """With those steps taken from the column's own, and widened by the variance of one `change`.

    `place` says what the moments (rows, n) are of. Smoothed "cells" lie on the line between its values. "rows"
    that are predicted, and the steps "after" each series, hold the latest.
    """
    mean, variance = moments.mean.copy(), moments.variance.copy()
    horizon = len(mean) // len(data.lengths)
    for series, (first, length) in enumerate(zip(data.offsets, data.lengths, strict=False)):
        rows = np.arange(horizon) + series * horizon if place == "after" else np.arange(length) + first
        steps = np.arange(len(rows)) + (length if place == "after" else 0)
        for column in np.flatnonzero(spacing > 1):
            values = data.y[first : first + length, column]
            seen = np.flatnonzero(~np.isnan(values))
            own = np.isin(steps % spacing[column], seen % spacing[column])
            if not len(seen) or own.all():
                continue
            known = np.stack([steps[own], mean[rows[own], column], variance[rows[own], column]])
            if place != "cells":
                observed = np.stack([seen, values[seen], np.zeros(len(seen))])
                known = observed if place == "rows" else np.hstack([observed[:, -1:], known])
            at = steps[~own]
            if place != "cells":
                at = known[0, np.maximum(np.searchsorted(known[0], at) - 1, 0)]
            mean[rows[~own], column] = np.interp(at, known[0], known[1])
            variance[rows[~own], column] = np.interp(at, known[0], known[2]) + change[column]
    return Moments(mean, variance)
