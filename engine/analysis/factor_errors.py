"""Standard errors for a model of many channels with noises of their own, as `em` gives.

Its orthogonal shocks rest on that structure, which a free Kalman gain would discard. So each of A, C and the noises
errs as in a regression on the filtered states, whose own error adds to the noise.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from engine.analysis.coefficients import inverse_root, lower_root
from engine.data.series import Array
from engine.models import StateSpaceModel

MANY_CHANNELS = 12  # fewer pin the states down too loosely for this
_DIRECTIONS, _STEP, _SETTLING = 100, 1e-3, 100


def factor_errors(
    model: StateSpaceModel, statistic: Callable[[StateSpaceModel], Array], random: np.random.Generator
) -> Array | None:
    """Of each entry of the statistic, by the delta method along random directions. None for a model with no fit."""
    if model.timeline is None or model.experiment is None:
        return None
    A, C, Q, r, (p, d) = model.A, model.C, model.Q, model.R.diagonal(), model.C.shape
    rows = max(len(model.experiment.u) / model.experiment.share - d, 1)
    information, predicted = C.T / np.maximum(r, 1e-300) @ C, Q
    for _ in range(_SETTLING):
        filtered = np.linalg.solve(np.eye(d) + predicted @ information, predicted)
        predicted = A @ filtered @ A.T + Q
    # A mode too slow for the record has moved only as far as the record is long.
    slowest = 1 - 2 / (rows + 3)
    damped = A * slowest / max(np.abs(np.linalg.eigvals(A)).max(), slowest)
    by_state = inverse_root(rows * linalg.solve_discrete_lyapunov(damped, predicted - filtered))
    shocks = lower_root(predicted + filtered)  # both sides of the states' equation are uncertain
    own = r + np.einsum("ij,ij->i", C @ filtered, C)
    total = np.zeros_like(centre := statistic(model))
    for _ in range(_DIRECTIONS):
        of_A, of_C = (
            _STEP * random.standard_normal((size, by_state.shape[1])) @ by_state.T for size in (d, p)
        )
        half = _STEP * shocks @ random.standard_normal((d, d)) @ shocks.T / np.sqrt(2 * rows)
        # The penalty has pulled each entry of A towards 0: with its full weight, or with some of it if all the way.
        pull = np.where(A != 0, np.sign(A) * random.choice([-1, 1]), random.uniform(-1, 1, A.shape))
        shrunk = (
            _STEP
            * (model.penalty.lambda_ if model.penalty else 0.0)
            * predicted
            @ pull
            @ by_state
            @ by_state.T
        )
        moved = replace(
            model,
            A=A + shocks @ of_A + shrunk,
            C=C + np.sqrt(own)[:, None] * of_C,
            Q=Q + half + half.T,
            R=sparse.diags_array(
                r * np.exp(_STEP * random.standard_normal(p) * np.sqrt(2 / rows) * np.fmin(own / r, 10))
            ),
        )
        total += (statistic(moved) - centre) ** 2
    return np.sqrt(total / _DIRECTIONS) / _STEP
