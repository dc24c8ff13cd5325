"""Logarithms and square roots of some columns, and the way back."""

import numpy as np

from engine.data.preparation import Maps
from engine.data.series import Array, Data, Indices


def maps_of(data: Data, names: list[str]) -> Maps | None:
    """For each column's transform, by name."""
    if set(names) <= {"none", "difference"}:
        return None
    log, sqrt = (np.flatnonzero([name.startswith(map) for name in names]) for map in ("log", "sqrt"))
    latest = typical = np.nanmean(data.y, axis=0)
    if len(data.lengths) == 1:
        last = data.y[-1 - np.isnan(data.y[::-1]).argmin(axis=0), np.arange(len(names))]
        latest = np.where(last > 0, last, typical)
    least = np.nanmin(data.y[:, log], axis=0) / 2
    return Maps(log=log, sqrt=sqrt, least=least, typical=typical, latest=latest)


def mapped(maps: Maps | None, y: Array) -> Array:
    """z from y (…, n). A value that a map cannot take is moved to one that it can."""
    if maps is None:
        return y
    z, logged = np.array(y), y[..., maps.log]
    z[..., maps.log] = np.log(np.where(logged <= 0, maps.least, logged))
    z[..., maps.sqrt] = np.sqrt(np.maximum(y[..., maps.sqrt], 0))
    return z


def out_of_range(maps: Maps, y: Array) -> Indices:
    """The columns in which `mapped` moves a value."""
    return np.union1d(maps.log[(y[:, maps.log] <= 0).any(0)], maps.sqrt[(y[:, maps.sqrt] < 0).any(0)])


def unmapped(maps: Maps | None, z: Array, columns: Indices | slice = slice(None)) -> Array:
    """y from z (…, columns). Quantiles stay quantiles."""
    if maps is None:
        return z
    y, (log, sqrt) = np.array(z), _among(maps, columns)
    y[..., log] = np.exp(z[..., log])
    y[..., sqrt] = np.maximum(z[..., sqrt], 0) ** 2
    return y


def unmapped_moments(
    maps: Maps | None, mean: Array, variance: Array, columns: Indices | slice = slice(None)
) -> tuple[Array, Array]:
    """The centre and the variance of y, for a Gaussian z (…, columns).

    After a log the centre is the median, since the mean would hang on a tail that no record pins down. After a
    square root it is the mean of z², since the median of a rare count is 0.
    """
    if maps is None:
        return mean, variance
    centre, spread, (log, sqrt) = unmapped(maps, mean, columns), np.array(variance), _among(maps, columns)
    spread[..., log] = centre[..., log] ** 2 * np.exp(variance[..., log]) * np.expm1(variance[..., log])
    spread[..., sqrt] *= 4 * centre[..., sqrt] + 2 * variance[..., sqrt]
    centre[..., sqrt] += variance[..., sqrt]
    return centre, spread


def slopes(maps: Maps, y: Array) -> Array:
    """dz / dy at y (…, n). A root is infinitely steep at 0, so there it takes its slope at a count of 1/8."""
    found, rooted = np.where(np.isnan(y), np.nan, 1.0), y[..., maps.sqrt]
    found[..., maps.log] = 1 / np.where(y[..., maps.log] <= 0, maps.least, y[..., maps.log])
    found[..., maps.sqrt] = 0.5 / np.sqrt(np.where(rooted <= 0, 1 / 8, rooted))
    return found


def log_jacobian(maps: Maps | None, y: Array, weights: Array | None = None) -> float:
    """What the log-likelihood of these rows of y exceeds that of z by."""
    if maps is None:
        return 0.0
    by_row = np.nansum(np.log(slopes(maps, y)), axis=1)
    return float(by_row.sum() if weights is None else by_row @ weights)


def _among(maps: Maps, columns: Indices | slice) -> tuple[np.ndarray, np.ndarray]:
    every = np.arange(len(maps.typical))[columns]
    return np.isin(every, maps.log), np.isin(every, maps.sqrt)
