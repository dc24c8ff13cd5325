"""Choosing a bounded, repeatable part of the data."""

import numpy as np

from engine.data.series import Data, Indices
from engine.data.stretches import Stretches


def evenly(count: int, most: int) -> Indices:
    """Up to `most` of 0 … count − 1, from the first to the last."""
    if count <= most:
        return np.arange(count)
    return np.arange(most) * (count - 1) // max(most - 1, 1)


def first_stretches(data: Data, rows: int) -> Stretches:
    """About this many rows, from the beginnings of evenly spread series."""
    if len(data.y) <= rows:
        return Stretches.whole(data)
    series = evenly(len(data.lengths), max(1, rows * len(data.lengths) // len(data.y)))
    return Stretches(data.offsets[series], 0 * series, np.minimum(data.lengths[series], rows))


def spread_stretches(data: Data, rows: int, length: int) -> Stretches:
    """About this many rows. Long series give stretches of `length` from all along them."""
    if len(data.y) <= rows or data.steps <= length:
        return first_stretches(data, rows)
    lengths = data.lengths
    pieces = -(-lengths // length)
    ends = np.cumsum(pieces)
    count = min(max(1, rows * ends[-1] // len(data.y)), ends[-1])
    # Steps of the golden ratio keep in time with no series length, so every part of the series is met.
    chosen = np.unique((np.arange(count) * 0.6180339887498949 % 1 * ends[-1]).astype(np.int64))
    series = np.searchsorted(ends, chosen, side="right")
    steps = (chosen - ends[series] + pieces[series]) * length
    return Stretches(data.offsets[series] + steps, steps, np.minimum(lengths[series] - steps, length))


def heads(data: Data, stretches: Stretches) -> Data:
    """The data of stretches that each begin a series."""
    lengths = stretches.lengths
    if lengths.sum() == len(data.y):
        return data
    rows = stretches.every_row
    return Data(data.y[rows], data.u[rows], lengths, data.variables, data.inputs)


def up_to(data: Data, steps: int) -> Data:
    """The first `steps` of each series."""
    return heads(data, Stretches(data.offsets[:-1], 0 * data.lengths, np.minimum(data.lengths, steps)))
