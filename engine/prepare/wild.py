"""`noise: student`: cells that leap away from both of their neighbours, and how heavy the errors' tails are."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln, stdtrit

from engine.data.preparation import Tails, WildCell
from engine.data.series import Array, Data, Indices, pad, row_steps

_WILD = 5.0  # robust spreads. A Gaussian cell is that far from both neighbours less than once in a million.
_QUARTILE = 0.6745  # a Gaussian's median size
_SAMPLE_ROWS, _BLOCK_CELLS, _FEWEST_PAIRS, _MOST_LISTED = 2048, 1 << 18, 30, 1000
# `auto` sets cells aside once they make up this share of the squared errors, in the mean over the variables.
_HARMFUL = 0.2
_SAMPLE_COLUMNS = 512
_BRIEF = 0.7
_AROUND = np.array([-4, -3, -2, -1, 2, 3, 4, 5])  # a wild cell spoils its own error and the next
_DEGREES = np.array([3.0, 4, 5, 7, 10, 15, 30, 100])


@dataclass(frozen=True)
class Rule:
    """Each column's robust AR(1), about the `centre` that a row has."""

    centre: Array
    slope: Array
    spread: Array  # of its errors; infinite where nothing can be told, as among counts that are mostly 0

    @classmethod
    def of(cls, earlier: Array, later: Array) -> "Rule":
        """From pairs of adjacent values. The slope is Gnanadesikan and Kettenring's correlation."""
        centre = _median(later)
        earlier, later = earlier - centre, later - centre
        together, apart = _median(np.abs(later + earlier)) ** 2, _median(np.abs(later - earlier)) ** 2
        slope = np.nan_to_num((together - apart) / (together + apart))
        errors = np.abs(later - slope * earlier)
        # The upper quantile keeps coarse or sparse values, whose median error is all but 0, from looking wild.
        spread = np.maximum(_median(errors) / _QUARTILE, _median(errors, 0.9) / 1.645)
        telling = (_median(errors) > 0.05 * spread) & (np.isfinite(errors).sum(axis=0) >= _FEWEST_PAIRS)
        return cls(centre, slope, np.where(telling, spread, np.inf))

    def errors(self, given: Array, values: Array) -> Array:
        return (values - self.centre - self.slope * (given - self.centre)) / self.spread


@np.errstate(all="ignore")
def without_wild_cells(data: Data, observed: Data, always: bool) -> tuple[Data, Tails | None]:
    """The data with wild cells blank, if that is `always` wanted or they do harm. `observed` has their values."""
    steps, width = row_steps(data.lengths), max(_BLOCK_CELLS // len(data.y), 1)
    later = np.flatnonzero(steps > 0)
    later = later[:: max(len(later) // _SAMPLE_ROWS, 1) | 1]
    if len(later) < _FEWEST_PAIRS:
        return data, Tails(degrees=float(_DEGREES[-1]), count=0, cells=()) if always else None
    if not always and (stride := data.y.shape[1] // _SAMPLE_COLUMNS) > 1:
        # The harm is a mean over the columns, so some of them tell.
        some = replace(data, y=data.y[:, ::stride], variables=data.variables[::stride])
        if without_wild_cells(some, some, always=False)[1] is None:
            return data, None
    found, harm, sampled = [], 0.0, []
    for first in range(0, data.y.shape[1], width):
        z = _off_shared_course(np.ascontiguousarray(data.y[:, first : first + width]), data.lengths)
        rule = Rule.of(z[later - 1], z[later])
        forward = rule.errors(np.roll(z, 1, axis=0), z)
        forward[data.offsets[:-1]] = np.nan
        rows, columns, sizes = _wild_cells(z, forward, rule, data)
        found.append((rows, first + columns, sizes))
        squares = np.bincount(columns, sizes**2 * (1 + rule.slope[columns] ** 2), z.shape[1])
        harm += np.minimum(np.nan_to_num(squares / np.nansum(forward**2, axis=0)), 1).sum()
        sampled.append(forward[later][:, np.isfinite(rule.spread)].ravel()[: _SAMPLE_ROWS * 16])
    if not always and harm < _HARMFUL * data.y.shape[1]:
        return data, None
    rows, columns, sizes = map(np.concatenate, zip(*found, strict=True))
    listed = np.argsort(-sizes, kind="stable")[:_MOST_LISTED]
    at, of = rows[listed], columns[listed]
    series, names = np.searchsorted(data.offsets, at, side="right") - 1, [data.variables[i] for i in of]
    cells = tuple(map(WildCell, series.tolist(), steps[at].tolist(), names, observed.y[at, of].tolist()))
    y = data.y.copy()
    y[rows, columns] = np.nan
    return replace(data, y=y), Tails(
        degrees=_degrees(np.concatenate(sampled[:8])), count=len(rows), cells=cells
    )


def _wild_cells(z: Array, forward: Array, rule: Rule, data: Data) -> tuple[Indices, Indices, Array]:
    """Their rows, columns and sizes in spreads. `forward` holds each cell's error given the one before."""
    rows, columns = np.nonzero(~(np.abs(forward) <= _WILD) & np.isfinite(z) & np.isfinite(rule.spread))
    series = np.searchsorted(data.offsets, rows, side="right") - 1

    def nearby(values: Array, apart: Array | int) -> Array:
        at = rows + apart
        within = (data.offsets[series] <= at) & (at < data.offsets[series + 1])
        return np.where(within, values[at.clip(0, len(z) - 1), columns], np.nan)

    own = Rule(rule.centre[columns], rule.slope[columns], rule.spread[columns])
    before, after = forward[rows, columns], own.errors(nearby(z, 1), z[rows, columns])
    # Beside a gap or an end, a leap may be the start of something, unless the column has little memory.
    brief = np.abs(own.slope) < _BRIEF
    before, after = (np.where(np.isnan(a) & brief, b, a) for a, b in ((before, after), (after, before)))
    # In a rough stretch, a leap is judged by the errors around it.
    rough = np.fmax(_median(np.abs(nearby(forward, _AROUND[:, None]))), 1.0)
    wild = (np.minimum(np.abs(before), np.abs(after)) > _WILD * rough) & (before * after > 0)
    return rows[wild], columns[wild], np.abs(before[wild])


def _off_shared_course(z: Array, lengths: Indices) -> Array:
    """A leap that most series take at one step is no accident."""
    if len(lengths) < 5:
        return z
    course = _median(pad(z, lengths))
    reached = np.bincount(row_steps(lengths))[:, None] >= 5
    return z - np.where(reached, course, _median(course))[row_steps(lengths)]


def _median(values: Array, share: float = 0.5) -> Array:
    """Or another quantile, along the first axis and past any NaN."""
    place = (np.isfinite(values).sum(axis=0) * share).astype(np.int64)
    return np.take_along_axis(np.sort(values, axis=0), place[None], axis=0)[0]


def _degrees(errors: Array) -> float:
    """Those of the t distribution that is likeliest, among the ones with the errors' median size."""
    if not len(sizes := np.abs(errors[np.isfinite(errors)])):
        return float(_DEGREES[-1])
    nu, scale = _DEGREES[:, None], np.median(sizes) / stdtrit(_DEGREES[:, None], 0.75)
    density = gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(nu * scale**2) / 2
    return float(
        _DEGREES[np.argmax((density - (nu + 1) / 2 * np.log1p((sizes / scale) ** 2 / nu)).sum(axis=1))]
    )
