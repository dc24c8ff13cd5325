"""A permutation test of whether groups of units differ in any of many measures."""

import numpy as np

from engine.data.series import Array, Indices

_CELLS = 1 << 20


def permutation_p(values: Array, groups: Indices, draws: int, random: np.random.Generator) -> float:
    """For `values` (units, measures), against a difference in many measures or a large one in a few.

    Each measure has Welch's statistic, so groups may differ in their spread. The sum of those and the largest are
    ranked among the permutations, and the better of the two ranks is ranked in turn.
    """
    values = values - values.mean(axis=0)
    size = np.sqrt((values**2).mean(axis=0))
    values = values[:, size > 1e-9] / size[size > 1e-9]
    if not values.size:
        return 1.0
    counts, squares, statistics = np.bincount(groups)[:, None, None], values**2, []
    batch = max(_CELLS // (len(counts) * max(values.shape)), 1)
    for first in range(0, draws + 1, batch):
        dealt = random.permuted(np.tile(groups, (min(batch, draws + 1 - first), 1)), axis=1)
        if first == 0:
            dealt[0] = groups
        members = (dealt == np.arange(len(counts))[:, None, None]) / counts
        means = members @ values
        # Two units' worth of the common variance steadies that of a small group.
        weights = counts * (counts + 1) / (counts * (members @ squares - means**2) + 2)
        welch = (weights * means**2).sum(axis=0) - (weights * means).sum(axis=0) ** 2 / weights.sum(axis=0)
        statistics.append(np.column_stack([welch.sum(axis=1), welch.max(axis=1)]))
    as_large = [
        len(each) - np.searchsorted(np.sort(each), each * (1 - 1e-9)) for each in np.concatenate(statistics).T
    ]
    best = np.minimum(*as_large)
    return float(np.mean(best <= best[0]))
