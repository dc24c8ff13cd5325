"""Runs of consecutive rows, each within one series."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from engine.data.series import Data, Indices, read_only, row_steps


class Stretches(NamedTuple):
    rows: Indices  # the first row of each
    steps: Indices  # that row's step in its series
    lengths: Indices

    @staticmethod
    def whole(data: Data) -> "Stretches":
        return Stretches(data.offsets[:-1].copy(), 0 * data.lengths, data.lengths.copy())

    @property
    def every_row(self) -> Indices:
        return np.repeat(self.rows, self.lengths) + row_steps(self.lengths)

    @property
    def table(self) -> Indices:
        """(3, stretches) the three fields, as one type for a kernel."""
        return read_only(self, np.int64)

    def take(self, which: np.ndarray | slice) -> "Stretches":
        return Stretches(self.rows[which].copy(), self.steps[which].copy(), self.lengths[which].copy())

    def windows(self, span: int) -> int:
        """How many windows of `span` rows they hold."""
        return int(np.maximum(self.lengths - (span - 1), 0).sum())

    def cut(self, most: int, overlap: int = 0) -> "Stretches":
        """Pieces of at most `most + overlap` rows. Each window of `overlap + 1` rows lies in exactly one."""
        counts = np.maximum(-((overlap - self.lengths) // most), 0)
        whole = self.take(np.repeat(np.arange(len(counts)), counts))
        skipped = most * row_steps(counts)
        lengths = np.minimum(whole.lengths - skipped, most + overlap)
        return Stretches(whole.rows + skipped, whole.steps + skipped, lengths)

    def batches(self, span: int, rows: int) -> Iterator["Stretches"]:
        """Every window of `span` rows, once, in batches of about `rows` rows."""
        if len(self.lengths) == 1 and span <= self.lengths[0] <= rows:
            yield self
            return
        pieces = self.cut(rows, span - 1)
        batch = (np.cumsum(pieces.lengths) - pieces.lengths) // rows
        edges = [*np.flatnonzero(np.diff(batch, prepend=-1)), len(batch)]
        for index in range(len(edges) - 1):
            yield pieces.take(slice(edges[index], edges[index + 1]))
