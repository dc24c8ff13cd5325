"""The record of what was done to the data before a family saw them. A model keeps it as `preparation`."""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array, Indices


@dataclass(frozen=True)
class Scaling:
    """Of a group of columns. A family fits (value − mean) / scale."""

    mean: Array  # (T, n) when centred by step, else (n,); zeros when not centred
    spread: Array  # (n,) root mean square about `mean`; for a flat column, its size or 1
    scale: Array  # (n,) `spread` when standardised, else ones
    flat: np.ndarray  # (n,) True where a column never leaves its mean


@dataclass(frozen=True, kw_only=True)
class Maps:
    """z = log y or √y in some columns, and z = y in the rest."""

    log: Indices
    sqrt: Indices
    least: Array  # for each of `log`: what stands in for a new value of 0 or less
    typical: Array  # (n,) the mean of y
    latest: Array  # (n,) the last fitted y, or `typical` in a panel: impulse responses are taken there


@dataclass(frozen=True)
class WildCell:
    series: int
    step: int
    variable: str
    value: float


@dataclass(frozen=True, kw_only=True)
class Tails:
    """Of `noise: student`."""

    degrees: float  # of freedom of the t distribution that intervals come from
    count: int  # of wild cells, which were fitted as missing
    cells: tuple[WildCell, ...]  # the wildest first, up to a thousand


@dataclass(frozen=True, kw_only=True)
class Levels:
    """Of `center: series`: each series or unit lies its own distance from the common mean of z."""

    mean: Array  # (T, n) or (n,) that common mean
    between: Array  # (n,) the variance of the distances
    within: Array  # (n,) the variance of a mean of m steps about its series' level, times m
    variance: Array  # (n,) of one step about that level
    memory: Array  # (n,) the correlation of one step with the next, within a series
    unit: str | None = None
    units: tuple[str, ...] = ()  # the fitted values of that label
    distances: Array  # (units, n), or (N, n) with no `unit`
    doubts: Array  # their variances


@dataclass(frozen=True)
class Memory:
    """The part of a filter that follows any difference."""

    lags: Indices  # (k,)
    weights: Array  # (k, n)
    about: Array  # (n,) the mean of what it acts on


@dataclass(frozen=True, kw_only=True)
class Filter:
    """w[t] = z[t] − Σ_k weights[k] z[t − lags[k]], column by column. A difference is its simplest case."""

    lags: Indices  # (k,) ascending
    weights: Array  # (k, n)
    spacing: Indices  # (n,) the steps that a column's difference spans; 0 where it has none
    chance_drift: Array | None = (
        None  # (n,) a mean change that was taken off for the fit, and is not forecast
    )
    memory: Memory | None = None
    first: Array  # (largest lag, n) z in the first rows, where a simulation sets out
    mean: Array  # (n,) a cell missing from those rows is N(mean, spread²)
    spread: Array


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """The steps in the order of doing. A new one takes a default that means "not done", so stored models open."""

    padding: int = 0  # blank rows that were cut from the ends of the series
    non_negative: np.ndarray | None = None  # (n,) True where no value is below 0, so no bound is either
    maps: Maps | None = None
    tails: Tails | None = None
    levels: Levels | None = None
    filter: Filter | None = None
    center: str  # "step", "global" or "none": the mean that all series share
    variables: Scaling
    inputs: Scaling

    @property
    def lead(self) -> int:
        """The first rows of each series, which the filter uses up."""
        return 0 if self.filter is None else int(self.filter.lags[-1])
