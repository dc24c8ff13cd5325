"""Signs, beside BIC, of whether further states are real: the spectrum, the predictions, and what they are made of."""

import numpy as np

from engine.data.series import Array
from engine.em.expectation import run_filter
from engine.em.panel import Panel
from engine.em.parameters import Parameters
from engine.numerics.kalman.backward import smooth

_CHANNELS, _ROWS, _ROWS_FOR_A_PRODUCT, _MOST_PRODUCTS = 512, 8192, 20, 100
_CLIFF = 1.7  # one eigenvalue over the next, beside the usual such ratio


def evident_states(panel: Panel) -> int:
    """The components before the last cliff. The spectrum's end is passed over, as copies and sums make cliffs there."""
    y = panel.some_channels(_CHANNELS)[1]
    y = y[:, y.any(axis=0)]
    values = np.linalg.eigvalsh(y.T @ y)[::-1][: 2 * min(y.shape) // 3 + 1]
    values = values[values > 1e-9 * values.max(initial=0.0)]
    falls = values[:-1] / values[1:]
    return int(np.flatnonzero(falls > _CLIFF * np.median(falls)).max(initial=-1)) + 1 if len(falls) else 0


def one_step_error(panel: Panel, parameters: Parameters) -> float:
    """The logarithm of a channel's sum of squared one-step errors, on average."""
    (chosen, y), schedule = panel.some_channels(_CHANNELS), panel.schedule
    predicted = np.hstack([run_filter(panel, parameters).predicted, panel.u])
    errors = (y - predicted @ parameters.loadings[chosen].T) * schedule.observed[:, chosen][schedule.pattern]
    return float(np.log(panel.mean(errors**2) + 1e-12).mean())


def curved_share(panel: Panel, fewer: Parameters, more: Parameters) -> float:
    """How much of the states that `more` adds are products of those in `fewer`. 0 where the rows cannot tell."""
    (left, right), added = np.triu_indices(len(fewer.A) + 1), len(more.A) - len(fewer.A)
    if len(left) > min(len(panel.values) / _ROWS_FOR_A_PRODUCT, _MOST_PRODUCTS):
        return 0.0
    known, new = (_smoothed(panel, each)[:: 1 + len(panel.values) // _ROWS] for each in (fewer, more))
    known = np.column_stack([np.ones(len(known)), known])
    new = np.linalg.svd(new - known @ np.linalg.lstsq(known, new)[0], full_matrices=False).U[:, :added]
    products = known[:, left] * known[:, right]
    return float(np.sum((products @ np.linalg.lstsq(products, new)[0]) ** 2) / added)


def _smoothed(panel: Panel, parameters: Parameters) -> Array:
    forward = run_filter(panel, parameters)
    return forward.predicted + smooth(forward, panel.schedule).means
