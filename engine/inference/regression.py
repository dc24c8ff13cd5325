"""Unshrunk weights, with errors that hold under uneven noise, for rows or for whole units as the sample.

Every estimate is linear in the response, weight = Vᵀ y, and V is its influence. The variance is Σ V² e² over rows
(HC2), or over units the jackknife that leaves each out (CR3), with Satterthwaite's degrees of freedom.

A level for each unit biases least squares by about 1 / T, and one for each half of a unit by twice that. So the
instruments there are twice the first centring less the second, which is the half-panel jackknife in one solve.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from engine.data.series import Array, Indices
from engine.inference.selection import selected, unexplained
from engine.inference.transitions import Transitions, centred, halves, totals

FEWEST_ROWS = 8
_MANY_UNITS = 2000
_LEAST_ERROR = 1e-7  # in spreads; below it lies rounding


@dataclass(frozen=True)
class Estimates:
    """Arrays of one shape. A weight that the data cannot tell from the others has an infinite error."""

    weight: Array
    error: Array
    degrees: Array

    @property
    def p(self) -> Array:
        return 2 * special.stdtr(self.degrees, -np.abs(self.weight) / self.error)

    def margin(self, level: float) -> Array:
        return self.error * special.stdtrit(self.degrees, (1 + level) / 2)

    def __getitem__(self, index: Any) -> "Estimates":
        return Estimates(*(part[index] for part in (self.weight, self.error, self.degrees)))

    def __sub__(self, other: "Estimates") -> "Estimates":
        """Of two independent samples, with Welch's degrees of freedom."""
        error = np.hypot(self.error, other.error)
        share = np.divide(self.error, error, out=np.ones_like(error), where=np.isfinite(error)) ** 2
        degrees = 1 / (share**2 / self.degrees + (1 - share) ** 2 / other.degrees)
        return Estimates(self.weight - other.weight, error, degrees)


# A weight that is free to jump: its equation, its regressor, and the steps from which it takes a new value.
Jumps = Mapping[tuple[int, int], Sequence[int]]


def estimate(
    data: Transitions, by_unit: bool = False, jumps: Jumps | None = None, shifts: Sequence[int] = ()
) -> tuple[Estimates, dict[tuple[int, int], Estimates]]:
    """(n, m) the weights, and for each one that `jumps`, its value in each stretch. Levels move at `shifts`."""
    jumps, shape = jumps or {}, (data.y.shape[1], data.z.shape[1])
    found = np.stack([np.zeros(shape), np.full(shape, np.inf), np.ones(shape)])
    stretches: dict[tuple[int, int], Estimates] = {}
    for rows, equations in _by_rows(data):
        if len(rows.y) < FEWEST_ROWS:
            continue
        design = _Design(rows, by_unit, shifts)
        if design.free < FEWEST_ROWS / 2:
            continue
        moving = {i: [j for each, j in jumps if each == i] for i in {i for i, _ in jumps}}
        plain = [i for i in equations if not (design.wide or i in moving or i in rows.own)]
        if plain:
            found[:, plain] = design.shared(plain)
        for i in sorted(set(equations) - set(plain)):
            cuts = {j: jumps[i, j] for j in moving.get(i, ())}
            found[:, i], by_stretch = design.alone(i, cuts)
            stretches |= {(i, j): Estimates(*each) for j, each in by_stretch.items()}
    return Estimates(*found), stretches


def _by_rows(data: Transitions) -> Iterator[tuple[Transitions, list[int]]]:
    """Equations that count the same rows, with those rows."""
    if data.seen is None:
        yield data, list(range(data.y.shape[1]))
        return
    alike: dict[bytes, list[int]] = {}
    for i, column in enumerate(data.seen.T):
        alike.setdefault(column.tobytes(), []).append(i)
    for equations in alike.values():
        yield data.take(data.seen[:, equations[0]]), equations


