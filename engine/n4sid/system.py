"""A state-space model in working units, with its steady predictor."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from engine.data.series import Array
from engine.n4sid.linear import diagonal, invert_lower, least_squares, observability
from engine.n4sid.riccati import SteadyFilter, steady_filter
from engine.numerics.kalman.predictor import predictor_matrix, steady_errors

# No variance falls below this share of its column's, so that noise-free data too have a likelihood.
NOISE_FLOOR = 1e-13
LARGEST_MOVED_POLE = 0.9999


@dataclass(frozen=True, kw_only=True)
class System:
    """x[t+1] = intercept + A x[t] + B u[t] + w,  y[t] = offset + C x[t] + D u[t] + v."""

    A: Array
    B: Array
    C: Array
    D: Array
    intercept: Array  # (d,)
    offset: Array  # (p,) it becomes part of the model's `mean`
    noise: Array  # (d + p, d + p) the covariance of (w, v)
    steady: SteadyFilter
    state_covariance: Array  # (d, d) how widely the state ranges over the record
    active: int  # the states in use. Any others are idle: nothing drives them and no output shows them.
    drifting: int = 0  # further states, at the end: a random walk on each output
    moved_radius: float | None = None  # the spectral radius before `stable` moved the poles

    def predictor(self) -> Array:
        """The matrix that takes (x, u, y, 1) to the next predicted state and the one-step error."""
        AB, CD = np.concatenate([self.A, self.B], axis=1), np.concatenate([self.C, self.D], axis=1)
        return predictor_matrix(AB, CD, self.steady.K, self.intercept, self.offset)

    def free_running(self) -> "System":
        """The same system with a predictor that ignores the outputs, whose errors are a simulation's."""
        return replace(self, steady=replace(self.steady, K=np.zeros_like(self.steady.K)))

    def parameters(self, feedthrough: bool, centred: bool) -> int:
        """The number of free parameters, less the noise covariance and the choice of basis."""
        p, m = self.D.shape
        return self.active * (2 * p + m) + p * m * feedthrough + (p * p if self.drifting else p * centred)


def with_floor(covariance: Array, sizes: Array) -> Array:
    """A copy that is safely positive definite, for variables whose spreads are `sizes`."""
    floored = covariance.copy()
    diagonal(floored)[:] = covariance.diagonal() * (1 + 1e-10) + NOISE_FLOOR * sizes**2
    return floored


def in_innovation_form(system: System, covariance: Array, sizes: Array) -> System:
    """With the noise w = K e and v = e, for errors e of that covariance."""
    mixing = np.vstack([system.steady.K, np.eye(len(system.C))])
    noise = mixing @ covariance @ mixing.T
    noise = with_floor((noise + noise.T) / 2, np.append(np.ones(len(system.A)), sizes))
    return replace(system, noise=noise, steady=steady_filter(system.A, system.C, noise))


def with_constants(system: System, means: Array) -> System:
    """Set the intercept and the offset so that the predictor makes no error on the mean window.

    The mean of all windows obeys the model as each one does, and carries any drift. The state's origin is
    free, so it is put where that window starts.
    """
    (p, d), steps = system.C.shape, len(means)
    predictor = system.predictor()
    F, errors = predictor[:d, :d], steady_errors(predictor, means, np.zeros(d))
    whiten = invert_lower(system.steady.root)
    effects = np.zeros((steps, p, d + p))
    np.cumsum(observability(F, whiten @ system.C, steps - 1), axis=0, out=effects[1:, :, :d])
    effects[:, :, d:] = whiten
    constants = least_squares(effects.reshape(steps * p, -1), (errors @ whiten.T).reshape(-1, 1))[:, 0]
    return replace(system, intercept=constants[:d] + system.steady.K @ constants[d:], offset=constants[d:])


def with_poles_inside(A: Array) -> Array:
    """Reflect each unstable pole in the unit circle. Its frequency and the other poles stay as they are."""
    T, basis = linalg.schur(A)
    start = 0
    while start < len(T):
        size = 2 if start + 1 < len(T) and T[start + 1, start] != 0 else 1
        block = T[start : start + size, start : start + size]
        radius = abs(np.linalg.det(block)) ** (1 / size)
        if radius > LARGEST_MOVED_POLE:
            block *= min(1 / radius, LARGEST_MOVED_POLE) / radius
        start += size
    return basis @ T @ basis.T
