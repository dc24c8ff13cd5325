"""The steady Kalman predictor, by the structure-preserving doubling algorithm.

P = A P Aᵀ + Q − (A P Cᵀ + S)(C P Cᵀ + R)⁻¹(A P Cᵀ + S)ᵀ. Pass k gives the filter's P after 2ᵏ steps.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from engine.data.series import Array
from engine.n4sid.linear import cholesky, invert_lower

MOST_DOUBLINGS = 60
ACCURACY = 1e-8  # of the equation's residual, relative to Q


@dataclass(frozen=True)
class SteadyFilter:
    K: Array  # (d, p)
    P: Array  # (d, d) the covariance of the predicted state's error
    root: Array  # (p, p) the Cholesky factor of the one-step error's covariance, C P Cᵀ + R


def steady_filter(A: Array, C: Array, noise: Array) -> SteadyFilter:
    """For a positive definite `noise` = [[Q, S], [Sᵀ, R]]."""
    d = len(A)
    Q, S, R = noise[:d, :d], noise[:d, d:], noise[d:, d:]

    def filter_for(P: Array) -> SteadyFilter:
        reach = P @ C.T
        root = cholesky(C @ reach + R)
        return SteadyFilter(lapack.dpotrs(root, (A @ reach + S).T, lower=1)[0].T, P, root)

    whiten = invert_lower(cholesky(R))
    seen, shared = whiten @ C, S @ whiten.T
    with suppress(np.linalg.LinAlgError):
        found = filter_for(_double((A - shared @ seen).T, seen.T @ seen, Q - shared @ shared.T))
        gain = found.K @ found.root
        if np.abs(A @ found.P @ A.T + Q - gain @ gain.T - found.P).max() <= ACCURACY * Q.trace():
            return found
    # Doubling loses its digits where A − S R⁻¹ C is far from stable. The slower Schur method does not.
    try:
        return filter_for(linalg.solve_discrete_are(A.T, C.T, Q, R, s=S))
    except ValueError as error:
        raise np.linalg.LinAlgError("it has no steady Kalman filter") from error


def _double(E: Array, G: Array, P: Array) -> Array:
    """Solve X = Eᵀ X (I + G X)⁻¹ E + P. E falls to zero quadratically, and X's error with its square."""
    identity = np.eye(len(E))
    for _ in range(MOST_DOUBLINGS):
        inverse = lapack.dgesv(identity + G.dot(P), identity)[2]
        closed = inverse.dot(E)
        P = P + E.T.dot(P).dot(closed)
        G = G + E.dot(inverse).dot(G).dot(E.T)
        E = E.dot(closed)
        if np.vdot(E, E) < 1e-16:
            return (P + P.T) / 2
    raise np.linalg.LinAlgError("doubling did not converge")
