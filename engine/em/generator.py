"""Wide synthetic data after the Mr. SID study: a sparse, stable A, and C with sorted Gaussian columns."""

import numpy as np
from scipy import sparse

from engine.data.series import Array, Series
from engine.models import StateSpaceModel

_SPECTRAL_RADIUS = 0.95
_COUPLINGS_PER_STATE = 2
_BLOCK_CELLS = 1 << 20


def generate(
    seed: int, series: int, steps: int, variables: int, states: int
) -> tuple[Series, StateSpaceModel]:
    """Data and the model that made them, with Q = I, R = I and x[0] ~ N(0, I).

    The model depends on `seed`, `variables` and `states` alone.
    """
    rng = np.random.default_rng(seed)
    A = _sparse_stable(rng, states)
    C = np.sort(rng.standard_normal((variables, states)), axis=0)
    C = np.ascontiguousarray(C[:, np.argsort(-np.linalg.norm(C, axis=0))])
    x = rng.standard_normal((series, steps, states))
    for step in range(1, steps):
        x[:, step] += x[:, step - 1] @ A.T
    x = x.reshape(-1, states)
    y = rng.standard_normal((len(x), variables))
    height = max(1, _BLOCK_CELLS // variables)
    for first in range(0, len(y), height):
        y[first : first + height] += x[first : first + height] @ C.T
    names = tuple(f"x{index + 1}" for index in range(variables))
    model = StateSpaceModel(
        variables=names,
        A=A,
        C=C,
        Q=np.eye(states),
        R=sparse.diags_array(np.ones(variables)),
        mean=np.zeros(variables),
        scale=np.ones(variables),
        initial_state=np.zeros(states),
        initial_covariance=np.eye(states),
        pi0=np.zeros(states),
        inflation=np.ones(variables),
    )
    return Series(y, np.full(series, steps), names), model


def _sparse_stable(rng: np.random.Generator, states: int) -> Array:
    """A Gaussian matrix whose smaller couplings are cut, plus a diagonal that keeps it well conditioned."""
    A = rng.standard_normal((states, states))
    np.fill_diagonal(A, 0.0)
    kept = min(_COUPLINGS_PER_STATE * states, states * (states - 1) // 2)
    A.flat[np.argsort(np.abs(A), axis=None)[: A.size - kept]] = 0.0
    A += np.diag(rng.uniform(2, 4, states))
    return A * (_SPECTRAL_RADIUS / np.abs(np.linalg.eigvals(A)).max())
