"""The data as N4SID reads them: unbroken stretches of rows (u, y), centred and scaled as they are read."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.data.series import Array, Data, Indices
from engine.data.stretches import Stretches
from engine.data.weights import Weights
from engine.numerics.compiled import kernel
from engine.prepare import Prepared


def find_stretches(data: Data) -> Stretches:
    """Split the data at every seam between series and at every row with a missing cell."""
    if has_gaps(data):
        return complete_runs(data.u, data.y, data.offsets)
    return Stretches.whole(data)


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
    weights: Weights | None

    @property
    def inputs(self) -> int:
        return self.source.u.shape[1]

    @property
    def outputs(self) -> int:
        return self.source.y.shape[1]

    @property
    def output_sizes(self) -> Array:
        return self.sizes[self.inputs :]

    def peaks(self, stretches: Stretches) -> Array:
        """The weight of each one's series."""
        return np.ones(len(stretches.rows)) if self.weights is None else self.weights.peaks[stretches.rows]

    def count(self, stretches: Stretches) -> float:
        """Their rows, by their series' weights."""
        return float(stretches.lengths @ self.peaks(stretches))

    def row_weights(self, stretches: Stretches) -> Array | None:
        return None if self.weights is None else self.weights.rows[stretches.every_row]

    def windows(self, span: int) -> float:
        """How many windows of `span` rows there are, by their series' weights."""
        return float(np.maximum(self.stretches.lengths - (span - 1), 0) @ self.peaks(self.stretches))

    def in_order(self, stretches: Stretches) -> Stretches:
        """By their content, so that the order of the series has no part in a choice among them."""
        y, (rows, steps, lengths) = self.source.y, stretches
        return stretches.take(np.lexsort((y[rows + lengths - 1, 0], y[rows, 0], steps)))

    def spread(self, stretches: Stretches, rows: int, piece: int) -> Stretches:
        """About so many rows, in pieces from all along the stretches."""
        if stretches.lengths.sum() <= rows:
            return stretches
        pieces = self.in_order(stretches.cut(piece))
        ends, count = np.cumsum(pieces.lengths), int(np.ceil(rows / pieces.lengths.mean()))
        return pieces.take(
            np.unique(np.searchsorted(ends, np.arange(count) * ends[-1] // count, side="right"))
        )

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
    return Record(
        source,
        find_stretches(data),
        prepared.record.center != "none",
        units,
        spread / units,
        prepared.weights,
    )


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
        read_rows(source, stretches.rows[index], stretches.steps[index], rows[filled : filled + length])
        filled += length
    return rows


@kernel
def _complete_runs(u: Array, y: Array, offsets: Indices) -> Indices:
    """(runs, 3): the first row, its step and the length of each."""
    runs, count = np.empty((0, 3), dtype=np.int64), 0
    for storing in (False, True):  # count them first
        runs, count = np.empty((count, 3), dtype=np.int64), 0
        for series in range(len(offsets) - 1):
            start, end = offsets[series], offsets[series + 1]
            for row in range(start, end + 1):
                if row < end and not (_has_gap(y, row) or _has_gap(u, row)):
                    continue
                if row > start and storing:
                    runs[count, 0], runs[count, 1] = start, start - offsets[series]
                    runs[count, 2] = row - start
                count += row > start
                start = row + 1
    return runs


@kernel
def _has_gap(values: Array, row: int) -> bool:
    total = 0.0
    for column in range(values.shape[1]):
        total += values[row, column]
    return bool(np.isnan(total))
