"""A slow, plain likelihood and a simulator that share no code with the engine."""

import numpy as np
from scipy import linalg, stats


def log_likelihood(model, series, inputs=None):
    """Of each series' observed cells, as one dense Gaussian."""
    total, d = 0.0, len(model.A)
    for index, y in enumerate(series):
        steps = len(y)
        drive, direct = np.zeros((steps, d)), np.zeros(y.shape)
        drive[0] = model.initial_state
        if inputs is not None:
            u = inputs[index] - model.input_mean
            drive[1:], direct = u[:-1] @ model.B.T, u @ model.D.T
        reach = np.kron(np.eye(steps), model.C) @ linalg.inv(
            np.eye(steps * d) - np.kron(np.eye(steps, k=-1), model.A)
        )
        covariance = reach @ reach.T + np.diag(np.tile(model.R.diagonal(), steps))
        mean = model.mean[:steps] if model.mean.ndim == 2 else model.mean
        error = (y - mean - direct).ravel() - reach @ drive.ravel()
        seen = ~np.isnan(error)
        total += stats.multivariate_normal(
            cov=stats.Covariance.from_cholesky(linalg.cholesky(covariance[np.ix_(seen, seen)], lower=True))
        ).logpdf(error[seen])
    return total


def simulate(seed, series, steps, channels, A, B=None, u=None, gaps=0.0):
    """(series, steps, channels) with Q = R = I. C depends on the seed and the sizes of the model alone."""
    rng, A = np.random.default_rng(seed), np.atleast_2d(A)
    C = rng.normal(size=(channels, len(A)))
    x = rng.normal(size=(series, steps, len(A)))
    for step in range(1, steps):
        x[:, step] += x[:, step - 1] @ A.T + (0 if B is None else u[:, step - 1] @ B.T)
    y = x @ C.T + rng.normal(size=(series, steps, channels))
    y[rng.random(y.shape) < gaps] = np.nan
    return y


TWO_STATES = np.array([[0.8, 0.3], [-0.2, 0.6]])


def codes(fit):
    return {warning.code for warning in fit.diagnostics.warnings}


def poles(A):
    return np.sort_complex(np.linalg.eigvals(A))
