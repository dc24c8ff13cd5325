"""The steps at which weights or levels change, by cutting stretches for as long as a scan finds a difference.

Levels come first, since a shift that is left in looks like a change in the dynamics. Each cut is then judged
and placed again between its neighbours alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
from scipy import special

from engine.data.series import Array
from engine.inference.regression import inverse
from engine.inference.scan import FEWEST_ROWS, Finding, Stretch
from engine.inference.transitions import Layout, Transitions, centred, transitions

# A steady record has about this chance, or less, of a false change; and the same of a false shift.
FALSE_ALARM = 0.005
_KEPT = 0.05  # the p that a cut must still have between its neighbours
_MOST_CUTS = 40
_ALIKE = np.log(1.1)  # intervals between samples count as the same within this ratio


@dataclass(frozen=True)
class Cut:
    step: int  # the first t whose step to t + 1 is of the new kind
    earliest: int
    latest: int
    p: float
    since: int  # the stretches on either side run from this step, and up to but not including `until`
    until: int
    before: Array  # (n, m) the unshrunk weights in spreads; or, of a shift, (n,) the means
    after: Array
    each_p: Array  # of each one's difference, allowing for how many there are

    @property
    def moved(self) -> np.ndarray:
        """Those that clearly differ, or else the one that differs most."""
        moved = self.each_p <= _KEPT
        moved.flat[self.each_p.argmin()] = True
        return moved


def find_changes(
    data: Transitions, by_unit: bool = False, intervals: Array | None = None
) -> tuple[list[Cut], list[Cut]]:
    """The changes of dynamics, and the shifts of level alone. `intervals` (M,) are uneven sampling times."""
    if len(data.y) < _needed(data):
        return [], []
    changes: list[Cut] = []
    shifts: list[Cut] = []
    bounds = [0, len(data.y)] if intervals is None else _alike_sampling(data, np.log(intervals))
    for first, stop in pairwise(bounds):
        if stop - first >= _needed(data):
            found = _in_record(data.take(slice(first, stop)), by_unit)
            changes, shifts = changes + found[0], shifts + found[1]
    return changes, shifts


def warm_up() -> None:
    x, one = np.random.default_rng(0).normal(size=(40, 2)), np.zeros(1, dtype=np.int64)
    find_changes(transitions(x, x[:, :0], np.array([40]), Layout(), np.ones(2), one))


def away_from(data: Transitions, shifts: list[Cut]) -> Transitions:
    """Without the rows that straddle a shift of level, which belong to neither side."""
    near = np.zeros(len(data.y), dtype=bool)
    for shift in shifts:
        near |= (data.steps >= shift.step - 1) & (data.steps <= shift.step + min(data.layout.lags.coupled, 4))
    return data.take(~near) if near.any() and 2 * near.sum() < len(near) else data


def _needed(data: Transitions) -> int:
    return 2 * (data.z.shape[1] + FEWEST_ROWS)


def _in_record(data: Transitions, by_unit: bool) -> tuple[list[Cut], list[Cut]]:
    spent, levels = 0.0, data.levels
    if levels is not None and levels.any():
        spent = np.count_nonzero(np.bincount(levels)) / len(levels)
        data = replace(data, z=centred(data.z, levels), y=centred(data.y, levels))
    whole = _Search(data, spent, by_unit)
    if data.layout.center == "step" and spent:  # every step has its own level already
        return whole.cuts(Stretch.dynamics, _weights), []
    steady, shifts = whole, whole.cuts(Stretch.levels, _means)
    if shifts:
        rest = away_from(data, shifts)
        stretch = np.searchsorted([shift.step for shift in shifts], rest.steps, side="right")
        steady = _Search(
            replace(rest, z=centred(rest.z, stretch), y=centred(rest.y, stretch)), spent, by_unit
        )
    changes = steady.cuts(Stretch.dynamics, _weights)
    if changes and shifts:  # new dynamics move the level too, and one matrix for both sides can fake a shift
        starts = np.searchsorted(data.steps, [each.latest + 1 for each in changes]).tolist()
        stops = np.searchsorted(data.steps, [each.earliest - 1 for each in changes]).tolist()
        regimes = zip([0, *starts], [*stops, len(data.y)], strict=True)
        shifts = [shift for regime in regimes for shift in whole.cuts(Stretch.levels, _means, *regime)]
    return changes, shifts


class _Search:
    def __init__(self, data: Transitions, spent: float, by_unit: bool):
        self.data = data
        self.stretch = cache(lambda first, stop: Stretch(data.take(slice(first, stop)), spent, by_unit))

    def cuts(
        self,
        scan: Callable[[Stretch, float, bool], Finding | None],
        sides: Callable[[Stretch, Finding], tuple[Array, Array, Array]],
        start: int = 0,
        end: int | None = None,
    ) -> list[Cut]:
        steps, needed, strict = self.data.steps, _needed(self.data), np.log(FALSE_ALARM)
        end = len(steps) if end is None else end
        found: dict[int, tuple[Finding, int, int]] = {}
        waiting = [(start, end)]
        while waiting and len(found) < _MOST_CUTS:
            first, stop = waiting.pop(0)
            if stop - first < needed or steps[first] == steps[stop - 1]:
                continue
            if (finding := scan(self.stretch(first, stop), strict, False)) and finding.log_p < strict:
                edges = [first + edge for edge in (finding.first, finding.stop) if edge]
                found |= dict.fromkeys(edges, (finding, first, stop))
                waiting += pairwise([first, *edges, stop])
            if first != start or stop != end:
                self.stretch.cache_clear()
        cuts: list[Cut] = []
        first = start
        for edge, stop in pairwise([*sorted(found), end]):
            original, *judged_on = found[edge]
            if stop - first < needed:
                continue
            stretch, again = self.stretch(first, stop), original
            if original.first or judged_on != [first, stop]:
                again = scan(stretch, np.log(_KEPT), True)  # type: ignore[assignment]
            if again and again.log_p < np.log(_KEPT):
                places = (int(steps[first + row]) for row in (again.stop, again.earliest, again.latest))
                span = int(steps[first]), int(steps[stop - 1]) + 1
                cuts.append(Cut(*places, float(np.exp(original.log_p)), *span, *sides(stretch, again)))  # type: ignore[call-arg, arg-type]
                first += again.stop
        return cuts


def _weights(stretch: Stretch, finding: Finding) -> tuple[Array, Array, Array]:
    """Least squares on each side. Where one is too short for that, each weight moves with the others held."""
    z, errors, cut = stretch.z, stretch.errors, finding.stop
    jointly = min(cut, len(z) - cut) >= _needed(stretch.data) * 0.75
    weights, variance = [], 1e-14
    for side in slice(cut), slice(cut, None):
        own, e = z[side] - z[side].mean(axis=0), errors[side] - errors[side].mean(axis=0)
        if jointly:
            influence = own @ inverse(own.T @ own)
            left = (e - own @ (influence.T @ e)) * (len(e) / (len(e) - z.shape[1] - 1)) ** 0.5
        else:
            partialled = own @ stretch.inverse
            influence, left = (
                partialled * stretch.inverse.diagonal() / ((partialled**2).sum(axis=0) + 1e-300),
                e,
            )
        share = (
            1.0
            if stretch.data.seen is None
            else np.maximum(stretch.data.seen[side].mean(axis=0), 0.1)[:, None]
        )
        weights.append(stretch.weights + e.T @ influence / share)
        squares = influence**2
        steady = np.outer((left**2).mean(axis=0), squares.sum(axis=0))
        variance += np.maximum((left**2).T @ squares, steady) / share**2
    each_p = special.erfc(np.abs(weights[1] - weights[0]) / np.sqrt(2 * variance)) * stretch.weights.size
    if finding.entry:
        each_p[finding.entry] = min(each_p[finding.entry], np.exp(finding.log_p))
    return weights[0], weights[1], each_p


def _means(stretch: Stretch, finding: Finding) -> tuple[Array, Array, Array]:
    before, after = np.split(stretch.data.y, [finding.stop])
    variance = 1e-14
    for side in before, after:
        x = side - side.mean(axis=0)
        memory = np.clip((x[1:] * x[:-1]).sum(axis=0) / ((x * x).sum(axis=0) + 1e-300), 0, 0.99)
        variance += x.var(axis=0) / len(x) * (1 + memory) / (1 - memory)
    means = before.mean(axis=0), after.mean(axis=0)
    return *means, special.erfc(np.abs(means[1] - means[0]) / np.sqrt(2 * variance)) * before.shape[1]


def _alike_sampling(data: Transitions, logs: Array) -> list[int]:
    """Rows that part the record where its sampling changes, since the same system then has another matrix."""
    bounds, waiting = {0, len(logs)}, [(0, len(logs))]
    while waiting:
        first, stop = waiting.pop()
        cuts = np.flatnonzero(np.diff(data.steps[first:stop])) + 1
        if stop - first < _needed(data) or not len(cuts):
            continue
        part, size = logs[first:stop] - logs[first:stop].mean(), stop - first
        gap = np.cumsum(part)[cuts - 1] * size / (cuts * (size - cuts))
        explained = gap**2 * cuts * (size - cuts) / size * (np.abs(gap) > _ALIKE)
        if explained.max() > 16 * part.var():
            bounds.add(cut := first + int(cuts[explained.argmax()]))
            waiting += [(first, cut), (cut, stop)]
    return sorted(bounds)
