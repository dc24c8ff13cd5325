"""Setting the width of intervals beyond one step by the errors that the model makes on its own data.

A model's variances grow wrongly with the horizon if its matrices are noisy or shrunk, or if it misses some
correlation. Its errors on the fitted data grow rightly, but start too low, because it was fitted to them.
"""

import numpy as np

from engine.analysis.kinds import kind_of
from engine.analysis.sampling import evenly, heads, up_to
from engine.data.series import Array, Data, Indices, row_steps
from engine.models import Model, TimeVariantModel
from engine.numerics.kalman.autoregression import Stretches

_HORIZONS = (1, 2, 4, 8)
_ROWS_FOR_A_STEP = 8  # of horizon, since errors that overlap say less
_ROWS, _MOST_NUMBERS = (4096, 2048, 1024, 512, 256, 128), 1 << 22
# Carrying variances through a matrix costs the cube of its size.
_WORK, _FEWEST_MATRICES = 1e7, 12
# Fitting flatters the errors h steps ahead by its one-step factor to the power h^−0.4, as simulations show.
_FADING = 0.4
_MOST_OPTIMISM = 50.0  # beyond it, the fit all but interpolates, and its errors say nothing


def inflation_ahead(model: Model, data: Data, shrunk: bool) -> Array | None:
    """(H,) the factor on `inflation` 1 … H steps ahead, or None where the data cannot tell.

    A model whose A is `shrunk` by a penalty passes on too little noise if anything, so it is never narrowed.
    """
    if (sample := _sample(model, data)) is None:
        return None
    kind, data = kind_of(model), sample
    lead = row_steps(data.lengths) - kind.given_steps(model) + 1
    scored = {horizon: _informed(data, lead, horizon) for horizon in _HORIZONS}
    horizons = [h for h in _HORIZONS if np.count_nonzero(scored[h]) >= _ROWS_FOR_A_STEP * h]
    if len(horizons) < 2:
        return None
    ratios = np.empty((len(horizons), len(model.variables)))
    for ratio, horizon, moments in zip(ratios, horizons, kind.ahead(model, data, horizons), strict=True):
        squares = ((data.y - moments.mean) ** 2 / moments.variance)[scored[horizon]]
        ratio[:] = np.nansum(squares, axis=0) / np.count_nonzero(~np.isnan(squares), axis=0) / model.inflation
    logs = np.log(ratios)
    telling = np.isfinite(logs).all(axis=0) & (ratios[0] * _MOST_OPTIMISM > 1)
    if not telling.any():
        return None
    pooled = logs[:, telling].mean(axis=1)
    factors = pooled - pooled[0] + max(-pooled[0], 0) * (np.power(horizons, -_FADING) - 1)
    if shrunk:
        factors = np.maximum(factors, 0)
    return np.exp(np.interp(np.log(np.arange(1, horizons[-1] + 1)), np.log(horizons), factors))


def _sample(model: Model, data: Data) -> Data | None:
    """The beginnings of some series, chosen by their content and not by their order. None if too few fit."""
    if isinstance(model, TimeVariantModel):
        matrices = max(int(_WORK / model.A.shape[2] ** 3), _FEWEST_MATRICES)
        if matrices < len(model.starts):
            data = up_to(data, int(model.starts[matrices]) + 1)
    order = np.lexsort((data.y[data.offsets[:-1], 0], data.y[data.offsets[1:] - 1, 0], -data.lengths))
    for rows in _ROWS:
        if min(rows, len(data.y)) * len(model.variables) > _MOST_NUMBERS:
            continue
        series = np.sort(order[evenly(len(order), max(1, rows * len(order) // len(data.y)))])
        part = heads(
            data, Stretches(data.offsets[series], 0 * series, np.minimum(data.lengths[series], rows))
        )
        if kind_of(model).numbers_needed(model, part, _HORIZONS[-1]) <= _MOST_NUMBERS:
            return part
    return None


def _informed(data: Data, lead: Indices, horizon: int) -> np.ndarray:
    """The rows that can be predicted so far ahead with every input known."""
    unknown = np.concatenate([np.zeros(horizon + 1), np.cumsum(np.isnan(data.u).any(axis=1))])
    return (lead >= horizon) & (unknown[horizon + 1 :] == unknown[: len(lead)])
