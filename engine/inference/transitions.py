"""Series as the rows of a regression: each step beside the earlier ones that may explain it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from engine.data.lags import Lags, earlier_rows
from engine.data.series import Array, Indices, row_offsets, row_steps
from engine.inference.gaps import fill_from_the_past

# Steps that fewer series reach share one level: their own would be mostly noise.
_FEW_SERIES = 5


@dataclass(frozen=True)
class Layout:
    lags: Lags = field(default_factory=Lags)
    own: Mapping[int, Indices] = field(default_factory=dict)  # those of `lags.own` that each variable uses
    # What has a level of its own: "step", "series", "course" (each step of each unit), "global" or "none".
    center: str = "global"


@dataclass(frozen=True)
class Transitions:
    """M rows in the order of their steps, in units of each column's spread, with no level taken off."""

    layout: Layout
    z: Array  # (M, m) regressors
    y: Array  # (M, n) the next step
    seen: np.ndarray | None  # (M, n) where y counts; None if everywhere
    steps: Indices  # (M,) t, of the step from t to t + 1
    rows: Indices  # (M,) the data's row of step t + 1
    units: Indices  # (M,)
    own: dict[int, Array]  # (M, lags) for each variable in the layout's `own`

    def take(self, rows: Any) -> "Transitions":
        return replace(
            self,
            **{name: getattr(self, name)[rows] for name in ("z", "y", "steps", "rows", "units")},
            seen=None if self.seen is None else self.seen[rows],
            own={i: lags[rows] for i, lags in self.own.items()},
        )

    @property
    def levels(self) -> Indices | None:
        """(M,) the same number for rows that share a level."""
        return _levels(self.layout.center, self.steps, self.units)


def transitions(
    y: Array,
    u: Array,
    lengths: Indices,
    layout: Layout,
    spread: Array,
    units: Indices,
    most: int | None = None,
) -> Transitions:
    """`spread` is of the variables and then the inputs, and `units` has a number for each series.

    Of more than `most` rows, an even sample is kept: whole series if there are many, and else single steps.
    """
    n, first = y.shape[1], layout.lags.given - 1
    counts = np.maximum(lengths - 1 - first, 0)
    stride = -(-int(counts.sum()) // most) if most else 1
    by_series = len(lengths) >= 4 * _FEW_SERIES * stride or layout.center == "step"
    chosen = np.arange(
        0, len(lengths), max(min(stride, len(lengths) // (2 * _FEW_SERIES)), 1) if by_series else 1
    )
    series, steps = np.repeat(chosen, counts[chosen]), row_steps(counts[chosen]) + first
    if most and len(steps) > 1.5 * most:
        # The golden ratio spreads the kept steps evenly, and in time with no season.
        kept = (steps * 0.6180339887498949) % 1 < most / len(steps)
        series, steps = series[kept], steps[kept]
    order = np.argsort(steps, kind="stable") if len(chosen) > 1 else slice(None)
    series, steps = series[order], steps[order]
    rows = row_offsets(lengths)[series] + steps + 1

    def gathered(values: Array) -> Transitions:
        z = replace(layout.lags, own=()).regressors(values, u, rows, steps + 1)[0]
        z /= spread[layout.lags.columns(n, u.shape[1])[0]]
        own = {
            i: values[earlier_rows(rows, steps + 1, lags), i] / spread[i] for i, lags in layout.own.items()
        }
        return Transitions(
            layout, z, values.take(rows, axis=0) / spread[:n], None, steps, rows, units[series], own
        )

    found = gathered(y)
    if not np.isnan(found.z.sum() + found.y.sum() + sum(each.sum() for each in found.own.values())):
        return found
    if np.isnan(y).any():
        groups = _levels(layout.center, row_steps(lengths), np.repeat(units, lengths))
        level = means(y, groups) if groups is not None else 0.0
        driven = np.nan_to_num((u - means(u, np.zeros(len(u), dtype=np.int64))) / spread[n:])
        filled, counted = (y - level) / spread[:n], np.zeros(y.shape, dtype=bool)
        used = np.repeat(np.isin(np.arange(len(lengths)), chosen), lengths)
        filled[used], counted[used] = fill_from_the_past(
            filled[used], driven[used], lengths[chosen], layout.lags
        )
        found = replace(gathered(filled * spread[:n] + level), seen=counted[rows])
    usable = ~np.isnan(found.z).any(axis=1)  # a missing input
    return found.take(usable if found.seen is None else usable & found.seen.any(axis=1))


def _levels(center: str, steps: Indices, units: Indices) -> Indices | None:
    if center == "step":
        return np.where(np.bincount(steps)[steps] >= _FEW_SERIES, steps + 1, 0)
    if center == "course":
        return np.unique(units * (steps.max(initial=0) + 1) + steps, return_inverse=True)[1]
    return None if center == "none" else units if center == "series" else np.zeros_like(steps)


def totals(values: Array, groups: Indices) -> Array:
    """(groups, columns) the sum of each group's rows."""
    if not groups.any():
        return np.ones((1, len(values))) @ values
    return sparse.csc_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1))) @ values


def means(values: Array, groups: Indices) -> Array:
    """The mean of each row's group, over the cells that are not missing."""
    seen = ~np.isnan(values)
    return (totals(np.where(seen, values, 0), groups) / np.maximum(totals(seen * 1.0, groups), 1))[groups]


def centred(values: Array, groups: Indices | None) -> Array:
    if groups is None:
        return values
    level = totals(values, groups) / np.maximum(np.bincount(groups), 1)[:, None]
    return values - (level if len(level) == 1 else level.take(groups, axis=0))


def halves(groups: Indices, rows: Indices) -> Indices:
    """Each group cut in two, between its earlier and its later rows."""
    order, counts = np.lexsort((rows, groups)), np.bincount(groups)
    later = np.empty(len(groups), dtype=np.int64)
    later[order] = 2 * row_steps(counts) >= np.repeat(counts, counts)
    return 2 * groups + later
