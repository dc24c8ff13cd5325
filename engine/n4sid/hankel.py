"""The triangular factor of the block Hankel matrix, which is all that the subspace algorithms read.

A window is 1 followed by 2i consecutive rows (u, y), and the Hankel matrix has one window a column. It is
never formed. Its Gram matrix is one block row of lagged products plus a correction at each end of a
stretch. Where Cholesky would lose too many digits, as on noise-free data, QR takes the windows in batches.

A window weighs as much as its lightest row. Weights break the shift structure, so they too take it in batches.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import lapack

from engine.data.series import Array, Indices, read_only, row_steps
from engine.data.stretches import Stretches
from engine.n4sid.linear import diagonal
from engine.n4sid.record import Record
from engine.numerics import threads
from engine.numerics.compiled import kernel
from engine.progress import Monitor

BATCH_CELLS = 1 << 16  # stays in the cache
THREADED_WORK = 10**7  # multiplications
QR_BATCH_CELLS = 1 << 18
# White noise of this relative size is assumed on every column, so that the factor is never singular.
RIDGE = 1e-10
# Cholesky is trusted while each row keeps this share of its variance after the rows before it.
SMALLEST_PIVOT = 1e-8
# Rows are laid side by side up to this width, where matrix products run near their peak.
PRODUCT_WIDTH = 48


@dataclass(frozen=True)
class Factor:
    """L, with L Lᵀ the covariance of (U_f, U_p, Y_p, Y_f): the future and past inputs and outputs."""

    L: Array
    means: Array | None  # (2i, inputs + outputs) the mean window; None when not centred
    block_rows: int
    inputs: int
    outputs: int
    windows: int
    by_qr: bool

    @property
    def future_inputs(self) -> slice:
        return slice(0, self.block_rows * self.inputs)

    @property
    def past(self) -> slice:
        return slice(self.block_rows * self.inputs, self.block_rows * (2 * self.inputs + self.outputs))

    @property
    def future_outputs(self) -> Array:
        """Y_f projected on all that is known one step into the future. Later columns hold only noise."""
        return self.L[self.past.stop :, : self.past.stop + self.outputs]

    def in_time_order(self) -> Array:
        """L with its rows as in a window: (u, y) at each step."""
        return self.L[np.argsort(_order(self.block_rows, self.inputs, self.outputs)[1:])]


class Hankel:
    """Reads the record once, and gives the factor for any number of block rows up to `most_block_rows`.

    A shorter window is the start of a longer one, except near the end of a stretch. Only that is read again.
    """

    def __init__(self, record: Record, most_block_rows: int, monitor: Monitor):
        self._record = record
        self._span = 2 * most_block_rows
        self._monitor = monitor
        self._width = record.inputs + record.outputs
        self.gram = self._gram_of(record.stretches, self._span)

    def factor(self, block_rows: int) -> Factor:
        record, span = self._record, 2 * block_rows
        order = _order(block_rows, record.inputs, record.outputs)[0 if record.centred else 1 :]
        gram = self.gram
        if span < self._span and record.weights is not None:
            gram = self._gram_of(record.stretches, span)
        elif span < self._span:
            size = 1 + span * self._width
            gram = gram[:size, :size] + self._gram_of(self._ends(span), span)
        count = gram[0, 0]
        lower = self._by_cholesky(gram, order)
        by_qr = lower is None
        if lower is None:
            lower = self._by_qr(span, order, count)
        # With the row of ones first, the rest of the factor is that of the centred rows.
        skip = int(record.centred)
        means = (gram[0, 1:] / count).reshape(span, self._width) if record.centred else None
        lower *= count**-0.5
        return Factor(
            lower[skip:, skip:], means, block_rows, record.inputs, record.outputs, round(count), by_qr
        )

    def _ends(self, span: int) -> Stretches:
        """The parts of the stretches where a window of `span` rows starts, but the longest does not."""
        rows, steps, lengths = self._record.stretches
        done = np.maximum(lengths - self._span + 1, 0)
        return Stretches(rows + done, steps + done, lengths - done).take(lengths >= span)

    def _ridge(self, order: Indices, count: float) -> Array:
        return RIDGE * count**0.5 * self._record.sizes[(order - 1) % self._width]

    def _by_cholesky(self, gram: Array, order: Indices) -> Array | None:
        ordered = gram.take(order, axis=0).take(order, axis=1)
        squares = ordered.diagonal() + self._ridge(order, gram[0, 0]) ** 2
        diagonal(ordered)[:] = squares
        lower, failed = lapack.dpotrf(ordered.T, lower=1, overwrite_a=1)
        return None if failed or (lower.diagonal() ** 2 / squares).min() < SMALLEST_PIVOT else lower

    def _by_qr(self, span: int, order: Indices, count: float) -> Array:
        size = 1 + span * self._width
        if self._record.weights is not None:
            upper = self._with_windows(np.zeros((size, size)), self._record.stretches, span)
        else:
            upper = self._triangle[:size, :size]
            if span < self._span:
                upper = self._with_windows(upper, self._ends(span), span)
        return _with_rows(np.diag(self._ridge(order, count)), upper[:, order]).T

    @cached_property
    def _triangle(self) -> Array:
        return self._with_windows(np.zeros_like(self.gram), self._record.stretches, self._span)

    def _with_windows(self, upper: Array, stretches: Stretches, span: int) -> Array:
        """The R of QR after the stretches' windows are put below `upper`."""
        for windows in self._slices(stretches, span):
            upper = _with_rows(upper, windows.T)
        return upper

    def _slices(self, stretches: Stretches, span: int) -> Iterator[Array]:
        """The Hankel matrix itself, in batches of columns, each times the root of its weight."""
        for batch in stretches.batches(span, max(QR_BATCH_CELLS // (1 + span * self._width), 2 * span)):
            self._monitor.check_deadline()
            windows = _windows(self._record.rows(batch), batch.lengths, span)
            if (weights := self._record.row_weights(batch)) is not None:
                firsts = np.flatnonzero(
                    row_steps(batch.lengths) + span <= batch.lengths.repeat(batch.lengths)
                )
                windows *= np.sqrt(sliding_window_view(weights, span).min(axis=1)[firsts])
            yield windows

    def _gram_of(self, stretches: Stretches, span: int) -> Array:
        """The sum of window · windowᵀ."""
        if self._record.weights is not None:
            return reduce(np.add, (windows @ windows.T for windows in self._slices(stretches, span)))
        width = self._width
        abreast = max(1, min(PRODUCT_WIDTH // width, span // 3))
        reach = (span + 2 * abreast - 2) // abreast
        size, rows = 1 + span * width, int(stretches.lengths.sum())
        halves = rows * size * width > THREADED_WORK and size < 2 * threads.LARGE_MATRIX

        def sums_of(batches: list[Stretches]) -> tuple[Array, Array]:
            products, gram = np.zeros((reach, abreast * width, abreast * width)), np.zeros((size, size))
            for batch in batches:
                self._monitor.check_deadline()
                height = (int(batch.lengths.sum()) // abreast + reach) * abreast
                _add_batch(self._record.rows(batch, height), batch.lengths, span, products, gram)
            return products, gram

        batch_rows = min(BATCH_CELLS // width, (rows + 1) // 2 if halves else rows)
        batches = list(stretches.batches(span, max(batch_rows, 16 * span)))
        parts = threads.side_by_side(sums_of, [batches[::2], batches[1::2]] if halves else [batches], halves)
        products, gram = (reduce(np.add, sums) for sums in zip(*parts, strict=True))
        _complete(gram, products, width)
        return gram


@lru_cache(maxsize=64)
def _order(block_rows: int, inputs: int, outputs: int) -> Indices:
    """The positions in a window of (1, U_f, U_p, Y_p, Y_f)."""
    positions = 1 + np.arange(2 * block_rows * (inputs + outputs)).reshape(2 * block_rows, -1)
    u, y = positions[:, :inputs], positions[:, inputs:]
    return read_only(np.concatenate([[0], u[block_rows:], u[:block_rows], y], axis=None), np.int64)


def _with_rows(upper: Array, rows: Array) -> Array:
    return lapack.dtpqrt(0, min(16, len(upper)), upper, rows, overwrite_b=1)[0]


@kernel
def _windows(rows: Array, lengths: Indices, span: int) -> Array:
    """A slice of the Hankel matrix itself."""
    width, cells = rows.shape[1], rows.ravel()
    windows = np.ones((1 + span * width, len(rows) - len(lengths) * (span - 1)))
    for position in range(span * width):
        first, column = 0, 0
        for length in lengths:
            for start in range(first, first + length - span + 1):
                windows[1 + position, column] = cells[start * width + position]
                column += 1
            first += length
    return windows


@kernel
def _add_batch(rows: Array, lengths: Indices, span: int, products: Array, gram: Array) -> None:
    """Add the batch's lagged products to `products`, and its corrections to `gram`.

    Moving one block down the Gram matrix's diagonal drops each stretch's first window and gains one past
    its last. Until `_complete`, `gram` holds those differences, and the sums of the first block.
    """
    width, cells = rows.shape[1], rows.ravel()
    reach, wide = products.shape[:2]
    shared = (span - 1) * width
    leading = cells.copy()  # the rows at which a window starts, with the others zeroed
    ends, signed = np.empty((2 * len(lengths), shared)), np.empty((2 * len(lengths), shared))
    first = 0
    for index, length in enumerate(lengths):
        last = first + (length - span + 1) * width
        for cell in range(shared):
            leading[last + cell] = 0.0
            ends[2 * index, cell], signed[2 * index, cell] = cells[first + cell], -cells[first + cell]
            ends[2 * index + 1, cell] = signed[2 * index + 1, cell] = cells[last + cell]
            gram[0, 1 + width + cell] += cells[last + cell] - cells[first + cell]
        gram[0, 0] += length - span + 1
        first += length * width

    count = len(cells) // wide - reach + 1
    left, right = leading.reshape(-1, wide)[:count], cells.reshape(-1, wide)
    for shift in range(reach):
        _add_to(products[shift], np.dot(left.T, right[shift : shift + count]))
    _add_to(gram, np.dot(signed.T, ends))
    for cell, total in enumerate(np.dot(left.T, np.ones(count))):
        gram[0, 1 + cell % width] += total


@kernel
def _add_to(total: Array, part: Array) -> None:
    """Add `part` to the lower right corner."""
    corner = len(total) - len(part)
    for row in range(len(part)):
        target, source = total[corner + row, corner:], part[row]
        for column in range(len(source)):
            target[column] += source[column]


@kernel
def _complete(gram: Array, products: Array, width: int) -> None:
    """Fold the lagged products into the first block row, then sum the differences down each diagonal."""
    size, (reach, wide) = len(gram), products.shape[:2]
    for shift in range(reach):
        for row in range(wide):
            origin = 1 + shift * wide - row // width * width
            for column in range(max(0, 1 - origin), min(wide, size - origin)):
                gram[1 + row % width, origin + column] += products[shift, row, column]
    for column in range(1 + width, size):
        gram[0, column] += gram[0, column - width]
    for row in range(1 + width, size):
        target, source = gram[row, row:], gram[row - width, row - width :]
        for column in range(len(target)):
            target[column] += source[column]
    for row in range(size):
        for column in range(row):
            gram[row, column] = gram[column, row]
