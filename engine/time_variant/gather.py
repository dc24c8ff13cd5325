"""The one pass over the data: gather each matrix's transitions block by block, and add up their products."""

from typing import NamedTuple

import numpy as np

from engine.data.series import Array, Indices
from engine.numerics.compiled import kernel
from engine.numerics.products import BLOCK, padded, row_products


class Columns(NamedTuple):
    """Raw values, with what brings them to the units of the fit."""

    values: Array  # (rows, n)
    mean: Array  # (T or 1, n)
    gain: Array  # (n,)


class _Side(NamedTuple):
    """The regressors or the responses of a block of transitions."""

    values: Array  # (columns, BLOCK)
    sums: Array  # (columns,)
    squares: Array  # (columns, columns), below the diagonal


@kernel
def add_moments(
    y: Columns,
    responses: Columns,
    u: Columns,
    lags: int,
    offsets: Indices,
    series: Indices,
    steps: np.ndarray,
    edges: Indices,
    weights: Array,
    out: Array,
) -> None:
    """Add the transitions of `series` into the marked `steps` to `out`, which is laid out as `Sums.moments`.

    A transition has the weight of the row that it ends in. `weights` is empty where all are 1.
    """
    n, inputs = y.values.shape[1], u.values.shape[1]
    chained = lags == 1 and inputs == 0 and responses.values.ctypes.data == y.values.ctypes.data
    z, after = _side(n * lags + inputs), _side(n)
    cross = np.empty((len(after.sums), len(z.sums)))
    rows, at, ends = np.empty(BLOCK, np.int64), np.empty(BLOCK, np.int64), np.empty(BLOCK, np.int64)
    last_count, weighted = 0, len(weights) > 0
    roots = np.empty(BLOCK if weighted else 0)
    for first in range(0, len(series), BLOCK):
        members = series[first : first + BLOCK]
        longest = (offsets[members + 1] - offsets[members]).max()
        for k in range(np.searchsorted(edges[:-1], longest - 1)):
            member, step = 0, edges[k]
            while member < len(members):
                count, member, step = _next_block(
                    u, offsets, members, steps, edges[k:], member, step, rows, at
                )
                if count == 0:
                    break
                total = 0.0 if weighted else float(count)
                for index in range(count if weighted else 0):
                    roots[index] = np.sqrt(weights[rows[index] + 1])
                    total += weights[rows[index] + 1]
                # Step by step through a panel, the last block's responses are this one's regressors.
                if chained and count == last_count and (rows[:count] == ends[:count]).all():
                    z, after = after, z
                else:
                    for lag in range(lags):
                        _gather(y, rows[:count], at, -lag, z.values[lag * n :])
                    _gather(u, rows[:count], at, 0, z.values[lags * n :])
                    _square(z, count, roots)
                _gather(responses, rows[:count], at, 1, after.values)
                _square(after, count, roots)
                row_products(after.values, z.values, count, cross, False)
                _add_block(z, after, cross, total, n, out[k])
                last_count = 0 if weighted else count
                for index in range(count):
                    ends[index] = rows[index] + 1
    _mirror(out)


@kernel
def _side(columns: int) -> _Side:
    # Rows whose length is a power of two would compete for the same cache sets.
    size = padded(columns)
    return _Side(np.zeros((size, BLOCK + 8)), np.empty(size), np.empty((size, size)))


@kernel
def _next_block(
    u: Columns,
    offsets: Indices,
    members: Indices,
    steps: np.ndarray,
    edges: Indices,
    member: int,
    step: int,
    rows: Indices,
    at: Indices,
) -> tuple[int, int, int]:
    """List usable transitions from (`member`, `step`) on. Return their number, and where to go on."""
    count, inputs = 0, u.values
    while member < len(members) and count < BLOCK:
        row = offsets[members[member]] + step
        if step >= edges[1] or row + 1 >= offsets[members[member] + 1]:
            member, step = member + 1, edges[0]
            continue
        usable = steps[step + 1]
        for j in range(inputs.shape[1]):
            usable = usable and not np.isnan(inputs[row, j])
        rows[count], at[count] = row, step
        count, step = count + usable, step + 1
    return count, member, step


@kernel
def _gather(source: Columns, rows: Indices, at: Indices, shift: int, out: Array) -> None:
    """Four rows at a time, so that their loads from memory overlap."""
    values, mean, gain = source
    last, top = len(rows) - 1, len(mean) - 1
    for first in range(0, len(rows), 4):
        a, b, c, d = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
        row = (rows[a] + shift, rows[b] + shift, rows[c] + shift, rows[d] + shift)
        step = (at[a] + shift, at[b] + shift, at[c] + shift, at[d] + shift)
        for j in range(len(gain)):
            for ahead in range(4):
                out[j, first + ahead] = (values[row[ahead], j] - mean[min(step[ahead], top), j]) * gain[j]


@kernel
def _square(side: _Side, count: int, roots: Array) -> None:
    """Leaves the values multiplied by the `roots` of their weights, if there are any."""
    values, sums, squares = side
    for j in range(len(sums)):
        total = 0.0
        if len(roots):
            for index in range(count):
                values[j, index] *= roots[index]
                total += values[j, index] * roots[index]
        else:
            for index in range(count):
                total += values[j, index]
        sums[j] = total
    row_products(values, values, count, squares, True)


@kernel
def _add_block(z: _Side, after: _Side, cross: Array, count: float, n: int, moments: Array) -> None:
    """To the lower triangle."""
    m = len(moments) - 1 - n
    moments[m, m] += count
    for a in range(m):
        moments[m, a] += z.sums[a]
        for b in range(a + 1):
            moments[a, b] += z.squares[a, b]
    for i in range(n):
        row = moments[m + 1 + i]
        row[m] += after.sums[i]
        for b in range(m):
            row[b] += cross[i, b]
        tail = row[m + 1 :]
        for j in range(i + 1):
            tail[j] += after.squares[i, j]


@kernel
def _mirror(stack: Array) -> None:
    for k in range(len(stack)):
        for a in range(stack.shape[1]):
            for b in range(a):
                stack[k, b, a] = stack[k, a, b]
