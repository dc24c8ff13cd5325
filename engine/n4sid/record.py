"""The data as N4SID reads them: unbroken stretches of rows (u, y), centred and scaled as they are read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.data.series import Array, Data, Indices, row_steps
from engine.numerics.compiled import kernel
from engine.prepare import Prepared


class Stretches(NamedTuple):
    """Runs of consecutive rows, each within one series and with no missing cell."""

    starts: Indices  # the first row of each, in the data
    lengths: Indices
    steps: Indices  # the step of that row within its series

    def take(self, which: np.ndarray | slice) -> "Stretches":
        return Stretches(self.starts[which].copy(), self.lengths[which].copy(), self.steps[which].copy())

    def windows(self, span: int) -> int:
        """How many windows of `span` rows they hold."""
        return int(np.maximum(self.lengths - (span - 1), 0).sum())

    def cut(self, most: int, overlap: int = 0) -> "Stretches":
        """Pieces of at most `most + overlap` rows. Each window of `overlap + 1` rows lies in exactly one."""
        counts = np.maximum(-((overlap - self.lengths) // most), 0)
        whole = self.take(np.repeat(np.arange(len(counts)), counts))
        skipped = most * row_steps(counts)
        lengths = np.minimum(whole.lengths - skipped, most + overlap)
        return Stretches(whole.starts + skipped, lengths, whole.steps + skipped)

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


def find_stretches(data: Data) -> Stretches:
    """Split the data at every seam between series and at every row with a missing cell."""
    if has_gaps(data):
        return complete_runs(data.u, data.y, data.offsets)
    return Stretches(data.offsets[:-1].copy(), data.lengths.copy(), np.zeros(len(data.lengths), np.int64))


def complete_runs(u: Array, y: Array, offsets: Indices) -> Stretches:
    return Stretches(*np.ascontiguousarray(_complete_runs(u, y, offsets).T))


def has_gaps(data: Data) -> bool:
    return bool(np.count_nonzero(data.missing_y) or np.count_nonzero(data.missing_u))


class Source(NamedTuple):
    """What a kernel needs to read a row. Columns are the inputs, then the outputs."""

    u: Array
    y: Array
    centre: Array  # (T, columns) when centred by step, else (1, columns)
    gain: Array  # (columns,) from the data's units to working units; 0 for a constant column


@dataclass(frozen=True)
class Record:
    source: Source
    stretches: Stretches
    centred: bool  # whether the model has an intercept
    units: Array  # (columns,) one working unit, in the data's units
    sizes: Array  # (columns,) each column's spread in working units: ones, when standardised

    @property
    def inputs(self) -> int:
        return self.source.u.shape[1]

    @property
    def outputs(self) -> int:
        return self.source.y.shape[1]

    @property
    def output_sizes(self) -> Array:
        return self.sizes[self.inputs :]

    def rows(self, stretches: Stretches, height: int | None = None) -> Array:
        """The stretches' rows end to end, in working units, then rows of zeros up to `height`."""
        return _gather(self.source, stretches, int(stretches.lengths.sum()) if height is None else height)


def read_record(prepared: Prepared, standardize: bool) -> Record:
    data, y, u = prepared.data, prepared.y, prepared.u
    spread = np.concatenate([u.spread, y.spread])
    units = spread.copy()
    if not standardize:  # the outputs keep their relative sizes; the inputs' sizes never matter
        units[len(u.spread) :] = y.spread[~y.flat].max(initial=0.0) or 1.0
    means = np.atleast_2d(y.mean)
    centre = np.empty((len(means), len(units)))
    centre[:, : len(u.spread)], centre[:, len(u.spread) :] = u.mean, means
    gain = ~np.concatenate([u.flat, y.flat]) / units
    source = Source(data.u, data.y, centre, gain)
    return Record(source, find_stretches(data), prepared.record.center != "none", units, spread / units)


@kernel
def read_rows(source: Source, start: int, step: int, rows: Array) -> None:
    """Fill `rows` from the data's row `start`, which is at `step` in its series."""
    u, y, centre, gain = source
    inputs, last = u.shape[1], len(centre) - 1
    for column in range(len(gain)):
        values = u[start:, column] if column < inputs else y[start:, column - inputs]
        factor, level = gain[column], centre[0, column]
        if last == 0:
            for row in range(len(rows)):
                rows[row, column] = (values[row] - level) * factor
        else:
            for row in range(len(rows)):
                rows[row, column] = (values[row] - centre[step + row, column]) * factor


@kernel
def _gather(source: Source, stretches: Stretches, height: int) -> Array:
    rows = np.zeros((height, len(source.gain)))
    filled = 0
    for index, length in enumerate(stretches.lengths):
        read_rows(source, stretches.starts[index], stretches.steps[index], rows[filled : filled + length])
        filled += length
    return rows


@kernel
def _complete_runs(u: Array, y: Array, offsets: Indices) -> Indices:
    """(runs, 3): the first row, the length and the first step of each."""
    runs, count = np.empty((0, 3), dtype=np.int64), 0
    for storing in (False, True):  # count them first
        runs, count = np.empty((count, 3), dtype=np.int64), 0
        for series in range(len(offsets) - 1):
            start, end = offsets[series], offsets[series + 1]
            for row in range(start, end + 1):
                if row < end and not (_has_gap(y, row) or _has_gap(u, row)):
                    continue
                if row > start and storing:
                    runs[count, 0], runs[count, 1] = start, row - start
                    runs[count, 2] = start - offsets[series]
                count += row > start
                start = row + 1
    return runs


@kernel
def _has_gap(values: Array, row: int) -> bool:
    total = 0.0
    for column in range(values.shape[1]):
        total += values[row, column]
    return bool(np.isnan(total))
