"""Models built by hand, and a whole series as one dense Gaussian to condition by brute force."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse, stats

import engine

Z90 = stats.norm.ppf(0.95)


def names(prefix, count):
    return tuple(f"{prefix}{index + 1}" for index in range(count))


def covariance(random, size):
    factor = random.normal(size=(size, size + 2))
    return factor @ factor.T / size + 0.1 * np.eye(size)


def var_model(A, **changes):
    """A (K, n, n·lags), with unit noise and nothing else unless it is given."""
    A = np.asarray(A, dtype=float)
    count, n, size = A.shape
    fields = {
        "variables": names("x", n),
        "precision": np.eye(n),
        "starts": np.arange(count) + size // n - 1,
        "mean": np.zeros(n),
        "intercept": np.zeros((count, n)),
        "scale": np.ones(n),
        "spread": np.ones(n),
        "inflation": np.ones(n),
    }
    return engine.TimeVariantModel(A=A, **fields | changes)


def time_variant(seed, n=3, lags=1, inputs=0, window=1, full=False, by_step=False, first_step="given"):
    random, count = np.random.default_rng(seed), 7 // window
    return var_model(
        random.normal(size=(count, n, n * lags)) * 0.6 / np.sqrt(n * lags),
        inputs=names("u", inputs),
        B=random.normal(size=(count, n, inputs)) if inputs else None,
        input_mean=random.normal(size=inputs) if inputs else None,
        precision=covariance(random, n) if full else np.diag(random.uniform(0.5, 3, n)),
        starts=lags - 1 + window * np.arange(count),
        mean=random.normal(size=(8, n) if by_step else n),
        intercept=random.normal(size=(count, n)),
        spread=random.uniform(1, 2, n),
        first_step=first_step,
    )


def state_space(seed, p=3, d=2, inputs=0, dense=False, by_step=False):
    random = np.random.default_rng(seed)
    A, joint = random.normal(size=(d, d)), covariance(random, d + p if dense else d)
    return engine.StateSpaceModel(
        variables=names("x", p),
        inputs=names("u", inputs),
        A=A * 0.85 / np.abs(np.linalg.eigvals(A)).max(),
        B=random.normal(size=(d, inputs)) if inputs else None,
        C=random.normal(size=(p, d)),
        D=random.normal(size=(p, inputs)) if inputs else None,
        Q=joint[:d, :d],
        R=joint[d:, d:] if dense else sparse.diags_array(random.uniform(0.3, 1, p)),
        S=joint[:d, d:] if dense else None,
        mean=random.normal(size=(8, p) if by_step else p),
        input_mean=random.normal(size=inputs) if inputs else None,
        intercept=random.normal(size=d) if dense else None,
        scale=np.ones(p),
        initial_state=random.normal(size=d),
        initial_covariance=covariance(random, d),
        inflation=np.ones(p),
    )


MODELS = {
    "plain": lambda: time_variant(1),
    "lags and inputs": lambda: time_variant(2, lags=3, inputs=2, full=True, by_step=True),
    "windows": lambda: time_variant(3, lags=2, window=3, full=True, first_step="noise"),
    "one matrix": lambda: time_variant(4, n=1, lags=2, inputs=1, window=7),
    "latent": lambda: state_space(5, by_step=True),
    "input-output": lambda: state_space(6, p=2, d=3, inputs=2, dense=True),
}


def some_data(model, lengths, missing=0.0, seed=0):
    """Lists of y and of u. With gaps, one series also has blank rows."""
    random = np.random.default_rng(seed)
    ys = [random.normal(size=(length, len(model.variables))) * 2 for length in lengths]
    for y in ys:
        y[random.random(y.shape) < missing] = np.nan
    if missing:
        ys[0][4:7] = np.nan
    us = [random.normal(size=(length, len(model.inputs))) for length in lengths]
    return ys, us


@dataclass
class Joint:
    """Every cell (steps, n), then every state (steps, d), as mean + loading · N(0, I)."""

    mean: np.ndarray
    loading: np.ndarray
    n: int
    steps: int

    def given(self, y):
        """The means and variances of the cells, and of the states, given the first rows y."""
        seen = np.flatnonzero(~np.isnan(y.ravel()))
        full = self.loading @ self.loading.T
        gain = np.linalg.solve(full[np.ix_(seen, seen)], full[seen]).T
        mean = self.mean + gain @ (y.ravel()[seen] - self.mean[seen])
        variance = np.diag(full - gain @ full[seen])
        cells = self.steps * self.n
        halves = mean[:cells], variance[:cells], mean[cells:], variance[cells:]
        return [half.reshape(self.steps, len(half) // self.steps) for half in halves]

    def log_density(self, y):
        seen = np.flatnonzero(~np.isnan(y.ravel()))
        loading = self.loading[seen]
        return stats.multivariate_normal.logpdf(y.ravel()[seen], self.mean[seen], loading @ loading.T)


def joint(model, u):
    steps, n = len(u), len(model.variables)
    u = u - model.input_mean if model.inputs else u
    build = _autoregression if model.kind == "time-variant" else _latent
    cells, states = build(model, u)
    for step, cell in enumerate(cells):
        cell[:, 0] += model.mean if model.mean.ndim == 1 else model.mean[min(step, len(model.mean) - 1)]
    stacked = np.vstack(cells + states)
    return Joint(stacked[:, 0], stacked[:, 1:], n, steps)


def _autoregression(model, u):
    n, cells = len(model.variables), []
    root = np.linalg.cholesky(np.linalg.inv(model.precision))
    for step in range(len(u)):
        cell = np.zeros((n, 1 + n * len(u)))
        if step >= model.lags:
            k = max(k for k, start in enumerate(model.starts) if start <= step - 1)
            cell += model.A[k] @ np.vstack(cells[::-1][: model.lags])
            cell[:, 0] += model.intercept[k] + (model.B[k] @ u[step - 1] if model.inputs else 0)
        by_spread = step < model.lags and model.first_step == "given"
        cell[:, 1 + n * step : 1 + n * (step + 1)] = np.diag(model.spread) if by_spread else root
        cells.append(cell)
    return cells, []


def _latent(model, u):
    p, d = model.C.shape
    if sparse.issparse(model.R):
        root = np.linalg.cholesky(linalg.block_diag(model.Q, model.R.toarray()))
    else:
        root = np.linalg.cholesky(np.block([[model.Q, model.S], [model.S.T, model.R]]))
    state = np.zeros((d, 1 + d + (d + p) * len(u)))
    state[:, 0], state[:, 1 : 1 + d] = model.initial_state, np.linalg.cholesky(model.initial_covariance)
    cells, states = [], []
    for step in range(len(u)):
        own = slice(1 + d + (d + p) * step, 1 + d + (d + p) * (step + 1))
        states.append(state)
        cell, state = model.C @ state, model.A @ state
        state[:, own], cell[:, own] = root[:d], root[d:]
        if model.inputs:
            cell[:, 0] += model.D @ u[step]
            state[:, 0] += model.B @ u[step]
        if model.intercept is not None:
            state[:, 0] += model.intercept
        cells.append(cell)
    return cells, states
