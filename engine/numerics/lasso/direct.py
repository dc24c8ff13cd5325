"""The problem without its penalty: least squares, which does not depend on M."""

import numpy as np

from engine.data.series import Array

# Directions with less than this share of a variable's variance are rounding noise in the sums.
_RANK_TOLERANCE = 1e-13


def least_squares(gram: Array, cross: Array, shared: Array | None = None) -> Array:
    """A (K, n, m) with A[k] gram[k] − a shared[k]ᵀ = cross[k]. Where many fit, the smallest."""
    if shared is None:
        return divide(cross, gram)
    both = divide(np.concatenate([cross, shared[:, None]], axis=1), gram)
    plain, response = both[:, :-1], both[:, -1]
    slack = 1 - np.vdot(response, shared)
    if slack < 1e-12:  # the regressors can already form a constant
        return np.ascontiguousarray(plain)
    level = np.einsum("kij,kj->i", plain, shared) / slack
    return plain + level[:, None] * response[:, None, :]


def divide(cross: Array, gram: Array) -> Array:
    """cross[k] gram[k]⁺, with each gram brought to a unit diagonal first so that units do not matter."""
    size = np.einsum("kjj->kj", gram)
    scale = np.divide(1, np.sqrt(np.abs(size)), out=np.zeros_like(size), where=size > 0)[:, None, :]
    unit = gram * scale * scale.transpose(0, 2, 1)
    np.einsum("kjj->kj", unit)[:] = 1
    scaled = cross * scale
    if _well_conditioned(unit):
        return np.ascontiguousarray(
            np.linalg.solve(unit, scaled.transpose(0, 2, 1)).transpose(0, 2, 1) * scale
        )
    values, vectors = np.linalg.eigh(unit)
    inverse = np.divide(1, values, out=np.zeros_like(values), where=values > _RANK_TOLERANCE * values[:, -1:])
    return (scaled @ vectors * inverse[:, None, :]) @ vectors.transpose(0, 2, 1) * scale


def _well_conditioned(unit: Array) -> bool:
    try:
        return bool(np.einsum("kjj->kj", np.linalg.cholesky(unit)).min() ** 2 > 1e4 * _RANK_TOLERANCE)
    except np.linalg.LinAlgError:
        return False
