"""Parting data into the rows to fit and the rows to judge the fit on."""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Data, Indices, units_of
from engine.errors import InputError

# What a tuned fit sets aside to validate itself: this share, up to this many rows, of whole units if enough.
_SHARE, _MOST_ROWS, _ENOUGH_UNITS = 0.2, 4096, 5
# Very many variables take fewer rows, down to what the calibration needs for ten steps ahead.
_MOST_CELLS, _ROWS_WHEN_WIDE = 2_000_000, 80
_FEWEST_STEPS = 2


@dataclass(frozen=True)
class Split:
    training: Data
    tested: Data  # whole other series, or the same series with their later steps
    start: int  # the first step of `tested` that is held out: 0 for whole series

    @property
    def description(self) -> str:
        if self.start:
            return f"the last {self.tested.steps - self.start} steps"
        return f"{len(self.tested.lengths)} of the {len(self.tested.lengths) + len(self.training.lengths)} series"

    @property
    def rows(self) -> int:
        return int(np.maximum(self.tested.lengths - self.start, 0).sum())


def asked_split(data: Data, holdout: float, unit: str | None) -> Split:
    """The last steps of one record, or the last series or units of a panel, as a share or a count."""
    units = units_of(data, unit)
    if len(units) > 1 and units.max() == 0:
        raise InputError(
            f"`holdout` leaves out whole units, but every series has the same {unit!r}. Drop `unit`."
        )
    by_steps = len(units) == 1
    total, least = (data.steps, _FEWEST_STEPS) if by_steps else (int(units.max()) + 1, 1)
    count = int(holdout) if holdout >= 1 else round(holdout * total)
    if min(count, total - count) < least:
        what = "steps" if by_steps else "series" if unit is None else f"values of {unit!r}"
        raise InputError(
            f"`holdout` of {holdout:g} leaves {max(total - count, 0)} of the {total} {what} to fit and "
            f"{min(count, total)} to score. Each side needs at least {least}."
        )
    return from_step(data, total - count) if by_steps else of_series(data, units >= total - count)


def own_split(data: Data, unit: str | None) -> Split | None:
    """About a fifth of the data, chosen by content and not by order. None where there is too little."""
    rows = min(_MOST_ROWS, max(_MOST_CELLS // len(data.variables), _ROWS_WHEN_WIDE))
    share = min(_SHARE, rows / len(data.y))
    ranks = _ranks(data, units_of(data, unit))
    if (count := int(ranks.max()) + 1) >= _ENOUGH_UNITS:
        every = count // max(round(share * count), 1)
        return of_series(data, ranks % every == every // 2)
    steps = round(share * data.steps)
    return from_step(data, data.steps - steps) if steps >= _FEWEST_STEPS else None


def from_step(data: Data, start: int) -> Split:
    longer = data if data.lengths.min() > start else data.take_series(np.flatnonzero(data.lengths > start))
    return Split(data.heads(start), longer, start)


def of_series(data: Data, held_out: np.ndarray) -> Split:
    return Split(data.take_series(np.flatnonzero(~held_out)), data.take_series(np.flatnonzero(held_out)), 0)


def _ranks(data: Data, units: Indices) -> Indices:
    """(N,) an order of the units that no reordering or change of units moves. Copies share a rank.

    A copy is no test of its original. Each series is marked by the ranks of a few of its cells.
    """
    if len(units) == 1:
        return units
    rows = data.offsets[:-1] + (data.lengths - 1) * np.arange(1, 5)[:, None] // 4
    cells = np.nan_to_num(data.y[:, :8][rows], nan=-np.inf).transpose(0, 2, 1).reshape(-1, len(units))
    weights = np.random.default_rng(0).integers(1, 1 << 20, len(cells))
    marks = sum(w * np.searchsorted(np.sort(row), row) for w, row in zip(weights, cells, strict=True))
    return np.unique(np.bincount(units, marks % 1_000_003), return_inverse=True)[1][units]
