"""Slow, plainly correct versions of the time-variant mathematics. They share no code with the engine."""

import numpy as np
from scipy.stats import multivariate_normal
from sklearn.linear_model import Lasso


def decay_matrix(decay, count):
    weight = {"harmonic": lambda k: 1 / (k + 1), "step": lambda k: 1.0, "none": lambda k: float(k == 0)}
    w = weight.get(decay, lambda k: decay**k)
    return np.array([[w(t - s) if s <= t else 0.0 for s in range(count)] for t in range(count)])


def draw(seed, series=60, steps=6, n=4, mixing=0.0):
    """Series with one change of dynamics. `mixing` near 1 makes the variables nearly collinear."""
    random = np.random.default_rng(seed)
    before, after = random.uniform(-0.9, 0.9, (2, n, n)) * (random.random((2, n, n)) < 0.5) / np.sqrt(n)
    x = random.normal(size=(series, steps, n))
    x = (1 - mixing) * x + mixing * random.normal(size=(series, steps, 1))
    for t in range(steps - 1):
        x[:, t + 1] += x[:, t] @ (before if t < steps // 2 else after).T
    return x


def dense_precision(seed, n):
    root = np.random.default_rng(seed).normal(size=(n, n))
    return root @ root.T / n + 0.3 * np.eye(n)


def paper_optimum(x, precision, decay, weight):
    """Δ of the paper's equation 8, as one ordinary lasso on whitened rows."""
    count, steps, n = x.shape
    root, spread = np.linalg.cholesky(precision).T, decay_matrix(decay, steps - 1)
    rows = [np.kron(spread[t], np.kron(root, x[i, t])) for i in range(count) for t in range(steps - 1)]
    design, target = np.vstack(rows), (x[:, 1:] @ root.T).ravel()
    if weight == 0:
        return np.linalg.lstsq(design, target)[0].reshape(-1, n, n)
    lasso = Lasso(weight * count * steps / len(target), fit_intercept=False, tol=1e-13, max_iter=10**6)
    return lasso.fit(design, target).coef_.reshape(-1, n, n)


def transitions(model, series, inputs=None):
    """For each transition: its matrix's index, its regressors and its residual, in the data's units."""
    lags = model.A.shape[2] // model.A.shape[1]
    for index, x in enumerate(series):
        x = x - (model.mean[: len(x)] if model.mean.ndim == 2 else model.mean)
        for t in range(lags - 1, len(x) - 1):
            k = max(k for k, start in enumerate(model.starts) if start <= t)
            z, matrix = np.concatenate([x[t - lag] for lag in range(lags)]), model.A[k]
            if inputs is not None:
                z, matrix = np.append(z, inputs[index][t] - model.input_mean), np.hstack([matrix, model.B[k]])
            yield k, z, x[t + 1] - model.intercept[k] - matrix @ z


def log_likelihood(model, series, inputs=None):
    residuals = [residual for _, _, residual in transitions(model, series, inputs)]
    if model.first_step == "noise":
        lags = model.starts[0] + 1
        mean = model.mean[:lags] if model.mean.ndim == 2 else model.mean
        residuals += [row for x in series for row in x[:lags] - mean]
    return multivariate_normal(cov=np.linalg.inv(model.precision)).logpdf(np.array(residuals)).sum()


def optimality(fit, series):
    """The largest violation of the lasso's optimality conditions over λ, from the raw rows."""
    model, options = fit.model, fit.options
    gradient, natural = np.zeros_like(model.A), options.parameters == "natural"
    for k, z, residual in transitions(model, series):
        gradient[k] -= np.outer(residual if natural else model.precision @ residual, z)
    gradient /= sum(len(x) for x in series)
    columns = np.tile(model.scale, options.lags)
    gradient *= (1 / model.scale if natural else model.scale)[:, None] / columns
    delta = model.A if model.Delta is None else model.Delta
    gradient = np.einsum("ts,tij->sij", decay_matrix(getattr(options, "decay", "none"), len(delta)), gradient)
    gaps = np.where(
        delta == 0, np.abs(gradient) - options.lambda_, np.abs(gradient + options.lambda_ * np.sign(delta))
    )
    return gaps.max() / options.lambda_


def joint_gaussian(model, steps, inputs=None):
    """The mean and covariance of one whole series. A given first step has the prior N(mean, spread²)."""
    n, lags = len(model.precision), model.starts[0] + 1
    system, drive, noise = np.eye(steps * n), np.zeros((steps, n)), np.zeros((steps * n, steps * n))
    for t in range(steps):
        rows = slice(t * n, (t + 1) * n)
        free = t < lags and model.first_step == "given"
        noise[rows, rows] = np.diag(model.spread**2) if free else np.linalg.inv(model.precision)
        if t >= lags:
            k = max(k for k, start in enumerate(model.starts) if start <= t - 1)
            drive[t] = model.intercept[k] + (
                0 if inputs is None else model.B[k] @ (inputs[t - 1] - model.input_mean)
            )
            for lag in range(lags):
                system[rows, (t - 1 - lag) * n : (t - lag) * n] = -model.A[k][:, lag * n : (lag + 1) * n]
    inverse = np.linalg.inv(system)
    centre = np.broadcast_to(model.mean[:steps] if model.mean.ndim == 2 else model.mean, (steps, n))
    return inverse @ drive.ravel() + centre.ravel(), inverse @ noise @ inverse.T


def condition(model, x, inputs=None):
    """One series' filled values, their variances, and the likelihood of its observed cells."""
    mean, covariance = joint_gaussian(model, len(x), inputs)
    values, seen = x.ravel().copy(), ~np.isnan(x.ravel())

    def density(cells):
        return multivariate_normal(mean[cells], covariance[np.ix_(cells, cells)]).logpdf(values[cells])

    given = seen & (np.arange(x.size) < (model.starts[0] + 1) * x.shape[1]) & (model.first_step == "given")
    likelihood = density(seen) - (density(given) if given.any() else 0)
    gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
    values[~seen] = (mean + gain @ (values[seen] - mean[seen]))[~seen]
    variances = np.diag(covariance - gain @ covariance[seen])
    return values.reshape(x.shape), variances.reshape(x.shape), likelihood
