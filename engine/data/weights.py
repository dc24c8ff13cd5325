"""Row weights, which count rows: a series whose rows all weigh 3 is that series three times.

A series' likelihood is raised to its largest weight, and within it each row's density to its share of that:

    Σ_series peak · log ∫ Π_t p(row t | what is hidden or past)^(weight_t / peak) d hidden

With nothing hidden, that is Σ_t weight_t · log p(row t | past). A row of weight 0 is a blank row.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from engine.data.series import Array, Data, read_only
from engine.errors import InputError

_LARGEST = 1e12
# For a kernel, where every row weighs 1.
UNWEIGHTED = read_only(np.empty(0))


@dataclass(frozen=True)
class Weights:
    rows: Array  # (rows,) above 0
    peaks: Array  # (rows,) the largest weight in each row's series

    @property
    def shares(self) -> Array:
        return self.rows / self.peaks


def with_zeros_blank(data: Data, given: Any) -> tuple[Data, Array]:
    """The data with rows of weight 0 blanked, and the checked weights."""
    advice = f"Give one number from 0 to {_LARGEST:.0e} for each of the {len(data.y)} rows, series by series."
    try:
        weights = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"`weights` are not an array of numbers. {advice}") from None
    if weights.shape != (len(data.y),):
        raise InputError(f"`weights` has shape {weights.shape}. {advice}")
    if not (usable := (weights >= 0) & (weights <= _LARGEST)).all():
        raise InputError(f"`weights` holds {weights[usable.argmin()]} at row {usable.argmin()}. {advice}")
    if weights.sum() < 2:
        raise InputError(
            f"`weights` count rows, and add up to only {weights.sum():g}. Make their mean about 1."
        )
    return data if weights.all() else replace(data, y=np.where(weights[:, None] > 0, data.y, np.nan)), weights


def weights_of(data: Data, rows: Array) -> Weights | None:
    """None where they are all 1. A blank row still links its neighbours, as strongly as its series counts."""
    peaks = np.repeat(np.maximum.reduceat(rows, data.offsets[:-1]), data.lengths)
    rows = np.where(rows > 0, rows, peaks)
    return None if (rows == 1).all() else Weights(read_only(rows), read_only(peaks))
