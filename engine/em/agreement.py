"""Whether halves of the data agree on A's couplings. The smoothed states stand in for the data, so it is cheap.

The states were smoothed by the whole fit, which flatters it where they are noisy. `stability` refits instead.
"""

import numpy as np

from engine.data.series import Array, Indices
from engine.em.expectation import laid_out
from engine.em.frame import Transitions, least_squares_frame, sparse_frame
from engine.em.maximisation import partial_out
from engine.em.panel import Panel
from engine.em.parameters import Layout, Parameters
from engine.em.start import rotated
from engine.numerics.alignment import nearest_permutation

_ACCURACY = 0.05  # nats


def agreement(
    panel: Panel, found: Parameters, l1: float, states: Array, table: Array, entry: Indices
) -> float | None:
    """From 0 to 1: how much of the couplings, by size, each half finds again. None where there is nothing to ask."""
    d, own = len(found.A), _couplings(found.reported_A)
    if not (l1 and own.any()) or panel.weights is not None or len(states) < 4 * (d + panel.u.shape[1] + 1):
        return None
    steps, covariances = laid_out(panel, states, table, entry)
    shared = total = 0.0
    random, quarter = np.random.default_rng(0), np.arange(len(steps)) * 4 // len(steps)
    for half in (steps[rows] for rows in (quarter < 2, quarter >= 2, quarter % 2 == 0, quarter % 2 == 1)):
        gram = covariances / 2 + half.T @ half
        gram[-1, -1] += 1e-9  # a half may have no first step
        try:
            sums = Transitions(partial_out(gram, d)[1], float(len(half)), None)
            other = _couplings(_sparse_A(sums, l1 / 2, found, random))
        except np.linalg.LinAlgError:
            return None
        shared += np.minimum(np.abs(own), np.abs(other))[own * other > 0].sum()
        total += np.maximum(np.abs(own), np.abs(other)).sum()
    return float(shared / total)


def _sparse_A(sums: Transitions, l1: float, whole: Parameters, random: np.random.Generator) -> Array:
    """With a rotation that is searched for afresh, and the states then numbered as in `whole`."""
    layout = Layout(0, len(whole.A), 0)
    dense = Parameters(layout, np.zeros(layout.size))
    dense.A[:], dense.L[:] = least_squares_frame(sums)
    dense.U[:] = np.eye(layout.states)
    A, frame, _ = sparse_frame(sums, l1, rotated(dense, random), _ACCURACY)
    turn = nearest_permutation(whole.frame_inverse @ frame)
    return turn.T @ A @ turn


def _couplings(A: Array) -> Array:
    return A - np.diag(A.diagonal())
