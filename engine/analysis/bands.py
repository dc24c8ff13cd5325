"""Bands on a time-variant model's impulse responses, from draws of its coefficients and noise.

The draws come straight from the sums: Σ is inverse Wishart, and W given Σ is matrix normal. No series is
simulated and nothing is refitted. They run side by side in single precision, in units of each variable's noise.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from engine.analysis.coefficients import Coefficients, lower_root
from engine.data.series import Array, Indices

_CELLS_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class Impulses:
    start: int
    horizon: int
    sources: Indices  # among the variables, or the inputs
    of_inputs: bool
    order: Indices | None  # of orthogonal shocks


def numbers_needed(coefficients: Coefficients, impulses: Impulses, draws: int) -> int:
    n, m = coefficients.sums.units.shape
    regimes = len(np.unique(_regimes(coefficients, impulses)))
    return draws * n * ((regimes + 2) * (m + 1) + 4 * n + 3 * impulses.horizon) // 2 + 2 * _CELLS_AT_ONCE


def drawn_bounds(
    coefficients: Coefficients,
    impulses: Impulses,
    level: float,
    draws: int,
    random: np.random.Generator,
    in_levels: Callable[[Array], Array],
) -> Array:
    """(2, horizon + 1, n, sources). `in_levels` undoes the preparation of a response (steps, n, …)."""
    model, n = coefficients.model, len(coefficients.model.variables)
    size = np.sqrt(np.maximum(coefficients.noise.diagonal(), 1e-24))
    order = np.arange(n) if impulses.order is None else impulses.order
    noise = _noise_roots(coefficients.noise / np.outer(size, size), order, coefficients, draws, random)
    regimes = _regimes(coefficients, impulses)
    weights = {regime: _weights(coefficients, regime, size, noise, random) for regime in np.unique(regimes)}
    # An own weight of an autoregression is known to about 1 / √rows.
    spread = (model.own_weights != 0) / np.sqrt(coefficients.freedom)[:, None]
    memory = (model.own_weights + spread * random.standard_normal((draws, *spread.shape))).astype(np.float32)

    units = size * model.scale
    impact = np.zeros((1, n, len(model.inputs)), np.float32)
    per_unit = np.ones(n)
    if impulses.of_inputs:
        per_unit = coefficients.sums.units[0, n * model.lags :] / model.scale[0]
    elif impulses.order is None:
        impact, per_unit = np.eye(n, dtype=np.float32)[None], 1 / units
    else:
        impact = noise[:, :, np.argsort(order)]
    bounds = np.empty((2, impulses.horizon + 1, n, len(impulses.sources)))
    width = max(1, _CELLS_AT_ONCE // (draws * n * (impulses.horizon + 1)))
    for first in range(0, len(impulses.sources), width):
        sources = impulses.sources[first : first + width]
        paths = _paths(coefficients, [weights[each] for each in regimes], memory, impact, sources, impulses)
        paths = np.ascontiguousarray(in_levels(paths))
        paths.sort(axis=-1)
        ranks = np.rint((draws + 1) * np.array([1 - level, 1 + level]) / 2 - 1).astype(int).clip(0, draws - 1)
        bounds[..., first : first + width] = np.moveaxis(paths[..., ranks], -1, 0) * per_unit[sources]
    return bounds * units[:, None]


def _regimes(coefficients: Coefficients, impulses: Impulses) -> Indices:
    """(horizon + 1,) that which gives each step of the response."""
    steps = impulses.start + np.arange(-1, impulses.horizon)
    return coefficients.regimes[coefficients.model.in_force(steps)]


def _noise_roots(
    noise: Array, order: Indices, coefficients: Coefficients, draws: int, random: np.random.Generator
) -> Array:
    """(draws, n, n) Cholesky factors in this order, with their rows put back in the variables' own.

    Each variable's shock is regressed on the earlier ones, which is Bartlett's construction to first order.
    """
    n, freedom = len(noise), np.maximum(coefficients.freedom[order], 3)
    factor = random.standard_normal((draws, n, n), np.float32)
    factor *= (np.tri(n, k=-1) / np.sqrt(freedom)[:, None]).astype(np.float32)
    factor[:, np.arange(n), np.arange(n)] = np.sqrt(freedom / random.chisquare(freedom, (draws, n)))
    return lower_root(noise[np.ix_(order, order)])[np.argsort(order)].astype(np.float32) @ factor


def _weights(
    coefficients: Coefficients, regime: int, size: Array, noise: Array, random: np.random.Generator
) -> Array:
    """(draws, n, m) [A | B], between variables in units of their noise."""
    sums, (draws, n, _) = coefficients.sums, noise.shape
    mean, root = coefficients.law(regime)
    columns = np.ones(sums.width)
    columns[: n * coefficients.model.lags] = np.tile(size, coefficients.model.lags)
    errors = noise @ random.standard_normal((draws, n, root.shape[1]), np.float32)
    weights = (errors.reshape(draws * n, -1) @ (root[:-1].T * columns).astype(np.float32)).reshape(
        draws, n, -1
    )
    weights *= np.sqrt(sums.rows / sums.observed).astype(np.float32)[:, None]
    weights += (mean[:, :-1] * columns / size[:, None]).astype(np.float32)
    return weights


def _paths(
    coefficients: Coefficients,
    weights: list[Array],
    memory: Array,
    impact: Array,
    sources: Indices,
    impulses: Impulses,
) -> Array:
    """(horizon + 1, n, sources, draws)."""
    model, (draws, n, _), last = coefficients.model, memory.shape, impulses.horizon
    # The latest step comes first, so that a state is one slice.
    past = np.zeros((draws, last + 1, n, len(sources)), np.float32)
    past[:, last] = impact[:, :, sources]
    for step, matrix in enumerate(weights):
        at, reach = last - step, min(step, model.lags)
        if reach:
            state = past[:, at + 1 : at + 1 + reach].reshape(draws, reach * n, -1)
            np.matmul(matrix[:, :, : reach * n], state, out=past[:, at])
        for index, lag in enumerate(model.memory_lags):
            if lag <= step:
                past[:, at] += memory[:, :, index, None] * past[:, at + lag]
        if impulses.of_inputs and step in model.input_lags:
            first = n * model.lags + len(model.inputs) * model.input_lags.index(step)
            past[:, at] += matrix[:, :, first + sources]
    return np.moveaxis(past[:, ::-1], 0, -1)
