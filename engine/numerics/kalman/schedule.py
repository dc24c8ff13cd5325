"""Which rows of the data can share their covariances.

A Kalman filter's covariances depend on where the gaps are, and not on the values. So rows are labelled by their
*pattern* of observed cells, and series with the same run of patterns form a *cohort* that is worked out once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.data.series import Array, Indices, row_offsets
from engine.data.weights import Weights

BLOCK_CELLS = 1 << 22
# Covariances usually settle within this many steps of a start or of a change of pattern.
SETTLING_STEPS = 200


@dataclass(frozen=True)
class Schedule:
    pattern: Indices  # (rows,)
    observed: np.ndarray  # (patterns, p) True where the pattern has a value
    firsts: Indices  # (N,) the first row of each series, cohort after cohort
    cohorts: Indices  # (cohorts, 3) where each begins and ends in `firsts`, and its series' length
    weights: Weights | None = None
    shares: Array | None = None  # (patterns,) of its series' weight that a row has, where those are not all 1

    @property
    def row_weights(self) -> Array | None:
        return None if self.weights is None else self.weights.rows

    @cached_property
    def gappy(self) -> Indices:
        """The channels that lack a value somewhere."""
        return np.flatnonzero(~self.observed.all(axis=0))

    @cached_property
    def counts(self) -> Array:
        """(p,) the values that each channel has, by weight."""
        rows = np.bincount(self.pattern, self.row_weights).astype(np.float64)
        counts = np.full(self.observed.shape[1], rows.sum())
        for channels, seen in self.gappy_blocks(1):
            counts[channels] = rows @ seen
        return counts

    @cached_property
    def likely_entries(self) -> int:
        """How many covariances to make room for. Growing a table costs about as much as filling it."""
        changes = np.count_nonzero(np.diff(self.pattern)) + len(self.cohorts)
        return int(min(self.cohorts[:, 2].sum(), SETTLING_STEPS * changes))

    def gappy_blocks(self, cells_each: int) -> Iterator[tuple[Indices, Array]]:
        """Gappy channels and their columns of `observed` as numbers, so many as to bound the memory used."""
        width = max(1, BLOCK_CELLS // max(cells_each, len(self.observed)))
        if 0 < len(self.gappy) <= width:
            yield self.gappy, self._seen
            return
        for first in range(0, len(self.gappy), width):
            channels = self.gappy[first : first + width]
            yield channels, self.observed.take(channels, axis=1).astype(np.float64)

    @cached_property
    def _seen(self) -> Array:
        return self.observed.take(self.gappy, axis=1).astype(np.float64)


def plan(y: Array, lengths: Indices, complete: bool, weights: Weights | None = None) -> Schedule:
    """The schedule for stacked rows y. `complete` says that they hold no NaN, and saves the search."""
    offsets = row_offsets(lengths)
    if complete:
        pattern, observed = np.zeros(len(y), dtype=np.int64), np.ones((1, y.shape[1]), dtype=bool)
    else:
        pattern, observed = _patterns(y)
    cohort, shares = lengths, None
    if weights is not None and (weights.rows != weights.peaks).any():
        pairs, pattern = np.unique(pattern + 1j * weights.shares, return_inverse=True)
        observed, shares = observed[pairs.real.astype(np.int64)], pairs.imag
    if not complete or shares is not None:
        known: dict[bytes, int] = {}
        runs = np.split(pattern, offsets[1:-1])
        cohort = np.array([known.setdefault(run.tobytes(), len(known)) for run in runs])
    order = np.argsort(cohort, kind="stable")
    begins = np.flatnonzero(np.diff(cohort[order], prepend=-1))
    cohorts = np.column_stack([begins, np.append(begins[1:], len(order)), lengths[order[begins]]])
    return Schedule(pattern, observed, offsets[order], cohorts, weights, shares)


def _patterns(y: Array) -> tuple[Indices, np.ndarray]:
    bits = np.ascontiguousarray(np.packbits(~np.isnan(y), axis=1))
    _, examples, pattern = np.unique(bits.view(f"V{bits.shape[1]}")[:, 0], True, True)
    return pattern, np.unpackbits(bits[examples], axis=1, count=y.shape[1]).view(bool)