def levels_differ(data: Transitions) -> bool:
    """Whether the units' mean errors under one matrix spread more than chance allows, at a level of 0.001."""
    z, y, counts = centred(data.z, data.levels), centred(data.y, data.levels), np.bincount(data.units)
    if (units := np.count_nonzero(counts)) < 2 or len(z) < FEWEST_ROWS / 2 * units:
        return False
    if 2 * z.shape[1] > len(z):
        return True
    errors = (y - z @ (inverse(z.T @ z) @ (z.T @ y))) * (1 if data.seen is None else data.seen)
    # Each unit's errors are weighed by their own size, as some units are noisier.
    scores = totals(errors, data.units) ** 2 / (totals(errors**2, data.units) + 1e-12)
    n, tied = y.shape[1], np.nan_to_num(errors / (np.linalg.norm(errors, axis=0) + 1e-12))
    distinct = n * n / max(np.square(tied.T @ tied).sum(), n)
    together = special.chdtrc(units * distinct, scores.sum() * distinct / n)
    return bool(min(together, n * special.chdtrc(units, scores.sum(axis=0).max())) < 5e-4)


def inverse(products: Array) -> Array:
    """Of sums of products in spreads. A faint ridge keeps flat and repeated columns harmless."""
    ridge = 1e-11 * (np.abs(np.einsum("...jj->...j", products)) + 1)
    return np.linalg.inv(products + ridge[..., None] * np.eye(products.shape[-1]))


