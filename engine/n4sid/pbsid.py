"""PBSID-opt (Chiuso 2007): states from a long one-step predictor, which feedback does not bias.

A window's last outputs are regressed on its 2i − 1 earlier rows. Shifted copies of those coefficients take the past
to Γ x, where Γ is the predictor's observability matrix. No future input is ever assumed to be free of past noise.
Every matrix of data is held by its coordinates in the Hankel factor's orthonormal basis.
"""

from dataclasses import dataclass

import numpy as np

from engine.data.series import Array
from engine.n4sid.hankel import Factor
from engine.n4sid.linear import least_squares


@dataclass(frozen=True)
class Predictor:
    """Γ x at a window's last row and one step later, and that row itself."""

    now: Array
    following: Array
    inputs: Array
    outputs: Array


def long_predictor(factor: Factor, feedthrough: bool) -> Predictor:
    m, p, i, window = factor.inputs, factor.outputs, factor.block_rows, factor.in_time_order()
    width = m + p
    past = len(window) - width
    coefficients = least_squares(window[: past + m * feedthrough].T, window[-p:].T).T[:, :past]
    blocks = np.zeros((i, p, past))
    for step in range(i):
        blocks[step, :, step * width :] = coefficients[:, : past - step * width]
    reach = blocks.reshape(i * p, past)
    return Predictor(reach @ window[:past], reach @ window[width:], window[past:-p], window[-p:])


def regress(predictor: Predictor, to_state: Array, feedthrough: bool) -> tuple[Array, Array, Array]:
    """(A B; C D), the residuals (w; v), and the states."""
    states, following = to_state @ predictor.now, to_state @ predictor.following
    d, known = len(states), np.concatenate([states, predictor.inputs])
    CD, direct = np.zeros((len(predictor.outputs), len(known))), len(known) if feedthrough else d
    CD[:, :direct] = least_squares(known[:direct].T, predictor.outputs.T).T
    errors = predictor.outputs - CD @ known
    # A controller passes the error to the input within the step, so B must be fitted beside K.
    AB = least_squares(np.concatenate([known, errors]).T, following.T).T[:, : len(known)]
    return np.concatenate([AB, CD]), np.concatenate([following - AB @ known, errors]), states
