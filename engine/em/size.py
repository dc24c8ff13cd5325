"""Two signs, beside BIC, that data hold many states: a cliff in their spectrum, and better predictions."""

import numpy as np

from engine.em.expectation import run_filter
from engine.em.panel import Panel
from engine.em.parameters import Parameters

_CHANNELS = 512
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