class _Design:
    def __init__(self, data: Transitions, by_unit: bool, shifts: Sequence[int]):
        self.data, self.levels = data, data.levels
        self.units = np.unique(data.units, return_inverse=True)[1] if by_unit else None
        if len(shifts):
            stretch = np.searchsorted(shifts, data.steps, side="right")
            self.levels = stretch + (0 if self.levels is None else self.levels * (len(shifts) + 1))
        self.halves = None
        if data.layout.center == "series" and self.levels is not None:
            self.halves = halves(self.levels, data.rows)
        self.of_levels = (
            np.zeros(len(data.y)) if self.levels is None else 1 / np.bincount(self.levels)[self.levels]
        )
        self.z, self.w = self._with_instruments(data.z)
        self.y = centred(data.y, self.levels)
        self.free = len(self.z) - self.of_levels.sum()
        self.wide = 2 * self.z.shape[1] > self.free

    def _with_instruments(self, columns: Array) -> tuple[Array, Array]:
        z = centred(columns, self.levels)
        return z, z if self.halves is None else 2 * z - centred(columns, self.halves)

    @cached_property
    def influence(self) -> Array:
        return self.w @ inverse(self.z.T @ self.w)

    @cached_property
    def _left_out(self) -> Array | None:
        """(units, m, m) from a unit's scores to how far the weights move without it. None if each is one of many."""
        if self.units is None or self.wide or self.units.max() >= _MANY_UNITS:
            return None
        own = np.split(np.argsort(self.units, kind="stable"), np.cumsum(np.bincount(self.units))[:-1])
        pulls = np.array([self.influence[rows].T @ self.z[rows] for rows in own])
        return np.linalg.inv((1 + 1e-6) * np.eye(self.z.shape[1]) - pulls)

    @cached_property
    def _selection(self) -> tuple[np.ndarray, Array]:
        return selected(self.z, self.y, self.free), unexplained(self.z, self.w, self.free)

    def shared(self, equations: list[int]) -> Array:
        """(3, equations, m) for equations with no regressors of their own."""
        y, v = self.y[:, equations], self.influence
        return self._tested(v, self.z, y, y - self.z @ (v.T @ y), np.einsum("tj,tj->t", v, self.z))

    def alone(self, i: int, cuts: Mapping[int, Sequence[int]]) -> tuple[Array, dict[int, Array]]:
        """(3, m) for one equation, and (3, stretches) for each regressor whose weight jumps."""
        data, y, m = self.data, self.y[:, [i]], self.z.shape[1]
        extra = [data.z[:, :0]]
        for j, steps in cuts.items():
            stretch = np.searchsorted(steps, data.steps, side="right")
            extra.append(self.z[:, [j]] * (stretch[:, None] == np.arange(1, len(steps) + 1)))
        more, instruments = self._with_instruments(np.hstack([*extra, data.own.get(i, extra[0])]))
        if self.wide:
            chosen, w = self._selection
            own = [i, *cuts]  # a variable's memory is always allowed for
            kept: Indices = np.union1d(np.flatnonzero(chosen[i]), own)
            z: Array = self.z[:, kept]
            v: Array = w[:, kept] @ inverse(self.z[:, kept].T @ w[:, kept])
        else:
            kept, z, v = np.arange(m), self.z, self.influence
        if more.shape[1]:
            apart = instruments - v @ (z.T @ instruments)
            added = apart @ inverse(more.T @ apart)
            z, v = np.hstack([z, more]), np.hstack([v - added @ (more.T @ v), added])
        errors, leverage = y - z @ (v.T @ y), np.einsum("tj,tj->t", v, z)
        found, first = np.empty((3, m)), len(kept)
        if self.wide:  # each of the others joins those that were chosen, one at a time
            apart = w - v @ (z.T @ w)
            others = apart / (np.einsum("tj,tj->j", apart, self.z) + 1e-9)
            found[:] = self._tested(others, self.z, y, errors, leverage)[:, 0]
        found[:, kept] = self._tested(v[:, :first], z[:, :first], y, errors, leverage)[:, 0]
        stretches = {}
        for j, steps in cuts.items():
            base = v[:, np.flatnonzero(kept == j)]
            each = np.hstack([base, base + v[:, first : first + len(steps)]])
            stretch = np.searchsorted(steps, data.steps, side="right")
            parts = self.z[:, [j]] * (stretch[:, None] == np.arange(len(steps) + 1))
            stretches[j] = self._tested(each, parts, y, errors, leverage, of_all=False)[:, 0]
            first += len(steps)
        return found, stretches

    @np.errstate(divide="ignore", invalid="ignore")
    def _tested(
        self, v: Array, z: Array, y: Array, errors: Array, leverage: Array, of_all: bool = True
    ) -> Array:
        """(3, equations, columns): the weights of z whose influence is v, their errors and degrees of freedom.

        `of_all` says that these are the shared regressors, and not the stretches of one.
        """
        squares = v * v
        total = squares.sum(axis=0)
        if self.units is None:
            variance = (errors**2 / np.clip(1 - leverage - self.of_levels, 0.05, 1)[:, None]).T @ squares
            degrees = np.minimum(
                total**2 / np.einsum("tj,tj->j", squares, squares), self.free - leverage.sum()
            )
        else:
            shares = totals(squares, self.units) / total
            scores = np.stack([totals(v * e[:, None], self.units) for e in errors.T], axis=2)
            if of_all and self._left_out is not None:
                variance = ((self._left_out @ scores) ** 2).sum(axis=0).T * (1 - 1 / len(scores))
            else:
                gain = 1 / np.maximum(1 - shares, 1e-3) / max(1 - leverage.mean(), 0.05)
                variance = np.einsum("uji,uj->ij", scores**2, gain)
            degrees = 1 / (shares**2).sum(axis=0) - 1
        known = (np.abs(np.einsum("tj,tj->j", v, z) - 1) < 0.01) & (degrees > 0.5)
        error = np.where(known, np.maximum(np.sqrt(variance), _LEAST_ERROR), np.inf)
        return np.stack(
            np.broadcast_arrays(np.where(known, y.T @ v, 0.0), error, np.where(known, degrees, 1.0))
        )


def q_values(p: Array) -> Array:
    """Benjamini and Hochberg's: the least false discovery rate at which each would be reported."""
    order, q = np.argsort(-p), np.empty(len(p))
    q[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return q


def simes(p: Array) -> Array:
    """One p for the hypothesis that all those along the first axis hold."""
    ranks = np.arange(1, len(p) + 1).reshape(-1, *[1] * (p.ndim - 1))
    return (np.sort(p, axis=0) * len(p) / ranks).min(axis=0)
